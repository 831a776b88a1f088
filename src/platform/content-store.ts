import type { Region } from "../core/run/model-pin.ts";
import { ApiError } from "./errors.ts";
import type { Tenant } from "./tenant.ts";

const BINDINGS = { global: "CONTENT_GLOBAL", eu: "CONTENT_EU", us: "CONTENT_US" } as const;

/** One workspace's part of one region's bucket: the only place where case text is stored. */
export class ContentStore {
  readonly bucket: R2Bucket;
  readonly #root: string;

  constructor({ env, workspaceId }: Tenant, region: Region) {
    const bucket = env[BINDINGS[region]];
    if (!bucket) {
      throw new ApiError(
        "residency_violation",
        `This server has no storage in region ${region}. Bind ${BINDINGS[region]} to a bucket there.`,
        "region",
      );
    }
    this.bucket = bucket;
    this.#root = `${workspaceId}/`;
  }

  key(path: string): string {
    return this.#root + path;
  }

  async put(path: string, body: string | Uint8Array): Promise<void> {
    await this.bucket.put(this.key(path), body);
  }

  get(path: string): Promise<R2ObjectBody | null> {
    return this.bucket.get(this.key(path));
  }

  /** Reads an object that must be there. */
  async text(path: string): Promise<string> {
    const object = await this.get(path);
    if (!object)
      throw new ApiError("integrity_error", `The stored object ${path} is missing. Restore it from a backup.`);
    return object.text();
  }

  async json<T>(path: string): Promise<T> {
    return JSON.parse(await this.text(path));
  }

  /** Deletes every object whose path starts with `prefix`. Safe to repeat. */
  async deleteAll(prefix: string): Promise<void> {
    for (let more = true; more; ) {
      const { objects, truncated } = await this.bucket.list({ prefix: this.key(prefix) });
      if (objects.length > 0) await this.bucket.delete(objects.map(({ key }) => key));
      more = truncated;
    }
  }
}
