import { ContentStore } from "../platform/content-store.ts";
import type { Tenant } from "../platform/tenant.ts";

const FOLDER = "audit/checkpoints/";

/**
 * A log's checkpoints, kept in R2, outside the log. Each has a key of its own and is never overwritten, so R2's one
 * write a second per key is never met, and a bucket lock can protect them.
 */
export class CheckpointStore {
  readonly #store: ContentStore;

  constructor(tenant: Tenant) {
    this.#store = new ContentStore(tenant, "global");
  }

  async last(): Promise<string | undefined> {
    const { bucket } = this.#store;
    const prefix = this.#store.key(FOLDER);
    let page = await bucket.list({ prefix, limit: 1 });
    // R2 may give a short page, even an empty one, although more follow.
    while (page.truncated && page.objects.length === 0)
      page = await bucket.list({ prefix, limit: 1, cursor: page.cursor });
    const [newest] = page.objects;
    return newest && this.#store.text(FOLDER + newest.key.slice(prefix.length));
  }

  /** R2 lists in ascending order only, so a name starts with a number that counts down. */
  keep(size: number, checkpoint: string): Promise<void> {
    return this.#store.put(`${FOLDER}${Number.MAX_SAFE_INTEGER - size}-${size}`, checkpoint);
  }
}
