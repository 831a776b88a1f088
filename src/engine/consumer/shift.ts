import type { Env } from "../../platform/env.ts";
import { MB, PLATFORM } from "../../platform/limits.ts";
import { Semaphore } from "./semaphore.ts";

/** Two consumers can share an isolate's 128 MB, and each also caches blocks and holds unreported answers. */
export const BYTES_IN_FLIGHT = 16 * MB;
/** A fifth of the `subrequests` in wrangler.toml, which leaves room for retries, and a few seconds of CPU. */
const TASKS_PER_SHIFT = 20_000;
/** Leaves time for a ten-minute call that starts at the last moment. */
const TAKING_MS = 4 * 60_000;

/** What one invocation of a consumer may use, shared by the runs that it works on. */
export class Shift {
  readonly bytes = new Semaphore(BYTES_IN_FLIGHT);
  /**
   * Cloudflare silently queues a seventh connection that awaits headers. Waiting here instead keeps that time out of
   * a call's timeout, and keeps one connection free for storage. Null where there is no such limit.
   */
  readonly connections: Semaphore | null;
  tasksTaken = 0;
  readonly #takeUntil: number;
  readonly #endAt: number;

  constructor(env: Env) {
    const start = env.ASSAY_LOCAL ? Number.POSITIVE_INFINITY : Date.now();
    this.connections = env.ASSAY_LOCAL ? null : new Semaphore(PLATFORM.connectionsAwaitingHeaders - 1);
    this.#takeUntil = start + TAKING_MS;
    this.#endAt = start + PLATFORM.queueInvocationMs - 30_000;
  }

  get isTaking(): boolean {
    return this.tasksTaken < TASKS_PER_SHIFT && Date.now() < this.#takeUntil;
  }

  get isOver(): boolean {
    return Date.now() >= this.#endAt;
  }
}
