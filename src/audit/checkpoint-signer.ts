import type { Problem } from "../core/proof/attestation.ts";
import { type ChainHead, EMPTY_CHAIN } from "../core/proof/chain.ts";
import {
  consistencyPath,
  inclusionPath,
  provesConsistency,
  provesInclusion,
  type TreeHead,
  treeHead,
} from "../core/proof/merkle.ts";
import type { NoteSigner } from "../core/proof/note.ts";
import { openCheckpoint, signCheckpoint } from "../core/proof/note.ts";
import { ContentStore } from "../platform/content-store.ts";
import type { Tenant } from "../platform/tenant.ts";
import type { RowStore } from "./hash-chain.ts";
import { type Rehashed, Rehasher } from "./hash-chain.ts";
import type { TreeStore } from "./merkle-tree.ts";
import type { KeyHistory } from "./signing-keys.ts";

interface SignedCheckpoint extends TreeHead {
  text: string;
}

export interface Inspection extends Rehashed {
  head: ChainHead;
  /** Over `head` if there is no problem. Otherwise the last good one, if there is one. */
  checkpoint: SignedCheckpoint | undefined;
}

export interface LogParts {
  tenant: Tenant;
  signer: NoteSigner;
  keys: KeyHistory;
  rows: RowStore;
  tree: TreeStore;
}

/** The log's own copy of its last checkpoint. It shows when the bucket has lost one, and proves nothing else. */
const OWN_COPY = "checkpoint";

/** Signs the log's head, and only if the log extends the last checkpoint. Calls of `inspect` must not overlap. */
export class CheckpointSigner {
  readonly #log: LogParts;
  readonly #storage: SyncKvStorage;
  readonly #rehasher: Rehasher;
  readonly #checkpoints: CheckpointStore;

  constructor(storage: DurableObjectStorage, log: LogParts) {
    this.#log = log;
    this.#storage = storage.kv;
    this.#rehasher = new Rehasher(storage.sql, log.rows, log.tenant);
    this.#checkpoints = new CheckpointStore(log.tenant);
  }

  /** `recent` skips the sealed pages that the last checkpoint covers. */
  async inspect(extent: "all" | "recent"): Promise<Inspection> {
    const { last, fault } = await this.#lastCheckpoint();
    const head = this.#log.rows.head();
    const start = extent === "all" ? EMPTY_CHAIN : this.#rehasher.pageStart(last?.size ?? 0);
    const { checked, problems } = await this.#rehasher.rehash(start, head.seq);
    if (fault) problems.push(fault);
    if (last && head.seq < last.size) problems.push({ seq: last.size, kind: "tail_cut" });

    const found = { head, checked, problems, checkpoint: last };
    if (problems.length > 0) return found;
    await this.#log.tree.grow(last?.size ?? 0, head.seq);
    const next = treeHead(this.#log.tree.subtrees, head.seq);
    if (last && !this.#extends(last, next)) return { ...found, problems: [{ seq: last.size, kind: "log_rewritten" }] };
    return last?.size === next.size ? found : { ...found, checkpoint: await this.#sign(next) };
  }

  async #lastCheckpoint(): Promise<{ last: SignedCheckpoint | undefined; fault?: Problem }> {
    const text = await this.#checkpoints.last();
    const own = this.#storage.get<SignedCheckpoint>(OWN_COPY);
    let kept: SignedCheckpoint | undefined;
    if (text !== undefined) {
      const opened = openCheckpoint(text, this.#log.keys.all());
      if (opened.fault !== undefined) return { last: own, fault: { seq: null, kind: "checkpoint_invalid" } };
      kept = { size: opened.size, root: opened.root, text };
    }
    if (own && own.size > (kept?.size ?? 0)) return { last: own, fault: { seq: own.size, kind: "checkpoint_missing" } };
    return { last: kept };
  }

  /** A row's hash covers every row before it. So if the chain holds and its row is in the signed tree, all are. */
  #extends(last: TreeHead, next: TreeHead): boolean {
    if (last.size === 0) return true;
    const { rows, tree } = this.#log;
    const index = last.size - 1;
    return (
      provesInclusion(inclusionPath(tree.subtrees, index, last.size), rows.at(last.size)?.hash ?? "", index, last) &&
      provesConsistency(consistencyPath(tree.subtrees, last.size, next.size), last, next)
    );
  }

  /** Nobody sees a checkpoint before it is in the bucket. After a crash between the writes, the bucket's one counts. */
  async #sign(head: TreeHead): Promise<SignedCheckpoint> {
    const signed = { ...head, text: signCheckpoint(this.#log.signer, head) };
    await this.#checkpoints.keep(head.size, signed.text);
    this.#storage.put(OWN_COPY, signed);
    return signed;
  }
}

const FOLDER = "audit/checkpoints/";

/**
 * A log's checkpoints, kept in R2, outside the log. Each has a key of its own and is never overwritten, so R2's one
 * write a second per key is never met, and a bucket lock can protect them.
 */
class CheckpointStore {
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
