import { type AuditEvent, commit } from "../../audit/commit.ts";
import { type Claim, claimDigest, closingEventId } from "../../core/proof/claim.ts";
import { isConflict } from "../../platform/errors.ts";
import { now, SERVER_ACTOR } from "../../platform/ids.ts";
import type { Progress, RunError, RunRow } from "../../platform/schema/runs.ts";
import { usage } from "../../platform/schema/usage.ts";
import type { Tenant } from "../../platform/tenant.ts";
import type { Spending } from "../outcome.ts";
import { sealRun, stillIn, updateRun } from "../run-row.ts";
import { afterLateWrites, afterResumeWindow } from "../sweep.ts";

interface Totals {
  spending: Spending;
  progress: Progress;
}

/** These write running totals, not increments, so they can be repeated. */
function usageWrites({ db, workspaceId }: Tenant, row: RunRow, spending: Spending) {
  const owner = { workspace_id: workspaceId, project_id: row.project_id, eval_run_id: row.id, at: row.created_at };
  return [...spending].map(([model, spend]) =>
    db
      .insert(usage)
      .values({ id: `${row.id} ${model}`, ...owner, model, ...spend })
      .onConflictDoUpdate({ target: usage.id, set: spend }),
  );
}

export async function recordTotals(tenant: Tenant, row: RunRow, { spending, progress }: Totals): Promise<void> {
  await tenant.db.batch([updateRun(tenant, row.id, { progress }), ...usageWrites(tenant, row, spending)]);
}

/** The guard makes a run end exactly once. If a cancel or an earlier try got there first, this changes nothing. */
async function end(tenant: Tenant, row: RunRow, totals: Totals, event: AuditEvent, changes: Partial<RunRow>) {
  const update = updateRun(tenant, row.id, { ...changes, progress: totals.progress });
  const writes = [update, ...usageWrites(tenant, row, totals.spending)];
  try {
    await commit({ ...tenant, actor: SERVER_ACTOR }, { event, guard: stillIn(tenant, row, "RUNNING"), writes });
  } catch (error) {
    if (!isConflict(error)) throw error;
  }
}

export function markDone(tenant: Tenant, row: RunRow, totals: Totals, claim: Claim): Promise<void> {
  const { results, finished_at } = claim;
  const data = { claim_digest: claimDigest(claim) };
  return end(
    tenant,
    row,
    totals,
    { id: closingEventId(row.id), type: "run.finished", subject: row.id, data },
    { status: "DONE", results, finished_at, seal: sealRun(tenant, { ...row, results }), sweep_at: afterLateWrites() },
  );
}

export function markFailed(tenant: Tenant, row: RunRow, totals: Totals, error: RunError): Promise<void> {
  return end(
    tenant,
    row,
    totals,
    { type: "run.failed", subject: row.id, data: { code: error.code } },
    { status: "ERROR", error, finished_at: now(), sweep_at: row.frozen.content_kept ? null : afterResumeWindow() },
  );
}
