import { NoteSigner, parseVerifierKey, type VerifierKey } from "../core/proof/note.ts";
import { isSealed, seal } from "../platform/seal.ts";
import type { Tenant } from "../platform/tenant.ts";

export function isSigningSeed(secret: string): boolean {
  return /^[\w+/-]{43}=?$/.test(secret);
}

/** The server's one key pair, under the name of this workspace's log. */
export function signerOf({ env, workspaceId }: Tenant): NoteSigner {
  return new NoteSigner(`assay/${workspaceId}`, Buffer.from(env.ASSAY_SIGNING_KEY, "base64url"));
}

interface UsedKey {
  key: string;
  seal: string;
}

const SEAL_CONTEXT = "verifier key";
const STORAGE_KEY = "keys";

/** The keys that have signed for a log, the newest first. */
export class KeyHistory {
  readonly #storage: SyncKvStorage;
  readonly #tenant: Tenant;

  constructor(storage: SyncKvStorage, tenant: Tenant) {
    this.#storage = storage;
    this.#tenant = tenant;
  }

  #used(): UsedKey[] {
    return this.#storage.get<UsedKey[]>(STORAGE_KEY) ?? [];
  }

  /** Makes `key` the newest, and gives the key that it replaces, if any. */
  adopt(key: string): string | undefined {
    const used = this.#used();
    if (used[0]?.key === key) return undefined;
    const others = used.filter((each) => each.key !== key);
    this.#storage.put(STORAGE_KEY, [{ key, seal: seal(this.#tenant.env, SEAL_CONTEXT, key) }, ...others]);
    return used[0]?.key;
  }

  /** Reviewers will trust these, so a key that was slipped into storage without a seal is left out. */
  previous(): string[] {
    const [, ...earlier] = this.#used();
    return earlier.flatMap((each) => (isSealed(this.#tenant.env, SEAL_CONTEXT, each.key, each.seal) ? each.key : []));
  }

  /** For the log's own last checkpoint. It needs no seals, so the log outlives a change of every secret at once. */
  all(): VerifierKey[] {
    return this.#used().map(({ key }) => parseVerifierKey(key));
  }
}
