// Cloudflare's list prices in USD per million, from developers.cloudflare.com/workers/platform/pricing. The monthly
// allowances, which come with the plan's $5, are left out.
export const PER_MILLION = {
  "Worker requests": 0.3,
  "Worker CPU ms": 0.02,
  "queue operations": 0.4,
  "object requests": 0.15,
  "object GB-s": 12.5,
  "object rows read": 0.001,
  "object rows written": 1,
  "D1 rows read": 0.001,
  "D1 rows written": 1,
  "R2 class A": 4.5,
  "R2 class B": 0.36,
  "R2 KB-months": 0.015,
};

/** A Durable Object is billed for this much memory, whatever it uses. */
export const OBJECT_GB = 0.128;
/** A write, a read and a delete. */
export const OPERATIONS_PER_MESSAGE = 3;
