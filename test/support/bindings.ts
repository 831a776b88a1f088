// Shows every call that the Worker makes on its bindings to interceptors, which may watch, delay, fail or replace it.
//
// The Worker and its Durable Objects share the tests' isolate, so this wraps the bindings' prototypes. Calls that a
// test itself makes belong to no invocation, and pass untouched.

import { env } from "cloudflare:workers";
import { AsyncLocalStorage } from "node:async_hooks";
import worker, { AuditLog, ModelRelay, RunCoordinator } from "../../src/index.ts";

const invocations = new AsyncLocalStorage();
const interceptors = new Set();

/**
 * `{handler, input, env, object}`: what was invoked ("fetch", "queue", "RunCoordinator.alarm"…), its first argument,
 * and the Worker's bindings or the Durable Object's state.
 */
export const currentInvocation = () => invocations.getStore();

/**
 * Adds `(operation, proceed) => result`, and gives the function that removes it. An operation is `{service, method,
 * args, invocation}`. The service is "worker" for the invocation itself; "d1" (with `statements`), "r2", "queue", "rpc"
 * or "fetch"; or "storage", a Durable Object's own, which is mostly synchronous. The newest interceptor is called first.
 */
export function intercept(interceptor) {
  interceptors.add(interceptor);
  return () => void interceptors.delete(interceptor);
}

function dispatch(operation, perform) {
  let proceed = perform;
  for (const interceptor of interceptors) {
    const next = proceed;
    proceed = () => interceptor(operation, next);
  }
  return proceed();
}

/** Runs `work` as one invocation of the Worker. */
export function invoke(invocation, work) {
  return invocations.run(invocation, () =>
    dispatch({ service: "worker", method: invocation.handler, args: [invocation.input], invocation }, work),
  );
}

/** Runs `work` unseen by the interceptors, even from within one. */
export const unobserved = (work) => invocations.run(undefined, work);

function wrap(owner, methods, around) {
  for (const method of methods) {
    const original = owner[method];
    owner[method] = function (...args) {
      return around({ method, args, self: this }, () => original.apply(this, args));
    };
  }
}

function wrapService(service, owner, methods, describe = (_args) => ({})) {
  wrap(owner, methods, (call, perform) => {
    const invocation = currentInvocation();
    return invocation ? dispatch({ service, ...call, invocation, ...describe(call.args) }, perform) : perform();
  });
}

const prototypeOf = Object.getPrototypeOf;

// Every statement and batch goes through this one method of the runtime's, whose answer also counts the rows.
wrapService("d1", prototypeOf(env.DB.withSession()), ["_sendOrThrow"], ([, sql, params]) => ({
  method: "query",
  statements: Array.isArray(sql) ? sql.map((each, n) => ({ sql: each, params: params[n] })) : [{ sql, params }],
}));
wrapService("r2", prototypeOf(env.CONTENT_GLOBAL), ["head", "get", "list", "put", "delete"]);
wrapService("queue", prototypeOf(env.GENERATE), ["send", "sendBatch"]);
wrapService("fetch", globalThis, ["fetch"]);

wrap(prototypeOf(env.COORDINATOR), ["getByName"], (_, getStub) => {
  const [stub, invocation] = [getStub(), currentInvocation()];
  const call =
    (_, method) =>
    async (...args) =>
      dispatch({ service: "rpc", method, args, invocation }, async () => stub[method](...args));
  return invocation ? new Proxy({}, { get: call }) : stub;
});

const creators = new Map();

/** The invocation that made a Durable Object which has no name. */
export const creatorOf = ({ id }) => creators.get(String(id));

wrap(prototypeOf(env.MODEL_RELAY), ["newUniqueId"], (_, newId) => {
  const id = newId();
  creators.set(String(id), currentInvocation());
  return id;
});

wrap(worker, Object.keys(worker), ({ method, args: [input, env] }, handle) =>
  invoke({ handler: method, input, env }, handle),
);

let isStorageWrapped = false;
function wrapStorage(storage) {
  if (isStorageWrapped) return;
  isStorageWrapped = true;
  wrapService("storage", prototypeOf(storage), ["setAlarm", "deleteAlarm", "deleteAll"]);
  wrapService("storage", prototypeOf(storage.kv), ["get", "put", "delete"]);
  wrapService("storage", prototypeOf(storage.sql), ["exec"], ([sql, ...params]) => ({ statements: [{ sql, params }] }));
}

for (const { name, prototype } of [AuditLog, ModelRelay, RunCoordinator]) {
  const methods = Object.getOwnPropertyNames(prototype).filter((method) => method !== "constructor");
  wrap(prototype, methods, ({ method, args: [input], self: { ctx } }, handle) => {
    if (currentInvocation()?.object === ctx) return handle();
    wrapStorage(ctx.storage);
    return invoke({ handler: `${name}.${method}`, input, object: ctx }, handle);
  });
}
