import { and, desc, eq, type SQL } from "drizzle-orm";
import type { FrozenRun } from "../../core/run/frozen-run.ts";
import { requireIntact } from "../../engine/run-row.ts";
import { ApiError } from "../../platform/errors.ts";
import { type RunRow, runs } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";

/** Runs of a suite that share a series are attempts at one version of one template. */
export function seriesOf(templateId: string | null, version: number | null): string[] {
  return [`${templateId} ${version}`];
}

export function runsOf(tenant: Tenant, suiteId: string): SQL | undefined {
  return and(eq(runs.workspace_id, tenant.workspaceId), eq(runs.suite_id, suiteId));
}

/** The run that started last, whatever became of it. */
export async function latestRun(tenant: Tenant, suiteId: string, series?: string[]): Promise<RunRow | undefined> {
  const [row] = await tenant.db
    .select()
    .from(runs)
    .where(and(runsOf(tenant, suiteId), series && eq(runs.series, series)))
    .orderBy(desc(runs.seq))
    .limit(1);
  return row && requireIntact(tenant, row);
}

export function suiteOf({ id, suite }: FrozenRun): NonNullable<FrozenRun["suite"]> {
  if (suite) return suite;
  throw new ApiError("not_found", `${id} is not a run of a suite. Read it at /v1/evals/${id}.`);
}
