import { LRUCache } from "lru-cache";
import { MB, PLATFORM } from "../../core/limits.ts";
import type { ContentStore } from "../../platform/content-store.ts";
import type { Env } from "../../platform/env.ts";
import { retryStorage } from "../../platform/retry.ts";
import { Semaphore } from "../concurrency.ts";

/** Two consumers can share an isolate's 128 MB, and each also has its cache. */
export const BYTES_IN_FLIGHT = 16 * MB;
/** Tasks and syncs: a fifth of the `subrequests` in wrangler.toml, which leaves room for retries. */
const MAX_STEPS = 20_000;
/** Each run takes two of D1's 1,000 queries an invocation, and looking for runs to adopt takes 480. */
const MAX_RUNS = 200;
/** Runs share the invocation's six connections. */
const MAX_RUNS_AT_ONCE = 32;
/** Leaves time for a ten-minute call that starts at the last moment. */
const TAKING_MS = 4 * 60_000;

/**
 * What one invocation of a consumer may use, shared by the runs that it works on. Under `assay serve` only memory is
 * limited: its queue runs one consumer at a time, so every run would wait for the slowest call of an invocation that is ending.
 */
export class InvocationBudget {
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
  #runs = 0;

  constructor(env: Env) {
    this.#isEndless = Boolean(env.ASSAY_LOCAL);
    this.connections = this.#isEndless ? null : new Semaphore(PLATFORM.connectionsAwaitingHeaders - 1);
  }

  get isTaking(): boolean {
    const hasBudget = this.#steps < MAX_STEPS && this.#runs < MAX_RUNS;
    return this.#isEndless || (hasBudget && Date.now() - this.#startedAt < TAKING_MS);
  }

  get isOver(): boolean {
    return !this.#isEndless && Date.now() - this.#startedAt >= PLATFORM.queueInvocationMs - 30_000;
  }

  hasRoomForRun(runs: number): boolean {
    return this.#isEndless || runs < MAX_RUNS_AT_ONCE;
  }

  countRun(): void {
    this.#runs++;
  }

  countSync(tasksTaken: number): void {
    this.#steps += 1 + tasksTaken;
  }
}

const CACHE_BYTES = 6 * MB;

/** Neighbouring tasks read the same few objects, so each is fetched and parsed once. */
class ObjectCache {
  readonly #cache = new LRUCache<string, Promise<unknown>>({ maxSize: CACHE_BYTES });

  read<T>(store: ContentStore, path: string): Promise<T> {
    const key = store.key(path);
    let value = this.#cache.get(key);
    if (!value) {
      value = this.#load(store, path, key);
      this.#cache.set(key, value, { size: 1 });
    }
    return value as Promise<T>;
  }

  async #load(store: ContentStore, path: string, key: string): Promise<unknown> {
    try {
      const text = await retryStorage(() => store.text(path));
      const value: unknown = JSON.parse(text);
      this.#cache.set(key, Promise.resolve(value), { size: Math.min(text.length, CACHE_BYTES / 2) });
      return value;
    } catch (error) {
      this.#cache.delete(key);
      throw error;
    }
  }
}
