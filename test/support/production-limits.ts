// Makes the bindings keep to the limits that Cloudflare has and the local runtime ignores.
import pLimit from "p-limit";
import { PLATFORM } from "../../src/core/limits.ts";
import { intercept } from "./bindings.ts";

/** Noted as well as thrown, so that code that swallows the error still fails its test. */
export const breaches = [];

function atMost(limit, amount, what) {
  if (amount <= PLATFORM[limit]) return;
  breaches.push(`${limit} is ${PLATFORM[limit]}, and this has ${amount}: ${what.slice(0, 300)}`);
  throw new Error(breaches.at(-1));
}

const bytesOf = (value) => (typeof value === "string" ? Buffer.byteLength(value) : (value?.length ?? 0));
const total = (amounts) => amounts.reduce((sum, amount) => sum + amount, 0);

/** A Durable Object's SQLite has the same limits as D1's. A statement's values are taken to share a row. */
function checkStatement({ sql, params }) {
  atMost("d1StatementBytes", bytesOf(sql), sql);
  atMost("d1BoundParameters", params.length, sql);
  const sizes = params.map(bytesOf);
  atMost("d1RowBytes", sql.includes("json_each") ? Math.max(...sizes) : total(sizes), sql);
}

function checkMessages({ method, args: [sent] }) {
  const sizes = (method === "send" ? [{ body: sent }] : sent).map(({ body }) => bytesOf(JSON.stringify(body)));
  atMost("queueMessagesPerSend", sizes.length, "a send");
  atMost("queueMessageBytes", Math.max(...sizes), "a message");
  atMost("queueBytesPerSend", total(sizes), "a send");
}

const writtenAt = new Map();

/** R2 refuses such a write too, and code that then waits and tries again is right, so this is no breach. */
async function putOncePerSecond([key], proceed) {
  const before = writtenAt.get(key) ?? Number.NEGATIVE_INFINITY;
  if (performance.now() - before < PLATFORM.r2MsBetweenWritesToKey)
    throw new Error("put: Reduce your concurrent request rate for the same object. (10058)");
  writtenAt.set(key, performance.now());
  const written = await proceed();
  if (!written) writtenAt.set(key, before);
  return written;
}

const [spent, calls] = [new WeakMap(), new WeakMap()];

/** Cloudflare makes a seventh connection wait. That only slows storage, but a model's call would time out unsent. */
async function connect(operation, proceed) {
  const { service, method, args, statements, invocation } = operation;
  if (invocation.env?.ASSAY_LOCAL && service !== "r2") return proceed();
  if (!spent.has(invocation)) spent.set(invocation, { queries: 0, turn: pLimit(PLATFORM.connectionsAwaitingHeaders) });
  const use = spent.get(invocation);
  if (service === "queue") checkMessages(operation);
  if (service === "d1") {
    statements.forEach(checkStatement);
    use.queries += statements.length;
    atMost("d1QueriesPerInvocation", use.queries, `${invocation.handler} ${invocation.input?.url ?? ""}`);
  }
  if (service === "r2" && method === "put") return use.turn(putOncePerSecond, args, proceed);
  if (service !== "fetch") return use.turn(proceed);
  // The requests to one Durable Object share its connections.
  const owner = invocation.object ?? invocation;
  calls.set(owner, (calls.get(owner) ?? 0) + 1);
  try {
    atMost("connectionsAwaitingHeaders", calls.get(owner), invocation.handler);
    return await use.turn(proceed);
  } finally {
    calls.set(owner, calls.get(owner) - 1);
  }
}

intercept((operation, proceed) => {
  if (["d1", "r2", "queue", "fetch"].includes(operation.service)) return connect(operation, proceed);
  operation.statements?.forEach(checkStatement);
  return proceed();
});
