// Applies projects' `retention_days`. Each minute a few projects take a bounded step of each kind, and what is left
// waits for their next turn.

import { and, asc, eq, isNotNull, lt, not, type SQL, sql } from "drizzle-orm";
import { commit } from "../audit/commit.ts";
import { eraseLogs } from "../content/logs.ts";
import { DAY_MS, MAX_LIST_PAGE_BYTES, MAX_SAMPLES, RETENTION } from "../core/limits.ts";
import { erasureOfRuns } from "../engine/erasure.ts";
import { RUN_BYTES } from "../engine/run-row.ts";
import type { Env } from "../platform/env.ts";
import { isConflict, logFault } from "../platform/errors.ts";
import { now, SERVER_ACTOR } from "../platform/ids.ts";
import { isShareSpent } from "../platform/query-budget.ts";
import { firstPage, inList } from "../platform/rows.ts";
import { logs } from "../platform/schema/content.ts";
import { runLogs, runs } from "../platform/schema/runs.ts";
import { projects, retentionProgress } from "../platform/schema/tenancy.ts";
import { type ActorContext, database, tenantOf } from "../platform/tenant.ts";
import { isDeletable, markDeleted } from "./deleted-runs.ts";
import { compactEvalUsage, compactProductionUsage } from "./old-usage.ts";

const HOUR_MS = 3_600_000;

/** One project's turn. */
export interface Turn {
  context: ActorContext;
  projectId: string;
  progress: typeof retentionProgress.$inferSelect;
  /** Content from before this time has expired. */
  contentBefore: string;
  /** So have runs' results. */
  resultsBefore: string;
}

const STEPS = [expireRuns, expireRunContent, expireLogs, compactProductionUsage, compactEvalUsage];

export async function applyRetention(env: Env): Promise<void> {
  const db = database(env);
  const due = await db
    .select({
      ...{ seq: projects.seq, id: projects.id, workspace_id: projects.workspace_id },
      ...{ days: sql<number>`${projects.retention_days}`, progress: retentionProgress },
    })
    .from(projects)
    .leftJoin(retentionProgress, eq(retentionProgress.project_seq, projects.seq))
    .where(isNotNull(projects.retention_days))
    .orderBy(asc(retentionProgress.turn_at))
    .limit(RETENTION.projectsPerMinute);
  if (due.length === 0) return;
  // By whole hours, so that a run which copied many logs is not rewritten every minute.
  const hour = Date.now() - (Date.now() % HOUR_MS);
  const daysAgo = (days: number) => new Date(hour - days * DAY_MS).toISOString();
  const turns = due.map(
    ({ seq, id, workspace_id, days, progress }): Turn => ({
      context: { ...tenantOf(env, workspace_id), actor: SERVER_ACTOR },
      projectId: id,
      progress: { project_seq: seq, production_usage_at: "", eval_usage_at: "", ...progress, turn_at: now() },
      contentBefore: daysAgo(days),
      resultsBefore: daysAgo(days + RETENTION.furtherDaysOfResults),
    }),
  );
  for (const turn of turns) {
    if (isShareSpent(env)) return;
    // Noted first, so that a project whose turn crashes does not hold up the others.
    await db
      .insert(retentionProgress)
      .values(turn.progress)
      .onConflictDoUpdate({ target: retentionProgress.project_seq, set: { turn_at: turn.progress.turn_at } });
    for (const step of STEPS) {
      await step(turn).catch((error: unknown) => {
        // A run that has just started may be using the content.
        if (!isConflict(error)) logFault("retention_failed", error, { workspace: turn.context.workspaceId });
      });
    }
  }
}

async function expireLogs({ context, projectId, contentBefore: before }: Turn): Promise<void> {
  const isInUse = sql`exists (select 1 from ${runLogs} cross join ${runs} where ${runLogs.log_seq} = ${logs.seq}
    and ${runs.workspace_id} = ${context.workspaceId} and ${runs.id} = ${runLogs.run_id} and ${runs.status} = 'RUNNING')`;
  const ofProject = and(eq(logs.workspace_id, context.workspaceId), eq(logs.project_id, projectId));
  const expired = await context.db
    .select({ seq: logs.seq, region: logs.region, content_ref: logs.content_ref })
    .from(logs)
    .where(and(ofProject, lt(logs.created_at, before), not(isInUse)))
    .orderBy(logs.created_at)
    .limit(RETENTION.logsPerStep);
  if (expired.length === 0) return;
  const data = { before, count: expired.length };
  await eraseLogs(context, expired, { type: "logs.expired", subject: projectId, data });
}

/** The oldest runs that meet the condition, as many as one batch may change. */
async function oldRuns({ context, projectId }: Turn, before: string, condition: SQL) {
  const ofProject = and(eq(runs.workspace_id, context.workspaceId), eq(runs.project_id, projectId));
  const found = await context.db
    .select({ seq: runs.seq, id: runs.id, bytes: RUN_BYTES, samples: sql<number>`${runs.frozen} ->> 'sample_count'` })
    .from(runs)
    .where(and(ofProject, lt(runs.created_at, before), condition))
    .orderBy(runs.created_at)
    .limit(RETENTION.runsPerStep);
  // Each sample may have a row in `run_logs`.
  const bySamples = firstPage(
    found.map(({ seq, samples }) => ({ seq, bytes: samples })),
    MAX_SAMPLES,
  );
  return found.slice(0, Math.min(bySamples.length, firstPage(found, MAX_LIST_PAGE_BYTES).length));
}

async function expireRunContent(turn: Turn): Promise<void> {
  const { context, projectId, contentBefore: before } = turn;
  const expired = await oldRuns(turn, before, sql`${runs.content} != 'erased' and ${runs.status} != 'RUNNING'`);
  if (expired.length === 0) return;
  const run_ids = expired.map(({ id }) => id);
  const { guard, writes } = erasureOfRuns(context, run_ids);
  await commit(context, {
    event: { type: "runs.content_expired", subject: projectId, data: { before, run_ids } },
    guard,
    writes: [...writes, context.db.delete(runLogs).where(inList(runLogs.run_id, run_ids))],
  });
}

async function expireRuns(turn: Turn): Promise<void> {
  const { context, projectId, resultsBefore: before } = turn;
  // A suite's last run of a version decides whether that version may be published, however old it is.
  const isSuperseded = sql`exists (select 1 from ${runs} later
    where later.workspace_id = ${runs.workspace_id} and later.suite_id = ${runs.suite_id} and later.seq > ${runs.seq}
    and later.series = ${runs.series} and later.frozen ->> 'routing_policy_id' is ${runs.frozen} ->> 'routing_policy_id')`;
  const condition = sql`${isDeletable(context)} and (${runs.suite_id} is null or ${isSuperseded})`;
  const expired = await oldRuns(turn, before, condition);
  if (expired.length === 0) return;
  const rows = await context.db
    .select()
    .from(runs)
    .where(
      inList(
        runs.seq,
        expired.map(({ seq }) => seq),
      ),
    );
  const data = { before, run_ids: rows.map(({ id }) => id) };
  await markDeleted(context, rows, { type: "runs.expired", subject: projectId, data });
}
