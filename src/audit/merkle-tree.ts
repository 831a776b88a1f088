import type { ConsistencyProof, InclusionProof, Problem } from "../core/proof/attestation.ts";
import { parseRow } from "../core/proof/chain.ts";
import {
  consistencyPath,
  inclusionPath,
  parentHash,
  provesConsistency,
  provesInclusion,
  type Subtrees,
  subtreesOver,
  type TreeHead,
  treeHead,
} from "../core/proof/merkle.ts";
import type { RowStore } from "./hash-chain.ts";

/** Narrower subtrees are hashed from their rows when a proof needs them, which saves seven writes in eight. */
const STORED_WIDTH = 16;
const ROWS_PER_YIELD = 256;

/** The Merkle tree over the rows' hashes. What it stores is never trusted: each proof is checked before it is used. */
export class TreeStore {
  readonly #sql: SqlStorage;
  readonly #rows: RowStore;

  constructor(sql: SqlStorage, rows: RowStore) {
    this.#sql = sql;
    this.#rows = rows;
    sql.exec(`create table if not exists nodes (
      width integer, start integer, hash text not null, primary key (width, start)) without rowid`);
  }

  readonly subtrees: Subtrees = (start, width) => {
    if (width < STORED_WIDTH) return this.#fromRows(start, width);
    const query = "select hash from nodes where width = ? and start = ?";
    return this.#sql.exec<{ hash: string }>(query, width, start).toArray()[0]?.hash ?? "";
  };

  /** Stores the subtrees that the rows after `oldSize` complete. Safe to repeat. */
  async grow(oldSize: number, size: number): Promise<void> {
    for (let end = oldSize - (oldSize % STORED_WIDTH) + STORED_WIDTH; end <= size; end += STORED_WIDTH) {
      let hash = this.#fromRows(end - STORED_WIDTH, STORED_WIDTH);
      for (let width = STORED_WIDTH; end % width === 0; width *= 2) {
        if (width > STORED_WIDTH) hash = parentHash(this.subtrees(end - width, width / 2), hash);
        this.#sql.exec("insert or replace into nodes values (?, ?, ?)", width, end - width, hash);
      }
      // Yields, so that a long pass never holds up an append.
      if (end % ROWS_PER_YIELD === 0) await scheduler.wait(0);
    }
  }

  #fromRows(start: number, width: number): string {
    return subtreesOver(this.#rows.hashes(start, start + width))(0, width);
  }
}

export interface ProofRequest {
  /** The events whose rows are to be proved. */
  eventIds: string[];
  /** The size of an earlier tree that this one is to extend. */
  oldSize?: number | undefined;
}

export interface Proofs {
  /** One for each event, or none if any could not be proved. */
  inclusions: InclusionProof[];
  /** Null unless `oldSize` was given and the log has reached it. */
  consistency: ConsistencyProof | null;
  problems: Problem[];
}

export const NO_PROOFS: Proofs = { inclusions: [], consistency: null, problems: [] };

export function prove(rows: RowStore, tree: TreeStore, head: TreeHead, { eventIds, oldSize }: ProofRequest): Proofs {
  const failure = (problem: Problem) => ({ ...NO_PROOFS, problems: [problem] });
  const inclusions: InclusionProof[] = [];
  for (const eventId of eventIds) {
    const row = rows.ofEvent(eventId);
    if (!row || row.seq < 1 || row.seq > head.size) return failure({ seq: null, kind: "event_missing" });
    const hashes = inclusionPath(tree.subtrees, row.seq - 1, head.size);
    if (!provesInclusion(hashes, row.hash, row.seq - 1, head)) return failure({ seq: row.seq, kind: "tree_damaged" });
    inclusions.push({ row: parseRow(row), hashes });
  }
  if (oldSize === undefined || oldSize > head.size) return { ...NO_PROOFS, inclusions };
  const earlier = treeHead(tree.subtrees, oldSize);
  const hashes = consistencyPath(tree.subtrees, oldSize, head.size);
  if (!provesConsistency(hashes, earlier, head)) return failure({ seq: oldSize, kind: "tree_damaged" });
  return { inclusions, consistency: { old_size: oldSize, old_root: earlier.root, hashes }, problems: [] };
}
