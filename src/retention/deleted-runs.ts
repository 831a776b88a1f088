// Deleting a run must never help another to pass. So its row first becomes that of a cancelled run, which only the API
// hides: it still counts as an attempt, and as the run that started last. Later the row is emptied, and in the end the
// deleted runs of one series share one row. Its try and its unmet spot checks are in tables of their own, and stay.

import { and, eq, inArray, isNotNull, isNull, lte, max, notInArray, or, type SQL, sql } from "drizzle-orm";
import pLimit from "p-limit";
import { type AuditEvent, commit } from "../audit/commit.ts";
import { DAY_MS, PLATFORM, RETENTION, REUSE } from "../core/limits.ts";
import type { RunSpec } from "../core/run/spec.ts";
import { criterionOf } from "../core/scorers/scorers.ts";
import { ERASURE_DUE, erasureOfRuns } from "../engine/erasure.ts";
import { coordinatorOf } from "../engine/protocol.ts";
import { RunFiles } from "../engine/run-files.ts";
import { firstRuns, isIntact, loadUncheckedRun, sealRun, specOf } from "../engine/run-row.ts";
import type { Env } from "../platform/env.ts";
import { ApiError, logFault } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import { isShareSpent } from "../platform/query-budget.ts";
import { inList } from "../platform/rows.ts";
import { approvals, reports } from "../platform/schema/publishing.ts";
import { type RunRow, runLogs, runReuses, runs } from "../platform/schema/runs.ts";
import { spotChecks, spotItems } from "../platform/schema/spot-checks.ts";
import { type ActorContext, database, type Tenant, tenantOf } from "../platform/tenant.ts";
import { BLANK_SPEC } from "../runs/plan.ts";
import { noteGateChange } from "../runs/spot-checks.ts";

/** Runs of one group stand in for each other, wherever attempts are counted or the last run is looked for. */
const SERIES_GROUP = [runs.series, runs.suite_id, runs.criterion_id, sql`${runs.frozen} ->> 'routing_policy_id'`];

/** Has `run_id` and `id`: each run on which a pending or granted approval rests, with that approval. */
function approvedRuns({ workspaceId }: Tenant): SQL {
  const { id, request, decision, workspace_id, status } = approvals;
  return sql`(select run.value as run_id, ${id} as id
    from ${approvals}, json_each(json_insert(ifnull(${decision} -> 'checked_run_ids', '[]'), '$[#]', ${request} ->> 'run_id')) run
    where ${workspace_id} = ${workspaceId} and ${status} in ('pending', 'approved') and run.value is not null)`;
}

/** Holds for a row of `runs` that may be deleted. `refusalOf` says why another may not. */
export function isDeletable(tenant: Tenant): SQL {
  return sql`${runs.deleted} is null and ${runs.status} != 'RUNNING' and ${runs.purpose} != 'calibration'
    and not exists (select 1 from ${runs} copy where copy.copied_from = ${runs.id})
    and ${runs.id} not in (select run_id from ${approvedRuns(tenant)})`;
}

async function refusalOf(tenant: Tenant, { id, status, purpose }: RunRow): Promise<string | null> {
  if (status === "RUNNING") return `Run ${id} is in progress. Cancel it or wait for it to end, then delete it.`;
  const { calibration, approval } = await tenant.db.get<Record<"calibration" | "approval", string | null>>(sql`select
    (select ${runs.id} from ${runs} where ${runs.copied_from} = ${id}) as calibration,
    (select id from ${approvedRuns(tenant)} where run_id = ${id}) as approval`);
  // Without the latest calibration, an earlier and better one would count again.
  const cause =
    (purpose === "calibration" && "it is a calibration, on which its judge's trust rests") ||
    (calibration && `calibration ${calibration} was made from its spot check`) ||
    (approval && `approval ${approval} rests on it`);
  return cause && `Run ${id} cannot be deleted, because ${cause}. DELETE /v1/evals/${id}/content erases its text.`;
}

export async function deleteRun(context: ActorContext, id: string): Promise<void> {
  const row = await loadUncheckedRun(context, id);
  const refusal = await refusalOf(context, row);
  if (refusal) throw new ApiError("conflict", refusal);
  const erasure = erasureOfRuns(context, [id]);
  await erasure.check();
  await markDeleted(context, [row], { type: "run.deleted", subject: id, data: { project_id: row.project_id } });
  await erasure.sweep();
  await tidy(context, await context.db.select().from(runs).where(eq(runs.seq, row.seq)));
}

/** Hides the runs, and frees what only they used in the database. `sweepDeletedRuns` does the rest. */
export async function markDeleted(context: ActorContext, rows: RunRow[], event: AuditEvent): Promise<void> {
  const { db } = context;
  const ids = rows.map(({ id }) => id);
  const erasure = erasureOfRuns(context, ids);
  const theseRuns = inList(
    runs.seq,
    rows.map(({ seq }) => seq),
  );
  const emptied = { results: null, spot_checks: null };
  const seals = rows.map((row) => [row.seq, resealed(context, row, emptied)]);
  const hide = db
    .update(runs)
    .set({
      ...{ ...emptied, deleted: 1, status: "CANCELLED", error: null, name: null, idempotency_key: null },
      ...{ sweep_at: ERASURE_DUE, seal: sql`given.value ->> 1` },
    })
    .from(sql`json_each(${JSON.stringify(seals)}) given`)
    .where(sql`${runs.seq} = given.value ->> 0`);
  await commit(context, {
    event,
    guard: sql`${erasure.guard} and ${db.$count(runs, and(theseRuns, isDeletable(context)))} = ${rows.length}`,
    writes: [...erasure.writes, hide, ...dependentRows(context, ids)],
  }).finally(noteGateChange);
}

/** A seal that was broken stays so. */
function resealed(tenant: Tenant, row: RunRow, changes: Partial<RunRow>): string {
  return isIntact(tenant, row) ? sealRun(tenant, { ...row, ...changes }) : "";
}

function dependentRows({ db, workspaceId }: Tenant, ids: string[]) {
  const ofRuns = (table: typeof spotChecks | typeof reports) =>
    and(eq(table.workspace_id, workspaceId), inList(table.run_id, ids));
  const checks = db.select({ id: spotChecks.id }).from(spotChecks).where(ofRuns(spotChecks));
  return [
    db.delete(spotItems).where(inArray(spotItems.spot_check_id, checks)),
    db.delete(spotChecks).where(ofRuns(spotChecks)),
    db.delete(reports).where(ofRuns(reports)),
    db.delete(runLogs).where(inList(runLogs.run_id, ids)),
  ] as const;
}

/** Goes on with the deleted runs whose next step is due, in every workspace. */
export async function sweepDeletedRuns(env: Env): Promise<void> {
  const isDue = and(lte(runs.sweep_at, now()), isNotNull(runs.deleted));
  const rows = await firstRuns(database(env), isDue, 2 * RETENTION.runsPerStep);
  const byWorkspace = [...Map.groupBy(rows, (row) => row.workspace_id)];
  for (const [workspace, ofWorkspace] of byWorkspace.slice(0, RETENTION.projectsPerMinute)) {
    if (isShareSpent(env)) return;
    await tidy(tenantOf(env, workspace), ofWorkspace).catch((error: unknown) =>
      logFault("deleted_run_sweep_failed", error, { workspace }),
    );
  }
}

/** Deletes the runs' files, and as much of their rows as is no longer needed. Safe to repeat. */
async function tidy(tenant: Tenant, rows: RunRow[]): Promise<void> {
  const { db } = tenant;
  const changes = await pLimit(PLATFORM.connectionsAwaitingHeaders).map(rows, async (row) => {
    const files = new RunFiles(tenant, row.frozen);
    await files.deleteAll(files.root);
    // Until then a consumer may still store a transcript, and report what it spent to the coordinator.
    const quietAt = after(row.finished_at ?? row.created_at, PLATFORM.queueInvocationMs);
    if (quietAt) return [row.seq, quietAt];
    await coordinatorOf(tenant.env, row).forget();
    const frozen = remainsOf(row);
    // While `reuse` could take from an earlier run, it must see that this one came after.
    return [row.seq, after(row.created_at, REUSE.days * DAY_MS), resealed(tenant, row, { frozen }), frozen];
  });
  const ids = rows.map(({ id }) => id);
  await db.batch([
    db
      .update(runs)
      .set({
        sweep_at: sql`given.value ->> 1`,
        seal: sql`ifnull(given.value ->> 2, ${runs.seal})`,
        frozen: sql`ifnull(given.value ->> 3, ${runs.frozen})`,
        blocks: sql`iif(given.value ->> 3 is null, ${runs.blocks}, '[]')`,
      })
      .from(sql`json_each(${JSON.stringify(changes)}) given`)
      .where(sql`${runs.seq} = given.value ->> 0`),
    // A report may have been made while its run was being deleted.
    ...dependentRows(tenant, ids),
    db.delete(runReuses).where(or(inList(runReuses.run_id, ids), inList(runReuses.source_id, ids))),
    ...merge(tenant, rows),
  ]);
}

/** Null if that time has come. */
function after(time: string, ms: number): string | null {
  const end = Date.parse(time) + ms;
  return end > Date.now() ? new Date(end).toISOString() : null;
}

/** A locked suite's next run is compared with the criteria of its last. */
function remainsOf(row: RunRow): RunSpec {
  const { id, created_at, project_id, region, suite, routing_policy_id, scorers } = specOf(row);
  const judges = suite ? scorers.filter((scorer) => criterionOf(scorer)) : [];
  return { ...BLANK_SPEC, id, created_at, project_id, region, suite, routing_policy_id, scorers: judges };
}

/** Of the rows that need nothing more, keeps the last of each series, with their number. */
function merge({ db, workspaceId }: Tenant, rows: RunRow[]) {
  const series = [...new Set(rows.map((row) => JSON.stringify(row.series)))];
  const areSettled = and(
    eq(runs.workspace_id, workspaceId),
    isNotNull(runs.deleted),
    inList(runs.series, series),
    isNull(runs.sweep_at),
  );
  const groups = db
    .select({ last: max(runs.seq).as("last"), total: sql`sum(${runs.deleted})`.as("total") })
    .from(runs)
    .where(and(areSettled, sql`${runs.series} != '[]'`))
    .groupBy(...SERIES_GROUP)
    .as("groups");
  return [
    db
      .update(runs)
      .set({ deleted: sql`${groups.total}` })
      .from(groups)
      .where(eq(runs.seq, sql`${groups.last}`)),
    db.delete(runs).where(and(areSettled, notInArray(runs.seq, db.select({ last: groups.last }).from(groups)))),
  ];
}
