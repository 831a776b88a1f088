// Old usage is added up by UTC day and model, and then counts at the start of its day. No total is lost.

import { and, eq, gt, inArray, isNotNull, isNull, lt, lte, max, min, ne, type SQL, sql } from "drizzle-orm";
import { DAY_MS, RETENTION } from "../core/limits.ts";
import { AT_START_OF_DAY, addedSums, NO_RUN, PERIODS_MS } from "../gateway/usage-store.ts";
import { usage, usageTotals } from "../platform/schema/models.ts";
import { retentionProgress } from "../platform/schema/tenancy.ts";
import type { Turn } from "./expire.ts";

type Cursor = "production_usage_at" | "eval_usage_at";

/** A day has up to 1,465 totals for each model. */
const DAYS_PER_STEP = 7;

const startOfDay = (time: string) => `${time.slice(0, 10)}T00:00:00.000Z`;

/**
 * The project's rows in the next stretch of time, and the write that moves past them. Null if none is left. The indexes
 * hold all of a workspace's projects, so without the cursor each step would walk the others' rows again.
 */
async function nextRows({ context, projectId, progress }: Turn, cursor: Cursor, kind: SQL, before: string) {
  const { db, workspaceId } = context;
  const unseen = and(eq(usage.workspace_id, workspaceId), kind, gt(usage.at, progress[cursor]));
  const stretch = db
    .select({ at: usage.at })
    .from(usage)
    .where(and(unseen, lt(usage.at, before)))
    .orderBy(usage.at)
    .limit(RETENTION.usageRowsPerStep)
    .as("stretch");
  const [found] = await db.select({ end: max(stretch.at) }).from(stretch);
  if (!found?.end) return null;
  return {
    rows: and(unseen, lte(usage.at, found.end), eq(usage.project_id, projectId)),
    advance: db
      .update(retentionProgress)
      .set({ [cursor]: found.end })
      .where(eq(retentionProgress.project_seq, progress.project_seq)),
  };
}

/** Single calls go first. They are in the totals already. */
export async function compactProductionUsage(turn: Turn): Promise<void> {
  const { db, workspaceId } = turn.context;
  const before = startOfDay(turn.contentBefore);
  const next = await nextRows(turn, "production_usage_at", isNull(usage.eval_run_id), before);
  if (next) return void (await db.batch([db.delete(usage).where(next.rows), next.advance]));

  const { workspace_id, period_ms, starts_at, project_id, model } = usageTotals;
  const totalsOf = (periods: number[], end: number) =>
    and(eq(workspace_id, workspaceId), inArray(period_ms, periods), lt(starts_at, end), eq(project_id, turn.projectId));
  const [oldest] = await db
    .select({ day: min(starts_at) })
    .from(usageTotals)
    .where(totalsOf([DAY_MS], Date.parse(before)));
  if (!oldest?.day) return;
  const end = Math.min(oldest.day + DAYS_PER_STEP * DAY_MS, Date.parse(before));
  await db.batch([
    db
      .insert(usageTotals)
      .select(
        sql`select workspace_id, ${AT_START_OF_DAY}, starts_at, project_id, model, calls, input_tokens, output_tokens,
          unpriced_calls, priced_cost_usd from ${usageTotals} where ${totalsOf([DAY_MS], end)}`,
      )
      .onConflictDoUpdate({ target: [workspace_id, period_ms, starts_at, project_id, model], set: addedSums() }),
    db.delete(usageTotals).where(totalsOf(PERIODS_MS, end)),
  ]);
}

/** Priced and unpriced calls stay apart. */
export async function compactEvalUsage(turn: Turn): Promise<void> {
  const { db } = turn.context;
  const next = await nextRows(turn, "eval_usage_at", isNotNull(usage.eval_run_id), startOfDay(turn.resultsBefore));
  if (!next) return;
  const ofRuns = and(next.rows, ne(usage.eval_run_id, NO_RUN));
  const days = sql`select json_array(workspace_id, project_id, substr(at, 1, 10), model, cost_usd is null),
      workspace_id, project_id, substr(at, 1, 10) || 'T00:00:00.000Z', ${NO_RUN}, model,
      sum(calls), sum(input_tokens), sum(output_tokens), sum(cost_usd)
    from ${usage} where ${ofRuns} group by 1`;
  await db.batch([
    db
      .insert(usage)
      .select(days)
      .onConflictDoUpdate({ target: usage.id, set: addedSums(["calls", "input_tokens", "output_tokens", "cost_usd"]) }),
    db.delete(usage).where(ofRuns),
    next.advance,
  ]);
}
