import { afterEach } from "vitest";
import { breaches } from "./production-limits.ts";
import { takeBadPlans } from "./query-plans.ts";

afterEach(async () => {
  const faults = [...breaches.splice(0), ...(await takeBadPlans())];
  if (faults.length > 0) throw new Error(`The Worker would not hold up on Cloudflare.\n${faults.join("\n")}`);
});
