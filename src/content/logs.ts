import { and, eq } from "drizzle-orm";
import { commit } from "../audit/commit.ts";
import { erasureOfLog } from "../engine/erasure.ts";
import { erasureOfLabels } from "../judges/labels.ts";
import { ContentStore } from "../platform/content-store.ts";
import { type LogContent, loadLog, logsThatFit, readLogs } from "../platform/log-store.ts";
import { eraseRecord } from "../platform/record-files.ts";
import { rowExists } from "../platform/rows.ts";
import type { LogRow } from "../platform/schema/content.ts";
import { logs } from "../platform/schema/content.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import type { Log } from "./schema.ts";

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
    const about = { request_id: id, created_at, project_id, tag, model, conversation_id, usage };
    return { id, object: "assay.log", ...about, messages, tools, params, metadata, response, finish_reason };
  });
}

/** The row goes last: while it exists, a repeat of the request finds whatever a crash left behind. */
export async function eraseLog(context: ActorContext, id: string): Promise<void> {
  const log = await loadLog(context, id);
  const inRuns = erasureOfLog(context, log.seq);
  await inRuns.check();
  const inLabels = await erasureOfLabels(context, log);
  await eraseRecord(new ContentStore(context, log.region), log.content_ref);

  // By `seq`, because the id may meanwhile have been erased and imported again, with text that is still there.
  const thisRow = eq(logs.seq, log.seq);
  await commit(context, {
    event: { type: "log.erased", subject: id, data: { project_id: log.project_id } },
    guard: and(rowExists(logs, thisRow), inRuns.guard, inLabels.guard),
    writes: [context.db.delete(logs).where(thisRow), ...inRuns.writes, ...inLabels.writes],
  });
  await inRuns.sweep();
}
