// A workspace with a queue, a cron and a clock of its own, so that tests can break things side by side.
import { createExecutionContext, createMessageBatch, getQueueResult } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { recoverRuns } from "../../src/engine/recovery.ts";
import worker from "../../src/index.ts";
import { newWorkspace } from "./api.ts";
import { creatorOf, currentInvocation, intercept, invoke } from "./bindings.ts";

/** As `max_retries` in wrangler.toml allows. */
const MAX_DELIVERIES = 6;
const POLL_MS = 25;
const HURRY = 10;

/** By workspace id, and by the authorization header of its key. */
const worlds = new Map();

function worldOf(invocation) {
  const { handler, input, object } = invocation ?? {};
  if (object) return object.id.name ? worlds.get(object.id.name.split("/")[0]) : worldOf(creatorOf(object));
  if (handler === "fetch") return worlds.get(input.headers.get("authorization"));
  return worlds.get(handler === "queue" ? input.messages[0].body.workspace_id : input?.workspace_id);
}

/** The world of the consumer or coordinator that is running now. */
function engineWorld() {
  const invocation = currentInvocation();
  return /^(queue|RunCoordinator)/.test(invocation?.handler) ? worldOf(invocation) : undefined;
}

const realNow = Date.now;
Date.now = () => realNow() + (engineWorld()?.skippedMs ?? 0);

const realSetTimeout = setTimeout;
globalThis.setTimeout = (callback, ms, ...args) => {
  const isHurried = currentInvocation()?.handler === "queue" && engineWorld()?.isHurried;
  return realSetTimeout(callback, isHurried ? ms / HURRY : ms, ...args);
};

// The faults that a test causes are no news.
const logError = console.error;
console.error = (...line) => worldOf(currentInvocation()) || logError(...line);

intercept((operation, proceed) => {
  const { service, method, args, statements, invocation } = operation;
  const world = worldOf(invocation);
  let perform = proceed;
  if (service === "queue" && world)
    perform = async () =>
      world.enqueue(
        args[0].map(({ body }) => body),
        operation,
      );
  if (service === "d1" && /^select .* from "runs" where/.test(statements[0].sql))
    perform = async () => withoutOtherWorlds(await proceed(), world);
  if (method === "setAlarm") args[0] -= engineWorld()?.skippedMs ?? 0;
  return world ? world.pass(operation, perform) : perform();
});

/** Consumers and the cron look for runs in every workspace. */
function withoutOtherWorlds(answer, world) {
  for (const { results } of [answer].flat()) {
    const column = results.columns?.indexOf("workspace_id") ?? -1;
    if (column >= 0) results.rows = results.rows.filter((row) => worlds.get(row[column]) === world);
  }
  return answer;
}

class World {
  /** How far the clock of its consumers and coordinators is ahead. */
  skippedMs = 0;
  /** Makes its consumers' waits, such as those between tries, ten times shorter. */
  isHurried = false;
  /** The row of `CONSUMER_LIMITS` that its consumers work under. */
  limits = "cloudflare";
  /** Decides what becomes of sent messages, given as `{queue, body, attempts, dueAt}`. Gives the batches to deliver. */
  route = (messages) => [messages];
  /** Deliveries under way. */
  consumers = new Set();
  #rules = new Set();
  #batches = [];
  isOpen = true;
  #delivering = this.#deliverUntilClosed();

  constructor(api) {
    this.api = api;
  }

  /** Like `intercept`, for this world's operations alone. */
  intercept(rule) {
    this.#rules.add(rule);
    return () => void this.#rules.delete(rule);
  }

  pass(operation, perform) {
    return [...this.#rules].reduce((proceed, rule) => () => rule(operation, proceed), perform)();
  }

  enqueue(bodies, { self }) {
    const queue = self === env.JUDGE ? "assay-judge" : "assay-generate";
    this.#batches.push(...this.route(bodies.map((body) => ({ queue, body, attempts: 1, dueAt: 0 }))));
  }

  /** Starts a consumer on these messages, and retries or dead-letters them as it asks. */
  deliver(messages) {
    const consumer = this.#consume(messages).finally(() => this.consumers.delete(consumer));
    this.consumers.add(consumer);
    return consumer;
  }

  /** The engine's part of the cron. */
  cron() {
    return invoke({ handler: "scheduled", input: { workspace_id: this.api.id } }, () => recoverRuns(env));
  }

  async close() {
    this.isOpen = false;
    this.#rules.clear();
    await this.#delivering;
    for (const { id } of (await this.api.get("/v1/evals?status=RUNNING")).body.data)
      await this.api.post(`/v1/evals/${id}/cancel`);
    await Promise.all(this.consumers);
  }

  async #consume(messages) {
    const [{ queue, attempts }] = messages;
    const delivered = messages.map(({ body }, n) => ({ id: String(n), timestamp: new Date(), attempts, body }));
    const [batch, context] = [createMessageBatch(queue, delivered), createExecutionContext()];
    await worker.queue(batch, this.limits === "local" ? { ...env, ASSAY_LOCAL: "true" } : env, context);
    const failed = (await getQueueResult(batch, context)).retryMessages.map(({ msgId }) => messages[msgId]);
    const next = attempts < MAX_DELIVERIES ? { attempts: attempts + 1 } : { queue: "assay-dead-letter", attempts: 1 };
    if (failed.length > 0) this.#batches.push(...this.route(failed.map((message) => ({ ...message, ...next }))));
  }

  /** Polls, because what a Durable Object starts runs in its context, which may be reset. */
  async #deliverUntilClosed() {
    while (this.isOpen) {
      await scheduler.wait(POLL_MS);
      for (const batch of this.#batches.splice(0)) {
        if (batch[0].dueAt > Date.now()) this.#batches.push(batch);
        else this.deliver(batch);
      }
    }
  }
}

/** `context` is the test's, which closes the world when it ends. */
export async function newWorld(context, options?) {
  const world = new World(await newWorkspace(options));
  worlds.set(world.api.id, world).set(`Bearer ${world.api.key}`, world);
  context.onTestFinished(() => world.close(), 60_000);
  return world;
}
