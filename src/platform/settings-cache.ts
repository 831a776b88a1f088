import { LRUCache } from "lru-cache";
import type { Env } from "./env.ts";

/** A change made behind the server's back, in its database, is noticed after this long. */
const MAX_AGE_MS = 10_000;

const caches = new WeakMap<Env, LRUCache<string, { commits: number; expires: number; value: unknown }>>();
let commits = 0;

/** Called once a mutation has been written, and before it is acknowledged. */
export function noteCommit(): void {
  commits++;
}

/**
 * Reads settings that must never be stale. Under `assay serve` this isolate makes every change, so what it has read
 * holds until its next commit. On Cloudflare other isolates write too, and each use reads afresh.
 */
export async function untilNextCommit<T>(env: Env, key: string, read: () => Promise<T>): Promise<T> {
  if (!env.ASSAY_LOCAL) return read();
  const cache = caches.get(env) ?? new LRUCache({ max: 500 });
  caches.set(env, cache);
  const known = cache.get(key);
  if (known?.commits === commits && Date.now() < known.expires) return known.value as T;
  const validity = { commits, expires: Date.now() + MAX_AGE_MS };
  const value = await read();
  if (value !== undefined) cache.set(key, { ...validity, value });
  return value;
}
