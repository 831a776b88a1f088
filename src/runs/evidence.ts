import { z } from "zod";
import { type Caller, requirePermission } from "../access/caller.ts";
import { attest, examineLog } from "../audit/attest.ts";
import { digestOf } from "../core/digest.ts";
import { ownGate } from "../core/gate/decide.ts";
import type { AuditRow, Problem } from "../core/proof/attestation.ts";
import {
  BUNDLE_VERSION,
  type Claim,
  claimDigest,
  closingEventId,
  instrumentOf,
  openingEventId,
  RUN_EVIDENCE,
} from "../core/proof/bundle.ts";
import { spotRecordFailures } from "../core/proof/verify/spot-checks.ts";
import { spotCheckIdsOf } from "../core/report/report.ts";
import { RunSpec } from "../core/run/spec.ts";
import { QueryFlag, queryNumber } from "../core/schemas/fields.ts";
import { doneEventId, drawnEventId, type SpotSection } from "../core/spot/schema.ts";
import type { StoredRecord } from "../core/v1/lift.ts";
import { claimedResults, recordOf } from "../core/v1/lift.ts";
import { contentReason } from "../engine/read-samples.ts";
import { RunFiles } from "../engine/run-files.ts";
import { isIntact, specOf, stateOf } from "../engine/run-row.ts";
import { certificateOf } from "../judges/calibration-status.ts";
import { ApiError, logFault, rethrowWithoutMessage } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import { findRow } from "../platform/rows.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import { criteria } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";
import { loadWorkspace } from "../platform/tenant.ts";
import { LineageExport } from "./lineage-export.ts";
import { recordsOf } from "./spot-checks.ts";

export const Extends = queryNumber(z.int().min(1))
  .optional()
  .describe("An earlier `chain_head.seq`. Adds the proof that today's log extends that one.");

export const EvidenceQuery = z.strictObject({
  with_content: QueryFlag.describe("Adds the transcripts, if logging is on. Needs the scope `content:read`."),
  extends: Extends,
});

/** What another kind of evidence adds to a run's. The verifier finds its checks by `object`. */
interface Annex {
  object: string;
  /** More top-level members, which the signature covers. */
  sections: Record<string, unknown>;
  /** More audit events, whose rows are proved in `attestation.related_proofs`. */
  eventIds: string[];
  /** Compares the sections with the proved rows. */
  problems?(rows: AuditRow[]): Problem[];
}

const NO_ANNEX: Annex = { object: RUN_EVIDENCE, sections: {}, eventIds: [] };

/** Streams a run's evidence. Give it the row unchecked: whatever was edited is served as it is, with `ok: false`. */
export async function evidenceResponse(
  caller: Caller,
  row: RunRow,
  query: z.output<typeof EvidenceQuery>,
  annex = NO_ANNEX,
): Promise<Response> {
  if (query.with_content) requirePermission(caller, "content:read");
  requireDone(row);
  const files = new RunFiles(caller, { id: row.id, region: row.frozen.region });
  const generated_at = now();
  const spot_checks = await spotSection(caller, row, generated_at);
  const ofSpotChecks = spot_checks?.records.flatMap(({ id, done }) => [
    drawnEventId(id),
    ...(done ? [doneEventId(id)] : []),
  ]);
  const eventIds = [closingEventId(row.id), openingEventId(row.id), ...annex.eventIds, ...(ofSpotChecks ?? [])];
  const [log, stored, workspace, certificate] = await Promise.all([
    examineLog(caller, { eventIds, oldSize: query.extends }),
    readClaim(files, row.id),
    loadWorkspace(caller),
    currentCertificate(caller, row),
  ]);
  const auditRows = { closing: log.inclusion_proof?.row, opening: log.related_proofs[0]?.row };
  const problems = claimProblems(caller, row, stored, auditRows);
  const related = log.related_proofs.map((proof) => proof.row);
  if (log.inclusion_proof)
    problems.push(...(annex.problems?.(related) ?? []), ...spotProblems(row, spot_checks, related));

  const { run, finished_at, results = null, gate = null } = stored?.claim ?? summaryOf(row);
  const reason = contentReason(row, query.with_content, workspace.request_logging);
  const sections = {
    object: annex.object,
    bundle_v: BUNDLE_VERSION,
    generated_at,
    ...annex.sections,
    run: { ...run, status: "DONE", finished_at },
    results,
    gate,
    ...(spot_checks && { spot_checks }),
    instrument: { ...instrumentOf(run), certificate },
    content: { included: reason === "included", reason },
  };

  const count = results?.sample_count ?? run.sample_count;

  async function* document() {
    const lineage = new LineageExport(files, sections.content.included);
    yield `${JSON.stringify(sections).slice(0, -1)},\n"samples":{"count":${count},"lineage":[`;
    yield* lineage.pieces(row.blocks.length);
    const found = lineage.outcome(stored?.claim.lineage_digest);
    const samples = { count, lineage: found.digest };
    const attestation = attest(caller, log, { ...sections, samples }, [...problems, ...found.problems]);
    yield `\n]},\n"attestation":${JSON.stringify(attestation)}}\n`;
  }
  return new Response(streamOf(document()), { headers: { "content-type": "application/json" } });
}

/** A row whose seal is broken says nothing that can be relied on, and is reported apart. */
async function spotSection(tenant: Tenant, row: RunRow, issued_at: string): Promise<SpotSection | undefined> {
  if (!row.spot_checks || !isIntact(tenant, row)) return undefined;
  const { spec, tally } = stateOf(row);
  const gate = tally && ownGate(spec, tally, row.spot_checks);
  return { issued_at, whole_dataset: spec.whole_dataset, records: await recordsOf(tenant, row.spot_checks), gate };
}

function spotProblems({ spot_checks }: RunRow, section: SpotSection | undefined, rows: AuditRow[]): Problem[] {
  if (!section || !spot_checks) return [];
  const open = spot_checks.filter((summary) => summary.open).length;
  const isWhole =
    section.records.length === spotCheckIdsOf(spot_checks).length &&
    section.records.filter(({ done }) => !done).length === open;
  return isWhole && spotRecordFailures(section.records, rows).length === 0
    ? []
    : [{ seq: null, kind: "spot_check_edited" }];
}

/** Takes a piece only when the client is ready for one. */
export function streamOf(pieces: AsyncIterator<string>): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder();
  return new ReadableStream({
    async pull(controller) {
      const piece = await pieces.next().catch(rethrowWithoutMessage);
      if (piece.done) controller.close();
      else controller.enqueue(encoder.encode(piece.value));
    },
  });
}

function requireDone({ id, status }: RunRow): void {
  if (status === "DONE") return;
  const remedy = { RUNNING: "Wait for it to finish.", ERROR: "Resume it.", CANCELLED: "Start another." }[status];
  throw new ApiError("precondition_failed", `Run ${id} is ${status}, and only a finished run has evidence. ${remedy}`);
}

async function currentCertificate(tenant: Tenant, { criterion_id }: RunRow) {
  const criterion = criterion_id === null ? undefined : await findRow(tenant, criteria, criterion_id);
  if (!criterion) return null;
  return certificateOf(tenant, criterion).catch((error: unknown) => {
    // A calibration that was edited earns no certificate. The run's own copy of it is checked with the claim.
    if (error instanceof ApiError && error.code === "integrity_error") return null;
    throw error;
  });
}

export interface StoredClaim {
  claim: Claim;
  digest: string;
}

/** Undefined if the claim is gone, or too damaged to be shown. */
export async function readClaim(files: RunFiles, runId: string): Promise<StoredClaim | undefined> {
  try {
    const claim = await files.store.json<Claim>(files.claim);
    RunSpec.pick({ id: true, sample_count: true }).parse(claim.run);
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

  const sameResults = isSealed && agreesWithRow(stored.claim, row);
  if (closing.data.claim_digest !== stored.digest) {
    return [{ seq: closing.seq, kind: isSealed && !sameResults ? "results_edited" : "claim_edited" }, ...problems];
  }
  const runDigest = digestOf(stored.claim.run);
  if (opening.data.run_digest !== runDigest) return [{ seq: opening.seq, kind: "claim_edited" }, ...problems];
  return sameResults && digestOf(recordOf(row.frozen)) === runDigest ? [] : [summaryEdited];
}

/** Whether the claim's results follow from the counts in a sealed row. */
export function agreesWithRow({ results }: Claim, row: RunRow): boolean {
  return row.results !== null && digestOf(results) === digestOf(claimedResults(specOf(row), row.results));
}

/** Stands in for a claim that is gone. The row may be damaged too, and is then shown as it is. */
function summaryOf(row: RunRow) {
  const { frozen, finished_at, results } = row;
  try {
    return { run: recordOf(frozen), finished_at, results: results && claimedResults(specOf(row), results), gate: null };
  } catch {
    return { run: frozen as StoredRecord, finished_at, results: null, gate: null };
  }
}
