import { and, eq } from "drizzle-orm";
import { brokeConstraint, commit } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { MAX_IMPORT_LOGS, MAX_IMPORT_TURN_BYTES, MB } from "../core/limits.ts";
import { ApiError, isConflict } from "../platform/errors.ts";
import { newId } from "../platform/ids.ts";
import { type NewLog, storeLogs } from "../platform/log-store.ts";
import { inList } from "../platform/rows.ts";
import { logs } from "../platform/schema/content.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadProject, loadWorkspace } from "../platform/tenant.ts";
import type { ImportRow, LogImport } from "./schema.ts";

/** An attempt is lost only when another call stores one of the same ids first, and the next leaves that id out. */
const ATTEMPTS = 8;
/** An id is at most 600 bytes, so this many fit in D1's 2 MB for a bound value. */
const IDS_PER_QUERY = 3000;

export async function importLogs(context: ActorContext, body: LogImport) {
  const project = await loggingProject(context, body.project_id, "project_id");
  return addFreshLogs(context, logsOfRows(body), (fresh) => commitLogs(context, project, body, fresh));
}

/** Like the gateway's calls, traces are traffic: they come every few seconds for ever, and have no audit row. */
export async function addTracedLogs(tenant: Tenant, project: ProjectRow, rows: ImportRow[]): Promise<void> {
  await addFreshLogs(tenant, logsOfRows({ rows, each_turn: false }), (fresh) =>
    storeLogs(tenant, project, fresh, (writes) =>
      tenant.db.batch(writes).catch((error: unknown) => {
        throw brokeConstraint(error) ? racing() : error;
      }),
    ),
  );
}

/** The project that logs are sent to, if the workspace keeps any. */
export async function loggingProject(tenant: Tenant, id: string, param: string): Promise<ProjectRow> {
  const [workspace, project] = await Promise.all([loadWorkspace(tenant), loadProject(tenant, id, param)]);
  if (workspace.request_logging) return project;
  throw new ApiError(
    "logging_disabled",
    'This workspace stores no logs. An admin can turn them on: PATCH /v1/workspace {"request_logging": true}.',
  );
}

const racing = () => new ApiError("conflict", "Other calls are importing the same request ids. Repeat this one.");

async function addFreshLogs(tenant: Tenant, rows: RowLogs[], store: (fresh: NewLog[]) => Promise<unknown>) {
  const ids = rows.flatMap((row) => row.logs.map((log) => log.request_id));
  for (let attempt = 1; ; attempt++) {
    const taken = await takenIds(tenant, ids);
    const fresh = claimFreshLogs(rows, taken);
    try {
      if (fresh.length > 0) await store(fresh);
      return { imported: fresh.length, request_ids: ids.filter((id) => taken.has(id)) };
    } catch (error) {
      if (!isConflict(error) || attempt === ATTEMPTS) throw error;
    }
  }
}

async function takenIds({ db, workspaceId }: Tenant, ids: string[]): Promise<Set<string>> {
  const taken = new Set<string>();
  for (let start = 0; start < ids.length; start += IDS_PER_QUERY) {
    const found = await db
      .select({ id: logs.id })
      .from(logs)
      .where(and(eq(logs.workspace_id, workspaceId), inList(logs.id, ids.slice(start, start + IDS_PER_QUERY))));
    for (const { id } of found) taken.add(id);
  }
  return taken;
}

/** The logs whose ids are not yet taken, which it adds to `taken`. A row whose own id is taken gives none. */
function claimFreshLogs(rows: RowLogs[], taken: Set<string>): NewLog[] {
  return rows.flatMap((row) => {
    const fresh = taken.has(row.id) ? [] : row.logs.filter((log) => !taken.has(log.request_id));
    for (const log of fresh) taken.add(log.request_id);
    return fresh;
  });
}

function commitLogs(context: ActorContext, project: ProjectRow, { tag = null, each_turn }: LogImport, fresh: NewLog[]) {
  const ids_digest = digestOf(fresh.map((log) => log.request_id));
  return storeLogs(context, project, fresh, (writes) =>
    commit(context, {
      event: { type: "logs.imported", subject: project.id, data: { count: fresh.length, tag, each_turn, ids_digest } },
      writes,
      conflict: racing,
    }),
  );
}

/** What one imported row becomes. The last of its logs has the row's own `id`. */
export interface RowLogs {
  id: string;
  logs: NewLog[];
}

export function logsOfRows({ rows, tag, each_turn }: Omit<LogImport, "project_id">): RowLogs[] {
  if (each_turn) requireFewEnoughTurns(rows);
  return rows.map((row) => {
    const id = row.request_id ?? newId("req");
    const tools = row.tools?.length ? row.tools : undefined;
    const call = { tools, params: row.params ?? undefined, metadata: row.metadata ?? undefined };
    const turns = each_turn ? row.messages.flatMap((response, at) => (isTurn(row, at) ? { response, at } : [])) : [];
    const shared = {
      created_at: row.created_at,
      tag: row.tag ?? tag ?? null,
      model: row.model ?? null,
      conversation_id: row.conversation_id ?? (turns.length > 0 ? id : null),
    };
    const earlier = turns.map(({ response, at }, index) => ({
      ...shared,
      request_id: `${id}_turn${index + 1}`,
      content: { messages: row.messages.slice(0, at), ...call, response, finish_reason: null },
    }));
    const response =
      typeof row.response === "string" ? { role: "assistant" as const, content: row.response } : row.response;
    const content = { messages: row.messages, ...call, response, finish_reason: row.finish_reason ?? null };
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
    let bytesSoFar = sizeOf([row.tools, row.params, row.metadata]);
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
