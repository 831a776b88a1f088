import { type LogContent, logsThatFit, readLogs } from "../../platform/log-store.ts";
import type { LogRow } from "../../platform/schema/logs.ts";
import type { Tenant } from "../../platform/tenant.ts";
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
    const { messages = null, tools = null, response = null, finish_reason = null } = contents.get(row) ?? {};
    const usage = { input_tokens, output_tokens };
    const about = { request_id: id, created_at, project_id, tag, model, conversation_id, usage };
    return { id, object: "assay.log", ...about, messages, tools, response, finish_reason };
  });
}
