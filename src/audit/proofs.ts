import type { ConsistencyProof, InclusionProof, Problem } from "../core/proof/attestation.ts";
import { parseRow } from "../core/proof/chain.ts";
import {
  consistencyPath,
  inclusionPath,
  provesConsistency,
  provesInclusion,
  type TreeHead,
  treeHead,
} from "../core/proof/merkle.ts";
import type { LogParts } from "./notary.ts";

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

export function prove({ rows, tree }: LogParts, head: TreeHead, { eventIds, oldSize }: ProofRequest): Proofs {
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
