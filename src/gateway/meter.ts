import { waitUntil } from "cloudflare:workers";
import { MAX_UNSAVED_USAGE_ROWS, USAGE_FLUSH_MS } from "../core/limits.ts";
import { logFault } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import type { UsageRow } from "../platform/schema/models.ts";
import type { Tenant } from "../platform/tenant.ts";
import type { Completion } from "./complete.ts";
import { saveCalls } from "./usage-store.ts";

// Production usage is written in groups, off the caller's path. A row leaves this set only once it is saved, and
// saving it twice changes nothing, so any request may flush at any time.
const unsaved = new Set<UsageRow>();
let flushDueAt = 0;

export function meterCall(
  tenant: Tenant,
  { requestId, projectId }: { requestId: string; projectId: string },
  { served_by, usage: tokens, cost_usd }: Pick<Completion, "served_by" | "usage" | "cost_usd">,
): void {
  if (unsaved.size < MAX_UNSAVED_USAGE_ROWS) {
    unsaved.add({
      id: requestId,
      workspace_id: tenant.workspaceId,
      project_id: projectId,
      at: now(),
      eval_run_id: null,
      model: served_by,
      calls: 1,
      input_tokens: tokens?.input_tokens ?? 0,
      output_tokens: tokens?.output_tokens ?? 0,
      cost_usd,
    });
  } else {
    logFault("usage_dropped", null, { request_id: requestId });
  }
  if (Date.now() < flushDueAt) return;
  flushDueAt = Date.now() + USAGE_FLUSH_MS;
  const flushed = scheduler.wait(USAGE_FLUSH_MS).then(() => {
    flushDueAt = 0;
    return flushUsageOrReport(tenant);
  });
  waitUntil(flushed);
}

export function flushUsageOrReport(tenant: Tenant): Promise<void> {
  return flushUsage(tenant).catch((error) => logFault("usage_not_saved", error, { rows_waiting: unsaved.size }));
}

/** Saves what this isolate has metered. After a failure the rows wait for the next flush. */
export async function flushUsage(tenant: Tenant): Promise<void> {
  const rows = [...unsaved];
  if (rows.length === 0) return;
  await saveCalls(tenant, rows);
  for (const row of rows) unsaved.delete(row);
}
