// D1 allows an invocation 1,000 queries, and the cron's jobs together could use several times that.

import { PLATFORM } from "../core/limits.ts";
import type { Env } from "./env.ts";

/** A job finishes the items that it has begun, even once its share is spent. */
const KEPT_FOR_BEGUN_ITEMS = 100;

const shares = new WeakMap<Env, () => boolean>();

/** One invocation's queries. Each job in turn may use half of what is left, so no backlog shuts out a later job. */
export class QueryBudget {
  readonly #env: Env;
  #left = PLATFORM.d1QueriesPerInvocation - KEPT_FOR_BEGUN_ITEMS;

  constructor(env: Env) {
    // drizzle needs only these two methods, and prepares each statement that it runs.
    const counting: Pick<D1Database, "prepare" | "batch"> = {
      prepare: (query) => {
        this.#left--;
        return env.DB.prepare(query);
      },
      batch: (statements) => env.DB.batch(statements),
    };
    this.#env = { ...env, DB: counting as D1Database };
  }

  /** The bindings for the next job. */
  nextShare(): Env {
    const [env, floor] = [{ ...this.#env }, this.#left / 2];
    shares.set(env, () => this.#left <= floor);
    return env;
  }
}

/** A job of the cron asks this before each item, and leaves the rest for the next minute. */
export function isShareSpent(env: Env): boolean {
  return shares.get(env)?.() ?? false;
}
