// Several people labelling for one criterion: which logs each is given, and how far they agree.

import { randomInt } from "node:crypto";
import { and, eq, lte, max, min, ne, not, type SQL, sql } from "drizzle-orm";
import { DEAL_MS } from "../core/limits.ts";
import type { Agreement } from "../core/schemas/criteria.ts";
import { fromNow, now } from "../platform/ids.ts";
import { inList, insertRows, matching, rowExists } from "../platform/rows.ts";
import { type LogRow, logs } from "../platform/schema/content.ts";
import { type CriterionRow, criteria, labelDeals, labels } from "../platform/schema/runs.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { isCurrentOf } from "./labels.ts";

/** People who ask at the same moment may draw the same logs. The one who is dealt a log second draws again. */
const MAX_DRAWS = 4;

/**
 * Random logs for the caller to label, which nobody else is then dealt for a while. They are unlabelled or, for a
 * second opinion, labelled only by others.
 */
export async function dealLogs(
  context: ActorContext,
  criterion: CriterionRow,
  { limit, second_opinion }: { limit: number; second_opinion: boolean },
): Promise<LogRow[]> {
  const { db, actor } = context;
  const isLabelled = (by?: SQL) => rowExists(labels, eq(labels.log_seq, logs.seq), isCurrentOf(criterion), by);
  const isWanted = second_opinion ? and(isLabelled(), not(isLabelled(eq(labels.actor, actor)))) : not(isLabelled());
  const thisDeal = and(eq(labelDeals.criterion_seq, criterion.seq), eq(labelDeals.log_seq, logs.seq));
  const isFree = not(rowExists(labelDeals, thisDeal, ne(labelDeals.actor, actor)));
  await db.delete(labelDeals).where(lte(labelDeals.until, now()));
  if (second_opinion) await endLabelledDeals(context, criterion);

  const dealt: LogRow[] = [];
  for (let draws = 0; draws < MAX_DRAWS; draws++) {
    const inHand = dealt.map(({ seq }) => seq);
    const isNew = not(inList(logs.seq, inHand));
    const drawn = await drawLogs(context, criterion, and(isWanted, isFree, isNew), limit - dealt.length);
    const until = fromNow(DEAL_MS);
    const deals = drawn.map(({ seq }) => ({ criterion_seq: criterion.seq, log_seq: seq, actor, until }));
    const won = await insertRows(context, labelDeals, deals)
      .onConflictDoUpdate({
        target: [labelDeals.criterion_seq, labelDeals.log_seq],
        set: { until },
        setWhere: eq(labelDeals.actor, actor),
      })
      .returning({ seq: labelDeals.log_seq });
    const seqs = new Set(won.map(({ seq }) => seq));
    dealt.push(...drawn.filter(({ seq }) => seqs.has(seq)));
    if (won.length === drawn.length) break;
  }
  return dealt;
}

/** A log that its holder has labelled is free for someone else's opinion. */
function endLabelledDeals({ db }: Tenant, criterion: CriterionRow) {
  const byHolder = and(eq(labels.log_seq, labelDeals.log_seq), eq(labels.actor, labelDeals.actor));
  return db
    .delete(labelDeals)
    .where(and(eq(labelDeals.criterion_seq, criterion.seq), rowExists(labels, byHolder, isCurrentOf(criterion))));
}

const PROBES_PER_LOG = 20;
const MIN_PROBES = 500;

/** Logs of the population in random order. Choosing them any other way would bias TPR and TNR. */
async function drawLogs(
  { db, workspaceId }: Tenant,
  criterion: CriterionRow,
  isWanted: SQL | undefined,
  limit: number,
): Promise<LogRow[]> {
  const inPopulation = and(
    eq(logs.workspace_id, workspaceId),
    eq(logs.project_id, criterion.project_id),
    matching(logs.tag, criterion.population ?? undefined),
  );
  const eligible = and(inPopulation, isWanted);
  const draw = (among?: number[]) => {
    const chosen = db
      .select({ seq: logs.seq })
      .from(logs)
      .where(and(among && inList(logs.seq, among), eligible))
      .orderBy(sql`random()`)
      .limit(limit);
    return db.select().from(logs).where(sql`${logs.seq} in ${chosen}`).orderBy(sql`random()`);
  };

  const [[first], [last]] = await db.batch([
    db
      .select({ seq: min(logs.seq) })
      .from(logs)
      .where(inPopulation),
    db
      .select({ seq: max(logs.seq) })
      .from(logs)
      .where(inPopulation),
  ]);
  if (!first?.seq || !last?.seq) return [];
  // Probing random positions is as uniform as shuffling the population, which only a sparse one then needs.
  const [from, to] = [first.seq, last.seq + 1];
  const probed = await draw(
    Array.from({ length: Math.max(MIN_PROBES, PROBES_PER_LOG * limit) }, () => randomInt(from, to)),
  );
  return probed.length === limit ? probed : draw();
}

const MAX_DISPUTED_SHOWN = 20;

/** The shared logs that have `passes` pass labels out of `total`. */
interface Split {
  criterion: number;
  passes: number;
  total: number;
  items: number;
  /** JSON: `[seq, request id]` of the newest few. */
  newest: string;
}

/** Of each criterion, in two queries however many there are. */
export async function agreementsOf({ db }: Tenant, rows: CriterionRow[]): Promise<Agreement[]> {
  const seqs = rows.map(({ seq }) => seq);
  const current = sql`from ${labels} cross join ${logs} cross join ${criteria}
    where ${inList(labels.criterion_seq, seqs)} and ${labels.current} = 1
    and ${logs.seq} = ${labels.log_seq} and ${criteria.seq} = ${labels.criterion_seq}
    and (${criteria.population} is null or ${criteria.population} = ${logs.tag})`;
  const counts = await db.all<{ criterion: number; labellers: number }>(
    sql`select ${labels.criterion_seq} as criterion, count(distinct ${labels.actor}) as labellers ${current} group by 1`,
  );
  const splits = counts.every(({ labellers }) => labellers < 2)
    ? []
    : await db.all<Split>(sql`
        with shared as (
          select ${labels.criterion_seq} as criterion, ${labels.log_seq} as log, ${logs.id} as id,
            sum(${labels.verdict} = 'pass') as passes, count(*) as total
          ${current} group by 1, 2 having total > 1),
        ranked as (select *, row_number() over (partition by criterion, passes, total order by log desc) as place from shared)
        select criterion, passes, total, count(*) as items,
          json_group_array(json_array(log, id)) filter (where place <= ${MAX_DISPUTED_SHOWN}) as newest
        from ranked group by 1, 2, 3`);
  return seqs.map((seq) => ({
    labellers: counts.find(({ criterion }) => criterion === seq)?.labellers ?? 0,
    ...agreementIn(splits.filter(({ criterion }) => criterion === seq)),
  }));
}

function agreementIn(splits: Split[]): Omit<Agreement, "labellers"> {
  const sum = (some: Split[], each: (split: Split) => number = () => 1) =>
    some.reduce((found, split) => found + split.items * each(split), 0);
  const shared = sum(splits);
  const disputed = splits.filter(({ passes, total }) => passes > 0 && passes < total);
  const differing =
    sum(splits, ({ passes, total }) => (2 * passes * (total - passes)) / (total * (total - 1))) / shared;
  const passing = sum(splits, ({ passes, total }) => passes / total) / shared;
  const byChance = 2 * passing * (1 - passing);
  const newest = disputed.flatMap((split): [number, string][] => JSON.parse(split.newest)).sort(([a], [b]) => b - a);
  return {
    shared,
    disputed: sum(disputed),
    disputed_request_ids: newest.slice(0, MAX_DISPUTED_SHOWN).map(([, id]) => id),
    rate: shared > 0 ? 1 - differing : null,
    kappa: byChance > 0 ? 1 - differing / byChance : null,
  };
}
