import { CONSUMER_LIMITS, MAX_CALL_SECONDS, MB } from "../../core/limits.ts";
import type { Env } from "../../platform/env.ts";
import { Semaphore } from "../concurrency.ts";
import { ObjectCache } from "../object-cache.ts";
import { Connections } from "./connections.ts";

/** Two consumers can share an isolate's 128 MB, and each also has its cache. */
export const BYTES_IN_FLIGHT = 16 * MB;
/** The share of its subrequests that an invocation spends on tasks and syncs, which leaves room for retries. */
const STEPS_PER_SUBREQUEST = 1 / 5;
/** Each run takes two queries, and looking for runs to adopt takes up to half of all. */
const RUNS_PER_QUERY = 1 / 5;
/** Leaves time for the longest call to start at the last moment, and to be reported. */
const WIND_DOWN_MS = MAX_CALL_SECONDS * 1000 + 60_000;
const LAST_SYNC_MS = 30_000;

/** What one invocation of a consumer may use, shared by the runs that it works on. */
export class InvocationBudget {
  readonly bytes = new Semaphore(BYTES_IN_FLIGHT);
  readonly objects = new ObjectCache();
  readonly connections: Connections;
  readonly #limits: (typeof CONSUMER_LIMITS)[keyof typeof CONSUMER_LIMITS];
  readonly #startedAt = Date.now();
  #steps = 0;
  #runs = 0;

  constructor(env: Env) {
    this.#limits = CONSUMER_LIMITS[env.ASSAY_LOCAL ? "local" : "cloudflare"];
    this.connections = new Connections(env, this.#limits.connections);
  }

  /** Whether it may take on more tasks and runs. */
  get isTaking(): boolean {
    const { subrequests, d1Queries } = this.#limits;
    const hasRequests = this.#steps < subrequests * STEPS_PER_SUBREQUEST && this.#runs < d1Queries * RUNS_PER_QUERY;
    return hasRequests && this.#msLeft > WIND_DOWN_MS;
  }

  get isOver(): boolean {
    return this.#msLeft <= LAST_SYNC_MS;
  }

  hasRoomForRun(runsUnderWay: number): boolean {
    return runsUnderWay < this.#limits.runsAtOnce;
  }

  countRun(): void {
    this.#runs++;
  }

  countSync(tasksTaken: number): void {
    this.#steps += 1 + tasksTaken;
  }

  get #msLeft(): number {
    return this.#limits.wallMs - (Date.now() - this.#startedAt);
  }
}
