import { and, desc, eq, gte, lt, lte, or, sql } from "drizzle-orm";
import { type AuditEvent, commit } from "../audit/commit.ts";
import { instantOf } from "../core/schemas/fields.ts";
import { erasureOfLogs } from "../engine/erasure.ts";
import { ContentStore } from "../platform/content-store.ts";
import type { Env } from "../platform/env.ts";
import { invalid, logFault, notFound } from "../platform/errors.ts";
import { type LogContent, logsThatFit, readLogs } from "../platform/log-store.ts";
import { isShareSpent } from "../platform/query-budget.ts";
import { eraseRecords } from "../platform/record-files.ts";
import { findRow, inList, matching, type Page } from "../platform/rows.ts";
import type { LogRow } from "../platform/schema/content.ts";
import { logs, pendingErasures } from "../platform/schema/content.ts";
import { labels } from "../platform/schema/runs.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { database, tenantOf } from "../platform/tenant.ts";
import type { Log, LogQuery } from "./schema.ts";

/**
 * A page of logs, the last to arrive first. A period is listed by the calls' own times instead, so that its index gives
 * the order and a page reads no more than it shows. The cursor holds a log's place in both orders.
 */
export async function listLogs(tenant: Tenant, query: LogQuery): Promise<Page<Log>> {
  const { since, until, limit, cursor } = query;
  const isPeriod = since !== undefined || until !== undefined;
  const filters = (["project_id", "tag", "model", "conversation_id"] as const).map((name) =>
    matching(logs[name], query[name]),
  );
  const [seq, ms] = cursor ? cursor.split("_").map(Number) : [];
  if (seq !== undefined && isPeriod !== (ms !== undefined)) {
    throw invalid("This cursor is from another list. Send the same since and until with every page.", "cursor");
  }
  if (since) filters.push(gte(logs.created_at, instantOf(since)));
  if (ms !== undefined) {
    const time = new Date(ms).toISOString();
    filters.push(lte(logs.created_at, time), or(lt(logs.created_at, time), lt(logs.seq, seq as number)));
  } else if (seq !== undefined) filters.push(lt(logs.seq, seq));
  else if (until) filters.push(lt(logs.created_at, instantOf(until)));

  const rows = await tenant.db
    .select()
    .from(logs)
    .where(and(eq(logs.workspace_id, tenant.workspaceId), ...filters))
    .orderBy(...(isPeriod ? [desc(logs.created_at)] : []), desc(logs.seq))
    .limit(limit + 1);
  const data = await presentLogs(tenant, rows.slice(0, limit));
  const last = rows.length > data.length ? rows[data.length - 1] : undefined;
  const next = last && (isPeriod ? `${last.seq}_${Date.parse(last.created_at)}` : String(last.seq));
  return { object: "list", data, next_cursor: next ?? null };
}

/** The first of the rows as the API's objects: as many as fit in one reply, and at least one. */
export async function presentLogs(tenant: Tenant, rows: LogRow[]): Promise<Log[]> {
  const shown = logsThatFit(rows);
  const contents = new Map<LogRow, LogContent | null>();
  for (const [region, inRegion] of Map.groupBy(shown, (row) => row.region)) {
    for await (const { row, content } of readLogs(tenant, region, inRegion)) contents.set(row, content);
  }
  return shown.map((row) => {
    const { id, created_at, project_id, tag, model, conversation_id, input_tokens, output_tokens } = row;
    const {
      messages = null,
      tools = null,
      params = null,
      metadata = null,
      response = null,
      finish_reason = null,
    } = contents.get(row) ?? {};
    const usage = { input_tokens, output_tokens };
    const received_at = row.received_at ?? created_at;
    const about = { request_id: id, created_at, received_at, project_id, tag, model, conversation_id, usage };
    return { id, object: "assay.log", ...about, messages, tools, params, metadata, response, finish_reason };
  });
}

const ERASURES_PER_SWEEP = 50;

/**
 * The row goes first, so nothing can choose a log whose text is gone. If the rest is cut short, a repeated request or
 * the sweep finishes it.
 */
export async function eraseLog(context: ActorContext, id: string): Promise<void> {
  const log = await findRow(context, logs, id);
  if (log)
    await withdraw(context, [log], id, { type: "log.erased", subject: id, data: { project_id: log.project_id } });
  const ofLog = and(eq(pendingErasures.workspace_id, context.workspaceId), eq(pendingErasures.log_id, id));
  const pending = await context.db.select().from(pendingErasures).where(ofLog);
  if (!log && pending.length === 0) throw notFound("log", id);
  for (const erasure of pending) {
    await erasureOfLogs(context, [erasure.log_seq]).sweep();
    await eraseText(context, erasure);
  }
}

type Erased = Pick<LogRow, "seq" | "region" | "content_ref">;
type PendingErasure = typeof pendingErasures.$inferSelect;

/** Erases logs of one project, under one audit event. The cron deletes the runs' copies. */
export async function eraseLogs(context: ActorContext, rows: Erased[], event: AuditEvent): Promise<void> {
  await eraseText(context, await withdraw(context, rows, "", event));
}

async function withdraw(context: ActorContext, rows: Erased[], log_id: string, event: AuditEvent) {
  const { db, workspaceId: workspace_id } = context;
  const [{ seq: log_seq, region }] = rows as [Erased];
  // By `seq`, because an id may meanwhile have been erased and imported again.
  const seqs = rows.map(({ seq }) => seq);
  const theseRows = inList(logs.seq, seqs);
  const inRuns = erasureOfLogs(context, seqs);
  await inRuns.check();
  const inLabels = await erasureOfLabels(context, seqs);
  const refs = [...rows.map(({ content_ref }) => content_ref), ...inLabels.refs];
  const pending: PendingErasure = { log_seq, log_id, workspace_id, region, refs };
  await commit(context, {
    event,
    guard: and(sql`${db.$count(logs, theseRows)} = ${rows.length}`, inRuns.guard, inLabels.guard),
    writes: [
      db.delete(logs).where(theseRows),
      db.insert(pendingErasures).values(pending),
      ...inRuns.writes,
      ...inLabels.writes,
    ],
  });
  return pending;
}

/** What logs' erasure must commit to remove their labels, and the critiques that it must then erase. */
async function erasureOfLabels(tenant: Tenant, logSeqs: number[]) {
  const ofLogs = inList(labels.log_seq, logSeqs);
  const found = await tenant.db.select({ ref: labels.critique_ref }).from(labels).where(ofLogs);
  return {
    refs: found.flatMap(({ ref }) => ref ?? []),
    guard: sql`(select count(*) from ${labels} where ${ofLogs}) = ${found.length}`,
    writes: [tenant.db.delete(labels).where(ofLogs)],
  };
}

/** Safe to repeat. */
async function eraseText(tenant: Tenant, { log_seq, region, refs }: PendingErasure): Promise<void> {
  await eraseRecords(new ContentStore(tenant, region), refs);
  await tenant.db.delete(pendingErasures).where(eq(pendingErasures.log_seq, log_seq));
}

/** Finishes the erasures that were cut short, in every workspace. `recoverRuns` deletes the runs' copies. */
export async function sweepErasedLogs(env: Env): Promise<void> {
  for (const erasure of await database(env).select().from(pendingErasures).limit(ERASURES_PER_SWEEP)) {
    if (isShareSpent(env)) return;
    await eraseText(tenantOf(env, erasure.workspace_id), erasure).catch((error: unknown) =>
      logFault("log_sweep_failed", error, { workspace: erasure.workspace_id }),
    );
  }
}
