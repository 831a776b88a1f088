import { and, count, desc, eq, lt, type SQL, sql } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import type { Caller } from "../access/caller.ts";
import { commit } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import type { Verdict } from "../core/run/criterion.ts";
import type { NewLabel } from "../core/schemas/criteria.ts";
import { ContentStore } from "../platform/content-store.ts";
import { ApiError, notFound } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import { loadLog } from "../platform/log-store.ts";
import { type RecordRef, readRecords, storeRecords } from "../platform/record-files.ts";
import { inList, matching, type PageQuery, page, requireSameProject, rowExists } from "../platform/rows.ts";
import { logs } from "../platform/schema/content.ts";
import { type CriterionRow, labels } from "../platform/schema/runs.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";

export const isCurrentOf = (criterion: CriterionRow) =>
  and(eq(labels.criterion_seq, criterion.seq), eq(labels.current, true));
const isOfItsLog = eq(logs.seq, labels.log_seq);

/** The labelled logs of the population, as a calibration uses them. One passes only if most of its labellers say so. */
export function labelledLogsOf({ db }: Tenant, criterion: CriterionRow) {
  const verdict = sql<Verdict>`iif(2 * total(${labels.verdict} = 'pass') > count(*), 'pass', 'fail')`.as("majority");
  // A cross join makes SQLite start from the labels.
  return db
    .select({ seq: labels.log_seq, verdict })
    .from(labels)
    .crossJoin(logs)
    .where(and(isCurrentOf(criterion), isOfItsLog, matching(logs.tag, criterion.population ?? undefined)))
    .groupBy(labels.log_seq);
}

export async function labelCounts(tenant: Tenant, criterion: CriterionRow) {
  const counts = { pass: 0, fail: 0 };
  const items = labelledLogsOf(tenant, criterion).as("items");
  const found = await tenant.db.select({ verdict: items.verdict, total: count() }).from(items).groupBy(sql`majority`);
  for (const { verdict, total } of found) counts[verdict] = total;
  return counts;
}

/** All or nothing. Each replaces only the same actor's. Counts the logs labelled, and those outside the population. */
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
          .where(and(inList(labels.log_seq, seqs), isCurrentOf(criterion), eq(labels.actor, actor))),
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

/** Withdraws the label of `actor`, or else the caller's own. An admin who has none withdraws all of the log's. */
export async function withdrawLabel(
  caller: Caller,
  criterion: CriterionRow,
  requestId: string,
  actor?: string,
): Promise<void> {
  const log = await loadLog(caller, requestId);
  const ofLog = and(eq(labels.log_seq, log.seq), isCurrentOf(criterion));
  const found = await caller.db.select({ actor: labels.actor }).from(labels).where(ofLog);
  const whose = actor ?? found.find((label) => label.actor === caller.actor)?.actor;
  const isOthers = whose !== caller.actor && found.some((label) => (whose ?? label.actor) === label.actor);
  if (isOthers && !caller.permissions.has("admin")) {
    throw new ApiError(
      "forbidden",
      `Someone else gave the label on ${requestId}. Only they or an admin may withdraw it.`,
    );
  }
  const chosen = and(ofLog, matching(labels.actor, caller.permissions.has("admin") ? whose : (whose ?? caller.actor)));
  await commit(caller, {
    event: { type: "label.withdrawn", subject: criterion.id, data: { request_id: requestId, labeller: whose ?? null } },
    guard: rowExists(labels, chosen),
    writes: [caller.db.update(labels).set({ current: false }).where(chosen)],
    conflict: () => notFound("label on the log", requestId),
  });
}

/** For a label: whether another labeller gave its log the other verdict. */
export const isDisputed = sql`exists (select 1 from ${labels} rival
  where rival.log_seq = ${labels.log_seq} and rival.criterion_seq = ${labels.criterion_seq} and rival.current = 1
  and rival.verdict <> ${labels.verdict})`;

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
