import { LRUCache } from "lru-cache";
import { MB } from "../core/limits.ts";
import type { ContentStore } from "../platform/content-store.ts";
import { retryStorage } from "../platform/retry.ts";

const CACHE_BYTES = 6 * MB;

/** Neighbouring tasks and blocks read the same few objects, so each is fetched and parsed once. */
export class ObjectCache {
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
