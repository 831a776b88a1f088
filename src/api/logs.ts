import { importLogs } from "../content/import-logs.ts";
import { eraseLog, listLogs, presentLogs } from "../content/logs.ts";
import { Log, LogImport, LogImportResult, LogQuery } from "../content/schema.ts";
import { MAX_IMPORT_BODY_BYTES } from "../core/limits.ts";
import { Deleted, listOf } from "../core/schemas/fields.ts";
import { loadLog } from "../platform/log-store.ts";
import { route } from "./http/route.ts";
import { traceRoute } from "./traces/route.ts";

export const logRoutes = [
  route(
    {
      method: "post",
      path: "/v1/logs/import",
      summary: "Import logs",
      idempotent: true,
      scope: "evals:write",
      body: LogImport,
      maxBodyBytes: MAX_IMPORT_BODY_BYTES,
      status: 201,
      response: LogImportResult,
    },
    ({ caller, body }) => importLogs(caller, body),
  ),
  traceRoute,
  route(
    {
      method: "get",
      path: "/v1/logs",
      summary: "List logs",
      scope: "content:read",
      query: LogQuery,
      response: listOf(Log),
    },
    ({ caller, query }) => listLogs(caller, query),
  ),
  route(
    { method: "get", path: "/v1/logs/{id}", summary: "Get a log", scope: "content:read", response: Log },
    async ({ caller, params }) => (await presentLogs(caller, [await loadLog(caller, params.id)]))[0] as Log,
  ),
  route(
    {
      method: "delete",
      path: "/v1/logs/{id}",
      summary: "Erase a log and its copies",
      scope: "evals:write",
      response: Deleted,
    },
    async ({ caller, params: { id } }) => {
      await eraseLog(caller, id);
      return { id, deleted: true as const };
    },
  ),
];
