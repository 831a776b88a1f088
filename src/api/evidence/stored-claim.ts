import { digestOf } from "../../core/digest.ts";
import type { AuditRow, Problem } from "../../core/proof/attestation.ts";
import { type Claim, claimDigest } from "../../core/proof/claim.ts";
import { FrozenRun } from "../../core/run/frozen-run.ts";
import type { RunFiles } from "../../engine/run-files.ts";
import { isIntact } from "../../engine/run-row.ts";
import { logFault } from "../../platform/log.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";

export interface StoredClaim {
  claim: Claim;
  digest: string;
}

/** Undefined if the claim is gone, or too damaged to be shown. */
export async function readClaim(files: RunFiles, runId: string): Promise<StoredClaim | undefined> {
  try {
    const claim = await files.store.json<Claim>(files.claim);
    FrozenRun.pick({ id: true, sample_count: true }).parse(claim.run);
    return { claim, digest: claimDigest(claim) };
  } catch (error) {
    logFault("claim_unreadable", error, { run: runId });
    return undefined;
  }
}

/** Missing if the log is at fault, which is reported apart. */
export interface RunRows {
  opening: AuditRow | undefined;
  closing: AuditRow | undefined;
}

/** Compares the three records of a run: its claim in the bucket, its summary in the database, and its audit rows. */
export function claimProblems(tenant: Tenant, row: RunRow, stored: StoredClaim | undefined, rows: RunRows): Problem[] {
  const isSealed = isIntact(tenant, row);
  const summaryEdited: Problem = { seq: null, kind: "summary_edited" };
  const problems = isSealed ? [] : [summaryEdited];
  if (!stored) return [{ seq: null, kind: "claim_unreadable" }, ...problems];
  const { opening, closing } = rows;
  if (!opening || !closing) return problems;

  const sameResults = isSealed && digestOf(row.results) === digestOf(stored.claim.results);
  if (closing.data.claim_digest !== stored.digest) {
    return [{ seq: closing.seq, kind: isSealed && !sameResults ? "results_edited" : "claim_edited" }, ...problems];
  }
  const runDigest = digestOf(stored.claim.run);
  if (opening.data.run_digest !== runDigest) return [{ seq: opening.seq, kind: "claim_edited" }, ...problems];
  return sameResults && digestOf(row.frozen) === runDigest ? [] : [summaryEdited];
}
