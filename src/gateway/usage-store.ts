// Production calls are kept one a row, and also totalled by the day, hour and minute. A range reads the longest
// periods that fit inside it, and single calls only for the parts of a minute at its two ends.

import { and, desc, eq, gte, isNotNull, isNull, lt, max, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn } from "drizzle-orm/sqlite-core";
import { DAY_MS } from "../core/limits.ts";
import { insertRows, matching } from "../platform/rows.ts";
import { type UsageRow, usage, usageTotals } from "../platform/schema/models.ts";
import type { Tenant } from "../platform/tenant.ts";

/** Longest first, and each a multiple of the next. */
export const PERIODS_MS = [DAY_MS, 3_600_000, 60_000];
/** The `period_ms` of a day whose finer totals retention has removed. All of its calls count at its start. */
export const AT_START_OF_DAY = 0;
/** The `eval_run_id` of a day's old runs, once retention has added them up. */
export const NO_RUN = "";
const SUMMED = ["calls", "input_tokens", "output_tokens", "unpriced_calls", "priced_cost_usd"] as const;
/** Later times have another ISO form, which does not sort with today's. */
const END_OF_TIME = Date.UTC(9999, 0);

export type Sums = Record<(typeof SUMMED)[number], number>;

export interface UsageFilter {
  since?: number | undefined;
  until?: number | undefined;
  project_id?: string | undefined;
}

/** From `from` up to `to`, in whole periods or, without `period`, call by call. */
interface Stretch {
  from: number;
  to: number;
  period?: number;
}

/** What an upsert sets to add a row to the one that is there. */
export function addedSums(columns: readonly string[] = SUMMED) {
  return Object.fromEntries(columns.map((name) => [name, sql.raw(`${name} + excluded.${name}`)]));
}

/** For one batch. Saving a call twice changes nothing. */
export function usageWrites(db: Tenant["db"], rows: UsageRow[]) {
  const calls = rows.map(({ id, workspace_id, at, project_id, model, input_tokens, output_tokens, cost_usd }) => {
    return [id, workspace_id, Date.parse(at), project_id, model, input_tokens, output_tokens, cost_usd];
  });
  const newTotals = sql`
    with calls (id, workspace_id, at, project_id, model, input_tokens, output_tokens, cost_usd) as (
      select value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6, value ->> 7
      from json_each(${JSON.stringify(calls)}))
    select workspace_id, period.value, at - at % period.value, project_id, model,
      count(*), total(input_tokens), total(output_tokens), count(*) - count(cost_usd), total(cost_usd)
    from calls, json_each(${JSON.stringify(PERIODS_MS)}) as period
    where not exists (select 1 from ${usage} where ${usage.id} = calls.id)
    group by 1, 2, 3, 4, 5`;
  const { workspace_id, period_ms, starts_at, project_id, model } = usageTotals;
  return [
    db
      .insert(usageTotals)
      .select(newTotals)
      .onConflictDoUpdate({
        target: [workspace_id, period_ms, starts_at, project_id, model],
        set: addedSums(),
      }),
    insertRows({ db }, usage, rows).onConflictDoNothing(),
  ] as const;
}

/** Evals by run and model, newest first, and production in parts that each belong to one model. */
export async function sumUsage(tenant: Tenant, { since = 0, until = END_OF_TIME, project_id }: UsageFilter) {
  const range = { from: since, to: Math.min(until, END_OF_TIME) };
  const [evals, ...production] = await tenant.db.batch([
    sumRows(tenant, range, project_id, isNotNull(usage.eval_run_id)).orderBy(desc(max(usage.at))),
    sumPeriods(tenant, range, AT_START_OF_DAY, project_id),
    ...divide(range, PERIODS_MS).map((stretch) =>
      stretch.period
        ? sumPeriods(tenant, stretch, stretch.period, project_id)
        : sumRows(tenant, stretch, project_id, isNull(usage.eval_run_id)),
    ),
  ]);
  return { evals, production: production.flat() };
}

function divide({ from, to }: Stretch, [period, ...shorter]: number[]): Stretch[] {
  if (from >= to) return [];
  if (!period) return [{ from, to }];
  const whole = { from: Math.ceil(from / period) * period, to: Math.floor(to / period) * period, period };
  if (whole.from >= whole.to) return divide({ from, to }, shorter);
  return [...divide({ from, to: whole.from }, shorter), whole, ...divide({ from: whole.to, to }, shorter)];
}

const total = (column: SQLiteColumn) => sql<number>`total(${column})`;

function sumRows({ db, workspaceId }: Tenant, { from, to }: Stretch, projectId: string | undefined, kind: SQL) {
  return db
    .select({
      eval_run_id: usage.eval_run_id,
      model: usage.model,
      calls: total(usage.calls),
      input_tokens: total(usage.input_tokens),
      output_tokens: total(usage.output_tokens),
      unpriced_calls: sql<number>`total(${usage.calls}) filter (where ${usage.cost_usd} is null)`,
      priced_cost_usd: total(usage.cost_usd),
    })
    .from(usage)
    .where(
      and(
        eq(usage.workspace_id, workspaceId),
        kind,
        gte(usage.at, new Date(from).toISOString()),
        lt(usage.at, new Date(to).toISOString()),
        matching(usage.project_id, projectId),
      ),
    )
    .groupBy(usage.eval_run_id, usage.model);
}

function sumPeriods({ db, workspaceId }: Tenant, { from, to }: Stretch, period: number, projectId?: string) {
  const sums = Object.fromEntries(SUMMED.map((name) => [name, total(usageTotals[name])]));
  return db
    .select({ model: usageTotals.model, ...(sums as Record<keyof Sums, SQL<number>>) })
    .from(usageTotals)
    .where(
      and(
        eq(usageTotals.workspace_id, workspaceId),
        eq(usageTotals.period_ms, period),
        gte(usageTotals.starts_at, from),
        lt(usageTotals.starts_at, to),
        matching(usageTotals.project_id, projectId),
      ),
    )
    .groupBy(usageTotals.model);
}
