import { and, eq } from "drizzle-orm";
import { commit } from "../../audit/commit.ts";
import { digestOf } from "../../core/digest.ts";
import { ApiError, isConflict } from "../../platform/errors.ts";
import { type NewLog, storeLogs } from "../../platform/log-store.ts";
import { inList } from "../../platform/rows.ts";
import { logs } from "../../platform/schema/logs.ts";
import type { ProjectRow } from "../../platform/schema/tenancy.ts";
import { loadProject, loadWorkspace } from "../../platform/tenancy.ts";
import type { Acting, Tenant } from "../../platform/tenant.ts";
import type { LogImport } from "./schema.ts";
import { logsOfRows, type RowLogs } from "./turns.ts";

/** An attempt is lost only when another call stores one of the same ids first, and the next leaves that id out. */
const ATTEMPTS = 8;
/** An id is at most 600 bytes, so this many fit in D1's 2 MB for a bound value. */
const IDS_PER_QUERY = 3000;

export async function importLogs(acting: Acting, body: LogImport) {
  const [workspace, project] = await Promise.all([
    loadWorkspace(acting),
    loadProject(acting, body.project_id, "project_id"),
  ]);
  if (!workspace.request_logging) {
    throw new ApiError(
      "logging_disabled",
      'This workspace stores no logs. An admin can turn them on: PATCH /v1/workspace {"request_logging": true}.',
    );
  }
  const rows = logsOfRows(body);
  const ids = rows.flatMap((row) => row.logs.map((log) => log.request_id));
  for (let attempt = 1; ; attempt++) {
    const taken = await takenIds(acting, ids);
    const fresh = claimFreshLogs(rows, taken);
    try {
      if (fresh.length > 0) await commitLogs(acting, project, body, fresh);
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

function commitLogs(acting: Acting, project: ProjectRow, { tag = null, each_turn }: LogImport, fresh: NewLog[]) {
  const ids_digest = digestOf(fresh.map((log) => log.request_id));
  return storeLogs(acting, project, fresh, (writes) =>
    commit(acting, {
      event: { type: "logs.imported", subject: project.id, data: { count: fresh.length, tag, each_turn, ids_digest } },
      writes,
      conflict: () => new ApiError("conflict", "Other calls are importing the same request ids. Repeat this one."),
    }),
  );
}
