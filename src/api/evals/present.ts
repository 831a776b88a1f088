import { ownGate } from "../../core/gate/decide.ts";
import { liveProgress } from "../../engine/control.ts";
import { requireIntact } from "../../engine/run-row.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import type { Run } from "./schema.ts";

export async function presentRun(tenant: Tenant, row: RunRow): Promise<Run> {
  const { frozen, status, error, finished_at, results, max_cost_usd } = requireIntact(tenant, row);
  const content = frozen.content_kept && row.content !== "expired" ? row.content : "not_kept";
  const progress = await liveProgress(tenant, row);
  const gate_result = status === "DONE" && results ? ownGate(frozen, results) : null;
  return { ...frozen, max_cost_usd, status, error, progress, finished_at, content, results, gate_result };
}
