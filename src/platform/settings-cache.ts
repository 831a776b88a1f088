import { LRUCache } from "lru-cache";
import { SETTINGS_CACHE_MS } from "../core/limits.ts";
import type { Env } from "./env.ts";

const caches = new WeakMap<Env, LRUCache<string, { commits: number; expires: number; value: unknown }>>();
let commits = 0;

/** Called once a mutation has been written, and before it is acknowledged. */
export function noteCommit(): void {
  commits++;
}

/**
 * Spares a chat call its round trips to the database. A change made through this isolate is seen at once, and one made
 * through another within `SETTINGS_CACHE_MS`.
 */
export async function cachedSetting<T>(env: Env, key: string, read: () => Promise<T>): Promise<T> {
  const cache = caches.get(env) ?? new LRUCache({ max: 500 });
  caches.set(env, cache);
  const known = cache.get(key);
  if (known?.commits === commits && Date.now() < known.expires) return known.value as T;
  const validity = { commits, expires: Date.now() + SETTINGS_CACHE_MS };
  const value = await read();
  if (value !== undefined) cache.set(key, { ...validity, value });
  return value;
}
