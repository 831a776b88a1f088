import { waitUntil } from "cloudflare:workers";
import { eq } from "drizzle-orm";
import type { Caller } from "../access/caller.ts";
import { Deleted, listOf, PageQuery, ProjectPageQuery } from "../core/schemas/fields.ts";
import { Monitor, MonitorChanges, MonitorRun, NewMonitor } from "../core/schemas/monitors.ts";
import { WaitQuery } from "../core/schemas/runs.ts";
import { awaitRun } from "../engine/control.ts";
import { changeMonitor, createMonitor, deleteMonitor, loadMonitor, requestOf } from "../monitors/monitors.ts";
import { checkNow, withResult } from "../monitors/periods.ts";
import { statusAt } from "../monitors/state.ts";
import { deliverAlerts, webhookOf } from "../monitors/webhooks.ts";
import { now } from "../platform/ids.ts";
import { listRows, matching, publicFields } from "../platform/rows.ts";
import { type MonitorRow, monitorPeriods, monitors } from "../platform/schema/monitors.ts";
import { route } from "./http/route.ts";

function present(caller: Caller, row: MonitorRow, run = row.request): Monitor {
  const { id, created_at, project_id, name, every, revision, created_by } = row;
  const { failed_last: _, ...status } = statusAt(row.status, every, now());
  const webhook = caller.permissions.has("admin") ? webhookOf(caller, row) : null;
  return {
    ...{ id, object: "assay.monitor", created_at, project_id, name, every, run, revision, created_by, ...status },
    next_check_at: row.due_at,
    running_run_id: row.running?.run_id ?? null,
    waiting_logs: row.open_period.waiting_logs,
    has_webhook: row.webhook !== null,
    webhook_url: webhook?.url ?? null,
    webhook_secret: webhook?.secret ?? null,
    webhook_error: row.delivery_error,
  };
}

/** A result or an alert that is ready does not wait for the cron. */
async function upToDate(caller: Caller, monitor: MonitorRow, waitSeconds = 0): Promise<MonitorRow> {
  if (monitor.running && waitSeconds > 0) {
    await awaitRun(caller, monitor.running.run_id, waitSeconds).catch((error) => {
      if (error?.code !== "not_found") throw error;
    });
  }
  const row = await withResult(caller, monitor);
  if (row.deliver_at !== null && row.deliver_at <= now()) waitUntil(deliverAlerts(caller, row.seq));
  return row;
}

async function show(caller: Caller, monitor: MonitorRow, waitSeconds = 0): Promise<Monitor> {
  const row = await upToDate(caller, monitor, waitSeconds);
  return present(caller, row, caller.permissions.has("content:read") ? await requestOf(caller, row) : row.request);
}

const editable = { table: monitors, schema: Monitor };

export const monitorRoutes = [
  route(
    {
      method: "post",
      path: "/v1/monitors",
      summary: "Create a monitor",
      idempotent: true,
      scope: "evals:write",
      body: NewMonitor,
      status: 201,
      response: Monitor,
    },
    async ({ caller, body }) => show(caller, await loadMonitor(caller, await createMonitor(caller, body))),
  ),
  route(
    {
      method: "get",
      path: "/v1/monitors",
      summary: "List monitors",
      scope: "evals:read",
      query: ProjectPageQuery,
      response: listOf(Monitor),
    },
    ({ caller, query }) => {
      const inProject = matching(monitors.project_id, query.project_id);
      return listRows(caller, monitors, query, (rows) => rows.map((row) => present(caller, row)), inProject);
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/monitors/{id}",
      summary: "Get a monitor",
      editable,
      scope: "evals:read",
      query: WaitQuery,
      response: Monitor,
    },
    async ({ caller, params, query }) => show(caller, await loadMonitor(caller, params.id), query.wait),
  ),
  route(
    {
      method: "patch",
      path: "/v1/monitors/{id}",
      summary: "Change a monitor",
      editable,
      scope: "evals:write",
      body: MonitorChanges,
      response: Monitor,
    },
    async ({ caller, params, body }) => {
      await changeMonitor(caller, await loadMonitor(caller, params.id), body);
      return show(caller, await loadMonitor(caller, params.id));
    },
  ),
  route(
    {
      method: "delete",
      path: "/v1/monitors/{id}",
      summary: "Delete a monitor and its history, but not its runs",
      editable,
      scope: "evals:write",
      response: Deleted,
    },
    async ({ caller, params }) => {
      await deleteMonitor(caller, await loadMonitor(caller, params.id));
      return { id: params.id, deleted: true as const };
    },
  ),
  route(
    {
      method: "post",
      path: "/v1/monitors/{id}/check",
      summary: "End a monitor's period now, and run it",
      scope: "evals:write",
      query: WaitQuery,
      response: Monitor,
    },
    async ({ caller, params, query }) =>
      show(caller, await checkNow(caller, await loadMonitor(caller, params.id)), query.wait),
  ),
  route(
    {
      method: "get",
      path: "/v1/monitors/{id}/runs",
      summary: "List a monitor's periods",
      scope: "evals:read",
      query: PageQuery,
      response: listOf(MonitorRun),
    },
    async ({ caller, params, query }) => {
      const { seq } = await upToDate(caller, await loadMonitor(caller, params.id));
      const presentPeriod = ({ monitor_seq: _, ...row }: typeof monitorPeriods.$inferSelect) => ({
        ...publicFields(row),
        object: "assay.monitor.run" as const,
      });
      const ofMonitor = eq(monitorPeriods.monitor_seq, seq);
      return listRows(caller, monitorPeriods, query, (rows) => rows.map(presentPeriod), ofMonitor);
    },
  ),
];
