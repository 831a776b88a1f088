import { requirePermission } from "../access/caller.ts";
import { DigestedReport, withDigest } from "../core/report/report.ts";
import { Warning } from "../core/run/spec.ts";
import { listOf } from "../core/schemas/fields.ts";
import { loadRun } from "../engine/run-row.ts";
import { findRow, listRows, matching } from "../platform/rows.ts";
import { datasets } from "../platform/schema/content.ts";
import { type ReportRow, reports, templates } from "../platform/schema/publishing.ts";
import { loadProject, type Tenant } from "../platform/tenant.ts";
import { loadReport, reportOn, sealErrorOf, showReport } from "../publishing/reports.ts";
import { ReportListQuery, ReportQuery, ShownReport } from "../publishing/suite-schema.ts";
import { route } from "./http/route.ts";

/** For people to read: each id follows its object's name. An erased dataset has only its id. */
async function withNames(tenant: Tenant, report: ShownReport): Promise<ShownReport> {
  const { project_id, template_id, dataset_id, suite_id } = report;
  const [project, template, dataset] = await Promise.all([
    loadProject(tenant, project_id),
    template_id ? findRow(tenant, templates, template_id) : undefined,
    dataset_id ? findRow(tenant, datasets, dataset_id) : undefined,
  ]);
  const named = ({ name, id }: { name: string; id: string }) => `${name} (${id})`;
  return {
    ...report,
    project_id: named(project),
    suite_id: named({ name: report.suite_name, id: suite_id }),
    template_id: template ? named(template) : template_id,
    dataset_id: dataset?.digest === report.dataset_digest ? named(dataset) : dataset_id,
  };
}

export const reportRoutes = [
  route(
    {
      method: "post",
      path: "/v1/evals/runs/{id}/report",
      summary: "Make the report of a suite's run",
      scope: "evals:write",
      status: 201,
      response: ShownReport,
    },
    async ({ caller, params }) => showReport(caller, await reportOn(caller, await loadRun(caller, params.id)), true),
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/reports",
      summary: "List reports",
      scope: "evals:read",
      query: ReportListQuery,
      response: listOf(DigestedReport.extend({ error: Warning.optional().describe("Set if its seal is broken.") })),
    },
    ({ caller, query }) => {
      const summary = (row: ReportRow) => {
        const error = sealErrorOf(caller, row);
        return error ? { ...withDigest(row.report), id: row.id, passed: false, error } : withDigest(row.report);
      };
      const filters = (["project_id", "suite_id", "run_id"] as const).map((name) =>
        matching(reports[name], query[name]),
      );
      return listRows(caller, reports, query, (rows) => rows.map(summary), ...filters);
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/evals/reports/{id}",
      summary: "Get a report, as JSON or as a PDF",
      scope: "evals:read",
      query: ReportQuery,
      response: ShownReport,
      mediaTypes: ["application/pdf"],
    },
    async ({ caller, params, query }) => {
      if (query.with_content === "true") requirePermission(caller, "content:read");
      const withContent = query.with_content !== "false" && caller.permissions.has("content:read");
      const report = await showReport(caller, await loadReport(caller, params.id), withContent);
      if (query.format === "json") return report;
      const { renderReport } = await import("./pdf/render.ts");
      const headers = {
        "content-type": "application/pdf",
        "content-disposition": `attachment; filename="${report.id}.pdf"`,
        "cache-control": "no-store",
      };
      return new Response(await renderReport(await withNames(caller, report)), { headers });
    },
  ),
];
