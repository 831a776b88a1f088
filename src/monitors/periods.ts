// Ends a monitor's period, starts its run, and records the result. Each step is one batch, guarded by the monitor's
// version, so a crash leaves the step undone and a second cron finds it done.

import { and, eq, lte, not, sql } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import { commit } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { calibrationFault, checksOf } from "../core/gate/checks.ts";
import { InputError } from "../core/input.ts";
import {
  DAY_MS,
  MAX_FAILED_WAKES,
  MIN_PERIOD_LOGS,
  MONITOR_HISTORY,
  MONITORS_PER_MINUTE,
  SILENT_PERIODS,
} from "../core/limits.ts";
import type { RunSpec } from "../core/run/spec.ts";
import { millisecondsOf } from "../core/schemas/fields.ts";
import type { MonitorState } from "../core/schemas/monitors.ts";
import { launchRun } from "../engine/launch.ts";
import { isIntact, stateOf, tamperedRun } from "../engine/run-row.ts";
import type { Env } from "../platform/env.ts";
import { ApiError, invalid, isConflict, logFault } from "../platform/errors.ts";
import { fromNow, newId, now, SERVER_ACTOR } from "../platform/ids.ts";
import { isShareSpent } from "../platform/query-budget.ts";
import { findRow, rowExists } from "../platform/rows.ts";
import { type MonitorRow, monitorPeriods, monitors } from "../platform/schema/monitors.ts";
import { runs } from "../platform/schema/runs.ts";
import { seal } from "../platform/seal.ts";
import { type ActorContext, database, loadWorkspace, type Tenant, tenantOf } from "../platform/tenant.ts";
import { planEval } from "../runs/plan-eval.ts";
import { countConversations } from "../runs/sources.ts";
import {
  isUnchanged,
  LOGGING_OFF,
  lastLogSeq,
  loadMonitor,
  NEEDS_PEOPLE,
  requestOf,
  updateMonitor,
} from "./monitors.ts";
import { isNews, type Outcome, outcomeOf, refusal, statusAfter } from "./state.ts";
import { alertWrites } from "./webhooks.ts";

/** Just under the cron's minute. */
const WAKE_AGAIN_MS = 50_000;

/** The cron's work. Those that have waited longest go first, and one that is late has a longer period. */
export async function checkDueMonitors(env: Env): Promise<void> {
  const isRunning = rowExists(
    runs,
    eq(runs.workspace_id, monitors.workspace_id),
    eq(runs.id, sql`${monitors.running} ->> 'run_id'`),
    eq(runs.status, "RUNNING"),
  );
  const due = await database(env)
    .select({ workspace_id: monitors.workspace_id, seq: monitors.seq })
    .from(monitors)
    .where(and(lte(monitors.wake_at, now()), not(isRunning)))
    .orderBy(monitors.wake_at)
    .limit(MONITORS_PER_MINUTE);
  for (const { workspace_id, seq } of due) {
    if (isShareSpent(env)) return;
    await wake({ ...tenantOf(env, workspace_id), actor: SERVER_ACTOR }, seq).catch((error: unknown) =>
      logFault("monitor_check_failed", error, { workspace: workspace_id, monitor: seq }),
    );
  }
}

async function wake(context: ActorContext, seq: number): Promise<void> {
  // The try is counted first, so that one which crashes the Worker counts too. A step that is written resets the count.
  const [woken] = await context.db
    .update(monitors)
    .set({ wake_at: fromNow(WAKE_AGAIN_MS), failed_wakes: sql`${monitors.failed_wakes} + 1` })
    .where(and(eq(monitors.seq, seq), lte(monitors.wake_at, now())))
    .returning();
  if (!woken) return;
  const row = await withResult(context, woken);
  if (row.running) return;
  if (row.due_at <= now()) await endPeriod(context, row, "scheduled");
  else if (row.wake_at !== row.due_at) await updateMonitor(context, row, { wake_at: row.due_at, failed_wakes: 0 });
}

/** Ends the open period now, unless the last one's run is still in progress. */
export async function checkNow(context: ActorContext, monitor: MonitorRow): Promise<MonitorRow> {
  const row = await withResult(context, monitor);
  if (row.running) return row;
  await endPeriod(context, row, "requested");
  return loadMonitor(context, row.id);
}

/**
 * The time of the oldest call that the open period takes. A late log counts, but imported history says nothing of
 * today, and would outnumber today's failures. A day allows for an exporter's backlog and a time that names no zone.
 */
function oldestCall({ open_period, every }: MonitorRow): string {
  const lateness = Math.max(DAY_MS, SILENT_PERIODS * millisecondsOf(every));
  return new Date(Date.parse(open_period.since) - lateness).toISOString();
}

async function endPeriod(context: ActorContext, row: MonitorRow, trigger: "scheduled" | "requested"): Promise<void> {
  const { open_period: open, project_id, request } = row;
  const [at, every] = [now(), millisecondsOf(row.every)];
  const elapsed = trigger === "scheduled" ? 1 + Math.floor((Date.parse(at) - Date.parse(row.due_at)) / every) : 0;
  const due_at = new Date(Date.parse(row.due_at) + elapsed * every).toISOString();
  const through = Math.max(open.seen_seq, await lastLogSeq(context));
  const countAfter = (after: number, most: number) =>
    countConversations(
      context,
      project_id,
      request.sample_filters,
      { after, through, madeSince: oldestCall(row) },
      most,
    );

  const found = await countAfter(open.after_seq, MIN_PERIOD_LOGS);
  if (found >= MIN_PERIOD_LOGS) {
    const next = { number: open.number + 1, since: at, after_seq: through, seen_seq: through };
    const open_period = { ...next, silent: 0, waiting_logs: null };
    // A whole period follows a requested check, or the next would be too short to decide anything.
    return startRun(context, row, { open_period, due_at: trigger === "scheduled" ? due_at : fromNow(every) });
  }

  const traffic = trigger === "scheduled" && {
    seen_seq: through,
    silent: (await countAfter(open.seen_seq, 1)) > 0 ? 0 : open.silent + elapsed,
  };
  const open_period = { ...open, ...traffic, waiting_logs: found };
  const changes = { open_period, due_at, wake_at: due_at, failed_wakes: 0 };
  const silence = `No log of a recent call arrived in ${SILENT_PERIODS} periods in a row. Check the application, and the run's sample_filters.`;
  const isLogging = (await loadWorkspace(context)).request_logging;
  const fault = isLogging ? open_period.silent >= SILENT_PERIODS && silence : LOGGING_OFF;
  if (fault && fault !== row.status.reason) await record(context, row, refusal(fault), changes);
  else await updateMonitor(context, row, changes);
}

/** The run and the next period are written in one batch, so each log is in exactly one period. */
async function startRun(context: ActorContext, row: MonitorRow, next: Pick<MonitorRow, "open_period" | "due_at">) {
  const { number: period, since, after_seq: after } = row.open_period;
  const { since: until, after_seq: through } = next.open_period;
  const { db, env, workspaceId } = context;
  const entry = { id: newId("mpr"), workspace_id: workspaceId, created_at: until, monitor_seq: row.seq, period, since };
  const history = (more: Omit<typeof monitorPeriods.$inferInsert, keyof typeof entry>) => [
    db.insert(monitorPeriods).values({ ...entry, ...more }),
    db
      .delete(monitorPeriods)
      .where(and(eq(monitorPeriods.monitor_seq, row.seq), lte(monitorPeriods.period, period - MONITOR_HISTORY))),
  ];
  try {
    if (row.failed_wakes > MAX_FAILED_WAKES) throw new Error("The earlier tries did not end.");
    const request = await requestOf(context, row);
    // These make each period a plan of its own. Its samples are new, so it is no retry of a period that did not pass.
    const filters = { monitor_id: row.id, arrived_since: since, arrived_until: until };
    const arrivals = { after, through, madeSince: oldestCall(row), filters };
    const launch = await planEval(context, { name: row.name, ...request }, arrivals);
    requireDecidable(launch.draft);
    const { id: run_id, sample_count } = launch.draft;
    const running = { run_id, request_digest: requestDigest(row) };
    const commitWrites = () => [
      updateMonitor(context, row, { ...next, running, wake_at: until, failed_wakes: 0 }),
      ...history({ run_id, sample_count, decision: "pending", reason: "Its run is in progress.", checks: [] }),
    ];
    // With this key, the loser of a race finds the winner's run and stops trying.
    const key = seal(env, "monitor period", `${row.seq} ${period}`);
    await launchRun({ ...context, commitGuard: isUnchanged(row), commitWrites }, launch, { key, requestDigest: key });
  } catch (error) {
    const outcome = refusalOf(error, context.actor === SERVER_ACTOR && row.failed_wakes >= MAX_FAILED_WAKES);
    const { decision, reason, checks } = outcome;
    const writes = history({ sample_count: 0, decision, reason, checks, state: "broken" });
    await record(context, row, outcome, { ...next, wake_at: next.due_at, failed_wakes: 0 }, () => writes);
  }
}

/** Spares the cost of a run whose gate could never pass. */
function requireDecidable(spec: RunSpec): void {
  if (spec.gate?.spot_check !== undefined) throw invalid(NEEDS_PEOPLE);
  const fault = checksOf(spec).map(calibrationFault).find(Boolean);
  if (fault) throw new ApiError("judge_not_trusted", fault);
}

const PASSING_FAULTS = ["conflict", "rate_limited", "storage_unavailable", "internal_error"];

/** Why a run did not start. A fault that may pass is thrown again, which leaves the period open for the next try. */
function refusalOf(error: unknown, isLastTry: boolean): Outcome {
  const { code, message } =
    error instanceof ApiError
      ? error
      : error instanceof InputError
        ? invalid(error.message)
        : { code: "internal_error", message: "The server failed. Look for monitor_check_failed in its log." };
  if (PASSING_FAULTS.includes(code) && !isLastTry) throw error;
  return refusal(`Its run could not start (${code}): ${message}`, `Its run could not start (${code}).`);
}

const requestDigest = ({ request, systems_ref }: MonitorRow) => digestOf([request, systems_ref]);

/** The monitor, with the result of its run recorded if that has ended. */
export async function withResult(tenant: Tenant, row: MonitorRow): Promise<MonitorRow> {
  const outcome = await resultOf(tenant, row);
  if (!outcome) return row;
  const { decision, reason, checks } = outcome;
  const thisPeriod = and(
    eq(monitorPeriods.monitor_seq, row.seq),
    eq(monitorPeriods.period, row.open_period.number - 1),
  );
  await record(tenant, row, outcome, { running: null, wake_at: row.due_at, failed_wakes: 0 }, (state) => [
    tenant.db.update(monitorPeriods).set({ decision, reason, checks, state }).where(thisPeriod),
  ]);
  return loadMonitor(tenant, row.id);
}

async function resultOf(tenant: Tenant, row: MonitorRow): Promise<Outcome | null> {
  if (!row.running) return null;
  const run = await findRow(tenant, runs, row.running.run_id);
  if (!run || run.deleted !== null) return refusal("Its run was deleted before its result was read.");
  if (!isIntact(tenant, run)) return refusal(tamperedRun(run.id).message, "Its run does not match its seal.");
  if (run.status === "RUNNING") return null;
  const outcome = outcomeOf(stateOf(run));
  if (outcome.decision !== "pass" || row.running.request_digest === requestDigest(row)) return outcome;
  const reason = "Its run was changed while this period was measured, so the pass does not count.";
  return { ...outcome, decision: "underpowered", reason, summary: reason };
}

/** Moves the monitor to its next state, with the alert that says so. If another request got there first, nothing changes. */
async function record(
  tenant: Tenant,
  row: MonitorRow,
  outcome: Outcome,
  changes: Partial<MonitorRow>,
  historyOf: (state: MonitorState) => BatchItem<"sqlite">[] = () => [],
): Promise<void> {
  const status = statusAfter(row.status, outcome, now());
  const data = { state: status.state, decision: outcome.decision, run_id: row.running?.run_id ?? null };
  const alert = isNews(row.status.state, status.state) ? alertWrites(tenant, row, status, outcome.summary) : [];
  const { env, db, workspaceId } = tenant;
  await commit(
    { env, db, workspaceId, actor: SERVER_ACTOR },
    {
      event: { type: "monitor.checked", subject: row.id, data },
      guard: isUnchanged(row),
      writes: [updateMonitor(tenant, row, { ...changes, status }), ...historyOf(status.state), ...alert],
    },
  ).catch((error: unknown) => {
    if (!isConflict(error)) throw error;
  });
}
