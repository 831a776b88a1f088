import { MB, PLATFORM } from "../../core/limits.ts";
import type { Env } from "../../platform/env.ts";
import { ObjectCache } from "./object-cache.ts";
import { Semaphore } from "./semaphore.ts";

/** Two consumers can share an isolate's 128 MB, and each also has its cache. */
export const BYTES_IN_FLIGHT = 16 * MB;
/** Tasks and syncs: a fifth of the `subrequests` in wrangler.toml, which leaves room for retries. */
const STEPS_PER_SHIFT = 20_000;
/** Each takes two of D1's 1,000 queries an invocation, and looking for runs to adopt takes 480. */
const SESSIONS_PER_SHIFT = 200;
/** They share the invocation's six connections. */
const SESSIONS_AT_ONCE = 32;
/** Leaves time for a ten-minute call that starts at the last moment. */
const TAKING_MS = 4 * 60_000;

/**
 * What one invocation of a consumer may use, shared by the runs that it works on. Under `assay serve` only memory is
 * limited: its queue runs one consumer at a time, so every run would wait for the slowest call of a shift that ended.
 */
export class Shift {
  readonly bytes = new Semaphore(BYTES_IN_FLIGHT);
  readonly objects = new ObjectCache();
  /**
   * Cloudflare silently queues a seventh connection that awaits headers. Waiting here instead keeps that time out of
   * a call's timeout, and keeps one connection free for storage.
   */
  readonly connections: Semaphore | null;
  readonly #isEndless: boolean;
  readonly #startedAt = Date.now();
  #steps = 0;
  #sessions = 0;

  constructor(env: Env) {
    this.#isEndless = Boolean(env.ASSAY_LOCAL);
    this.connections = this.#isEndless ? null : new Semaphore(PLATFORM.connectionsAwaitingHeaders - 1);
  }

  get isTaking(): boolean {
    const hasBudget = this.#steps < STEPS_PER_SHIFT && this.#sessions < SESSIONS_PER_SHIFT;
    return this.#isEndless || (hasBudget && Date.now() - this.#startedAt < TAKING_MS);
  }

  get isOver(): boolean {
    return !this.#isEndless && Date.now() - this.#startedAt >= PLATFORM.queueInvocationMs - 30_000;
  }

  hasRoomBeside(sessions: number): boolean {
    return this.#isEndless || sessions < SESSIONS_AT_ONCE;
  }

  countSession(): void {
    this.#sessions++;
  }

  countSync(tasksTaken: number): void {
    this.#steps += 1 + tasksTaken;
  }
}
