import { ApiError } from "../../platform/errors.ts";
import { newId } from "../../platform/ids.ts";
import { MAX_IMPORT_LOGS, MAX_IMPORT_TURN_BYTES, MB } from "../../platform/limits.ts";
import type { NewLog } from "../../platform/log-store.ts";
import type { ImportRow, LogImport } from "./schema.ts";

/** What one imported row becomes. The last of its logs has the row's own `id`. */
export interface RowLogs {
  id: string;
  logs: NewLog[];
}

export function logsOfRows({ rows, tag, each_turn }: LogImport): RowLogs[] {
  if (each_turn) requireFewEnoughTurns(rows);
  return rows.map((row) => {
    const id = row.request_id ?? newId("req");
    const tools = row.tools?.length ? row.tools : undefined;
    const turns = each_turn ? row.messages.flatMap((response, at) => (isTurn(row, at) ? { response, at } : [])) : [];
    const shared = {
      tag: tag ?? null,
      model: row.model ?? null,
      conversation_id: row.conversation_id ?? (turns.length > 0 ? id : null),
    };
    const earlier = turns.map(({ response, at }, index) => ({
      ...shared,
      request_id: `${id}_turn${index + 1}`,
      content: { messages: row.messages.slice(0, at), tools, response, finish_reason: null },
    }));
    const response =
      typeof row.response === "string" ? { role: "assistant" as const, content: row.response } : row.response;
    const content = { messages: row.messages, tools, response, finish_reason: row.finish_reason ?? null };
    return { id, logs: [...earlier, { ...shared, request_id: id, usage: row.usage, content }] };
  });
}

/** A greeting that opens the conversation answers no prompt. */
function isTurn({ messages }: ImportRow, at: number): boolean {
  return at > 0 && messages[at]?.role === "assistant";
}

/** Each turn's log repeats the turns before it. This measures that quadratic size in linear time. */
function requireFewEnoughTurns(rows: ImportRow[]): void {
  const sizeOf = (value: unknown) => Buffer.byteLength(JSON.stringify(value));
  let logs = 0;
  let bytes = 0;
  for (const [index, row] of rows.entries()) {
    let bytesSoFar = sizeOf(row.tools ?? []);
    for (const [at, message] of [...row.messages, row.response].entries()) {
      bytesSoFar += sizeOf(message);
      if (at < row.messages.length && !isTurn(row, at)) continue;
      logs += 1;
      bytes += bytesSoFar;
    }
    if (logs > MAX_IMPORT_LOGS || bytes > MAX_IMPORT_TURN_BYTES) {
      const remedy = index > 0 ? `Send the first ${index} rows on their own` : "Shorten it, or leave out each_turn";
      throw new ApiError(
        "too_large",
        `With each_turn, rows[${index}] takes this call past ${MAX_IMPORT_LOGS} logs or ${MAX_IMPORT_TURN_BYTES / MB} MB, as each turn's log repeats the turns before it. ${remedy}.`,
        `rows[${index}]`,
      );
    }
  }
}
