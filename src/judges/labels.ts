import { randomInt } from "node:crypto";
import { and, count, desc, eq, lt, max, min, type SQL, sql } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import { commit } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import type { NewLabel } from "../core/schemas/criteria.ts";
import { ContentStore } from "../platform/content-store.ts";
import { ApiError, notFound } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import { loadLog } from "../platform/log-store.ts";
import { type RecordRef, readRecords, storeRecords } from "../platform/record-files.ts";
import { inList, matching, type PageQuery, page, requireSameProject, rowExists } from "../platform/rows.ts";
import { type LogRow, logs } from "../platform/schema/content.ts";
import { type CriterionRow, labels } from "../platform/schema/runs.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";

export const isCurrentOf = (criterion: CriterionRow) =>
  and(eq(labels.criterion_seq, criterion.seq), eq(labels.current, true));
const isOfItsLog = eq(logs.seq, labels.log_seq);

/** For `labels` crossed with `logs`, which makes SQLite start from the labels: those that a calibration would use. */
export function currentLabels(criterion: CriterionRow): SQL | undefined {
  return and(isCurrentOf(criterion), isOfItsLog, matching(logs.tag, criterion.population ?? undefined));
}

export async function labelCounts({ db }: Tenant, criterion: CriterionRow) {
  const counts = { pass: 0, fail: 0 };
  const found = await db
    .select({ verdict: labels.verdict, total: count() })
    .from(labels)
    .crossJoin(logs)
    .where(currentLabels(criterion))
    .groupBy(labels.verdict);
  for (const { verdict, total } of found) counts[verdict] = total;
  return counts;
}

/** All or nothing. Gives the number of logs labelled, and how many of them lie outside the population. */
export async function addLabels(context: ActorContext, criterion: CriterionRow, given: NewLabel[]) {
  const { db, workspaceId, actor } = context;
  const newest = [...new Map(given.map((label) => [label.request_id, label])).values()];
  const found = await db
    .select({ id: logs.id, seq: logs.seq, project_id: logs.project_id, tag: logs.tag })
    .from(logs)
    .where(
      and(
        eq(logs.workspace_id, workspaceId),
        inList(
          logs.id,
          newest.map(({ request_id }) => request_id),
        ),
      ),
    );
  const logsById = new Map(found.map((log) => [log.id, log]));
  for (const [position, { request_id }] of given.entries()) {
    const param = `labels[${position}].request_id`;
    const log = logsById.get(request_id);
    if (!log) throw notFound("log", request_id, param);
    requireSameProject(log, criterion.project_id, param);
  }

  const seqs = found.map(({ seq }) => seq);
  const critiqued = newest.filter(({ critique }) => critique);
  const save = (refs: RecordRef[], ...alsoWrites: BatchItem<"sqlite">[]) => {
    const refOf = new Map(critiqued.map((label, position) => [label, refs[position]]));
    const tuples = newest.map((label) => [logsById.get(label.request_id)?.seq, label.verdict, refOf.get(label)]);
    const values = sql`null, ${criterion.seq}, value ->> 0, value ->> 1, value ->> 2, ${actor}, ${now()}, 1`;
    const digest = digestOf(newest.map(({ request_id, verdict }) => [request_id, verdict]));
    return commit(context, {
      event: { type: "labels.added", subject: criterion.id, data: { count: newest.length, digest } },
      guard: sql`(select count(*) from ${logs} where ${inList(logs.seq, seqs)}) = ${seqs.length}`,
      writes: [
        db
          .update(labels)
          .set({ current: false })
          .where(and(inList(labels.log_seq, seqs), isCurrentOf(criterion))),
        db.insert(labels).select(sql`select ${values} from json_each(${JSON.stringify(tuples)})`),
        ...alsoWrites,
      ],
      conflict: () =>
        new ApiError("conflict", "One of these logs was erased just now. Send the labels again without it."),
    });
  };
  if (critiqued.length === 0) await save([]);
  else {
    const { region } = await loadProject(context, criterion.project_id);
    await storeRecords(
      context,
      { region, folder: "critiques", records: critiqued.map(({ critique }) => critique) },
      save,
    );
  }
  const outside = found.filter(({ tag }) => criterion.population !== null && tag !== criterion.population);
  return { labelled: newest.length, outside_population: outside.length };
}

/** Puts a log back among the unlabelled ones. */
export async function withdrawLabel(context: ActorContext, criterion: CriterionRow, requestId: string): Promise<void> {
  const log = await loadLog(context, requestId);
  const label = and(eq(labels.log_seq, log.seq), isCurrentOf(criterion));
  await commit(context, {
    event: { type: "label.withdrawn", subject: criterion.id, data: { request_id: requestId } },
    guard: rowExists(labels, label),
    writes: [context.db.update(labels).set({ current: false }).where(label)],
    conflict: () => notFound("label on the log", requestId),
  });
}

/** Current labels, newest first, with their critiques. */
export async function listLabels(tenant: Tenant, criterion: CriterionRow, { limit, cursor }: PageQuery, only?: SQL) {
  const found = await tenant.db
    .select({ label: labels, request_id: sql<string>`${logs.id}`.as("request_id") })
    .from(labels)
    .crossJoin(logs)
    .where(and(isCurrentOf(criterion), isOfItsLog, cursor === undefined ? undefined : lt(labels.seq, cursor), only))
    .orderBy(desc(labels.seq))
    .limit(limit + 1);
  const shown = found.slice(0, limit);
  const { region } = await loadProject(tenant, criterion.project_id);
  const refs = shown.flatMap(({ label }) => label.critique_ref ?? []);
  const texts = await readRecords<string>(new ContentStore(tenant, region), refs);
  const critiques = new Map(refs.map((ref, position) => [ref as RecordRef | null, texts[position]]));
  const data = shown.map(({ request_id, label: { verdict, critique_ref, actor, created_at } }) => {
    return { request_id, verdict, critique: critiques.get(critique_ref) ?? null, actor, created_at };
  });
  return page(data, found.length > limit ? shown.at(-1)?.label.seq : null);
}

/** What a log's erasure must commit to remove its labels, and the critiques that it must then erase. */
export async function erasureOfLabels(tenant: Tenant, log: LogRow) {
  const ofLog = eq(labels.log_seq, log.seq);
  const found = await tenant.db.select({ ref: labels.critique_ref }).from(labels).where(ofLog);
  return {
    refs: found.flatMap(({ ref }) => ref ?? []),
    guard: sql`(select count(*) from ${labels} where ${ofLog}) = ${found.length}`,
    writes: [tenant.db.delete(labels).where(ofLog)],
  };
}

const PROBES_PER_LOG = 20;
const MIN_PROBES = 500;

/** Unlabelled logs of the population in random order. Choosing them any other way would bias TPR and TNR. */
export async function unlabelledLogs(
  { db, workspaceId }: Tenant,
  criterion: CriterionRow,
  limit: number,
): Promise<LogRow[]> {
  const inPopulation = and(
    eq(logs.workspace_id, workspaceId),
    eq(logs.project_id, criterion.project_id),
    matching(logs.tag, criterion.population ?? undefined),
  );
  const eligible = and(
    inPopulation,
    sql`not ${rowExists(labels, eq(labels.log_seq, logs.seq), isCurrentOf(criterion))}`,
  );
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
