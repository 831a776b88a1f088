import { and, eq } from "drizzle-orm";
import { commit } from "../../audit/commit.ts";
import { canonicalJson, digestOf } from "../../core/digest.ts";
import type { Claim } from "../../core/proof/claim.ts";
import { buildReport } from "../../core/report/build.ts";
import { FailurePicker } from "../../core/report/failures.ts";
import { type Report, reportEventId } from "../../core/report/schema.ts";
import { readBlock } from "../../engine/frozen.ts";
import { RunFiles } from "../../engine/run-files.ts";
import { ApiError } from "../../platform/errors.ts";
import { newId, now } from "../../platform/ids.ts";
import { loader } from "../../platform/rows.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import { type ReportRow, reports } from "../../platform/schema/suites.ts";
import { isSealed, seal } from "../../platform/seal.ts";
import { loadTemplateVersion } from "../../platform/template-store.ts";
import type { Acting, Tenant } from "../../platform/tenant.ts";
import { suiteOf } from "../suites/history.ts";

const sealContext = (tenant: Tenant, id: string) => `report ${tenant.workspaceId} ${id}`;
export const loadUncheckedReport = loader(reports, "report");

export function intactReport(tenant: Tenant, { id, report, seal: claimed }: ReportRow): Report {
  if (isSealed(tenant.env, sealContext(tenant, id), JSON.stringify(report), claimed)) return report;
  throw new ApiError(
    "integrity_error",
    `Report ${id} does not match its seal: the database was edited, or ASSAY_SEAL_KEY has changed. Restore it, or run the suite again.`,
  );
}

export async function loadReport(tenant: Tenant, id: string, param: string | null = null): Promise<Report> {
  return intactReport(tenant, await loadUncheckedReport(tenant, id, param));
}

async function findReport(tenant: Tenant, runId: string): Promise<Report | undefined> {
  const [row] = await tenant.db
    .select()
    .from(reports)
    .where(and(eq(reports.workspace_id, tenant.workspaceId), eq(reports.run_id, runId)));
  return row && intactReport(tenant, row);
}

/** The run's one report, which the first request makes. */
export async function reportOn(acting: Acting, run: RunRow): Promise<Report> {
  suiteOf(run.frozen);
  const existing = await findReport(acting, run.id);
  if (existing) return existing;
  const report = await computeReport(acting, run);
  const { id, created_at, project_id, suite_id, run_id, passed } = report;
  const row = { id, workspace_id: acting.workspaceId, created_at, project_id, suite_id, run_id, report };
  const sealed = seal(acting.env, sealContext(acting, id), JSON.stringify(report));
  const data = { run_id, passed, report_digest: digestOf(report) };
  try {
    await commit(acting, {
      event: { id: reportEventId(id), type: "report.created", subject: id, data },
      writes: [acting.db.insert(reports).values({ ...row, seal: sealed })],
    });
    return report;
  } catch (error) {
    const rival = await findReport(acting, run.id);
    if (rival) return rival;
    throw error;
  }
}

async function computeReport(acting: Acting, run: RunRow): Promise<Report> {
  const claim = await claimOf(acting, run);
  const picker = new FailurePicker(claim.run);
  for (let block = 0; block < run.blocks.length && !picker.isComplete(claim.results); block++) {
    for (const sample of (await readBlock(acting, run, block)).lineage) picker.add(sample);
  }
  const { template_id, template_version } = run.frozen;
  const template =
    template_id && template_version && (await loadTemplateVersion(acting, template_id, template_version));
  const template_digest = template ? template.version.digest : null;
  return buildReport(claim, picker, { id: newId("rpt"), created_at: now(), created_by: acting.actor, template_digest });
}

async function claimOf(tenant: Tenant, { id, status, frozen, results }: RunRow): Promise<Claim> {
  if (status !== "DONE") {
    const remedy = status === "RUNNING" ? `Wait for it with GET /v1/evals/runs/${id}?wait=30` : "Run the suite again";
    throw new ApiError("precondition_failed", `Run ${id} is not completed, so it has no report. ${remedy}.`);
  }
  const files = new RunFiles(tenant, frozen);
  const claim = await files.store.json<Claim>(files.claim);
  if (canonicalJson([claim.run, claim.results]) === canonicalJson([frozen, results])) return claim;
  throw new ApiError(
    "integrity_error",
    `The stored claim of run ${id} was edited. Restore it, or run the suite again.`,
  );
}
