import type { SQL } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import type { Message, Tool } from "../core/chat.ts";
import { canonicalJson } from "../core/digest.ts";
import { MAX_LOG_PAGE_BYTES } from "../core/limits.ts";
import type { Region } from "../core/run/model-pin.ts";
import { ContentStore } from "./content-store.ts";
import { now } from "./ids.ts";
import { readRecords, storeRecords } from "./record-files.ts";
import { insertRows, loader } from "./rows.ts";
import { type LogRow, logs } from "./schema/content.ts";
import type { ProjectRow } from "./schema/tenancy.ts";
import { seal } from "./seal.ts";
import type { Tenant } from "./tenant.ts";

export interface LogContent {
  messages: Message[];
  tools?: Tool[];
  /** The caller's parameters under OpenAI's chat names, with the output limit as `max_tokens`. Absent if unknown. */
  params?: Record<string, unknown>;
  metadata?: Record<string, unknown>;
  response: Message;
  finish_reason: string | null;
}

export interface NewLog {
  request_id: string;
  /** When the call was made, in UTC. Default: now. */
  created_at?: string | null;
  tag: string | null;
  model: string | null;
  conversation_id?: string | null;
  usage?: { input_tokens: number | null; output_tokens: number | null } | null;
  content: LogContent;
}

type Batch = [BatchItem<"sqlite">, ...BatchItem<"sqlite">[]];

/** A row is under 4 KB even with the longest names, so this many fit in D1's 2 MB for a bound value. */
const ROWS_PER_INSERT = 500;

export const loadLog = loader(logs, "log");

/** The rows from `start` whose text may be in memory together: at least one. */
export function logsThatFit(rows: LogRow[], start = 0): LogRow[] {
  let end = start;
  for (let bytes = 0; end < rows.length && bytes < MAX_LOG_PAGE_BYTES; end++) {
    bytes += rows[end]?.content_ref.length ?? 0;
  }
  return rows.slice(start, end);
}

/** Each row with its text, in order, or with null if that is erased. Rows in order of `seq` take the fewest reads. */
export async function* readLogs(
  tenant: Tenant,
  region: Region,
  rows: LogRow[],
): AsyncGenerator<{ row: LogRow; content: LogContent | null }> {
  const store = new ContentStore(tenant, region);
  for (let start = 0; start < rows.length; ) {
    const group = logsThatFit(rows, start);
    const refs = group.map((row) => row.content_ref);
    const contents = await readRecords<LogContent>(store, refs);
    for (const [index, row] of group.entries()) yield { row, content: contents[index] ?? null };
    start += group.length;
  }
}

/**
 * Stores all of the logs or none. `runBatch` must run the writes in one batch, which a taken id fails.
 * False if `onlyIf` did not hold.
 */
export function storeLogs(
  tenant: Tenant,
  project: ProjectRow,
  newLogs: NewLog[],
  runBatch: (writes: Batch) => Promise<unknown>,
  onlyIf?: SQL,
): Promise<boolean> {
  const records = newLogs.map(({ content }) => content);
  return storeRecords(tenant, { region: project.region, folder: "logs", records, onlyIf }, (refs, adopt) => {
    const rows = newLogs.map((log, index) => ({ ...describe(tenant, project, log), content_ref: refs[index] }));
    const writes: Batch = [adopt];
    for (let start = 0; start < rows.length; start += ROWS_PER_INSERT) {
      writes.push(insertRows(tenant, logs, rows.slice(start, start + ROWS_PER_INSERT)));
    }
    return runBatch(writes);
  });
}

function describe(tenant: Tenant, project: ProjectRow, log: NewLog): Omit<LogRow, "seq" | "content_ref"> {
  const { request_id, tag, model, conversation_id = null, usage, content } = log;
  const arrival = now();
  // A sender's clock may run fast, but no call was made after it arrived.
  const created_at = log.created_at && log.created_at < arrival ? log.created_at : arrival;
  return {
    workspace_id: tenant.workspaceId,
    id: request_id,
    created_at,
    received_at: created_at === arrival ? null : arrival,
    project_id: project.id,
    tag,
    model,
    conversation_id,
    prompt_key: keyOf(tenant, "prompt", canonicalJson([content.messages, content.tools ?? []])),
    conversation_key: conversation_id
      ? keyOf(tenant, "conversation", conversation_id)
      : keyOf(tenant, "lone log", request_id),
    input_tokens: usage?.input_tokens ?? null,
    output_tokens: usage?.output_tokens ?? null,
    region: project.region,
  };
}

/** 52 bits, which both SQLite and a JavaScript number hold exactly. */
function keyOf({ env, workspaceId }: Tenant, kind: string, text: string): number {
  return Number.parseInt(seal(env, `${kind} key ${workspaceId}`, text).slice(0, 13), 16);
}
