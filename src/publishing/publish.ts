import type { SQL } from "drizzle-orm";
import { and, eq, sql } from "drizzle-orm";
import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import type { Caller } from "../access/caller.ts";
import { commit } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { type ApprovalRequest, requestEventId } from "../core/report/approval.ts";
import { type Report, spotCheckIdsOf } from "../core/report/report.ts";
import type { Warning } from "../core/run/spec.ts";
import { loadRun, specOf } from "../engine/run-row.ts";
import { ApiError } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import { byId } from "../platform/rows.ts";
import { datasets } from "../platform/schema/content.ts";
import { models } from "../platform/schema/models.ts";
import { approvals, suites, templates } from "../platform/schema/publishing.ts";
import { criteria, runs } from "../platform/schema/runs.ts";
import { spotChecks } from "../platform/schema/spot-checks.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import { projects } from "../platform/schema/tenancy.ts";
import {
  loadTemplate,
  loadTemplateVersion,
  type TemplateRow,
  type TemplateVersionRow,
} from "../platform/template-store.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";
import { readinessOf, stillPasses } from "./readiness.ts";
import { loadReport } from "./reports.ts";
import {
  authorOf,
  launcherOf,
  repeatedAttempt,
  repeatedMessages,
  selfCalibration,
  selfLabelled,
} from "./review-warnings.ts";
import { suiteOf, suitesOf } from "./suites.ts";
import { type PublishRequest, partyOf, presentApproval } from "./template-schema.ts";

/** A version that someone wants published. What is read after it was loaded stays true while `guard` holds. */
interface Candidate {
  project: ProjectRow;
  template: TemplateRow;
  version: TemplateVersionRow;
  report: Report | null;
  guard: SQL;
}

export async function loadCandidate(context: ActorContext, id: string, request: PublishRequest): Promise<Candidate> {
  const guard = await guardPromotion(context, await loadTemplate(context, id));
  const { template, version } = await loadTemplateVersion(context, id, request.version ?? "latest", "version");
  const project = await loadProject(context, template.project_id);
  const report = request.report_id ? await loadReport(context, request.report_id, "report_id") : null;
  return { project, template, version, report, guard };
}

/**
 * Throws a 412 that names all that is missing. Gives the runs on which publishing rests. A request that `hasWaited`
 * keeps its report when the suite has run again since, if both runs pass the suite as it is now.
 */
export async function requireEvals(
  context: ActorContext,
  candidate: Candidate,
  { required, hasWaited = false }: { required: boolean; hasWaited?: boolean },
): Promise<string[]> {
  const { project, template, version, report } = candidate;
  const { blockers = [], suites = [] } = required ? await readinessOf(context, project, version) : {};
  const runIds = suites.flatMap(({ run_id }) => run_id ?? []);
  const hasRunAgain = suites.some(({ suite_id, run_id }) => suite_id === report?.suite_id && run_id !== report.run_id);
  if (hasWaited && report && hasRunAgain && (await stillPasses(context, project, report.suite_id, report.run_id))) {
    runIds.push(report.run_id);
  }
  const fault = reportFault(candidate, required ? runIds : null) ?? (report && (await outdated(context, report)));
  const missing = [...blockers, fault ?? []].flat();
  if (missing.length === 0) return runIds;
  const refusal = `Version ${version.version} of ${template.id} cannot be published${required ? " under evals_required" : ""}.`;
  throw new ApiError("precondition_failed", [refusal, ...missing].join(" "));
}

/** Even where no report is required, one about something else would mislead the approver. */
function reportFault({ template, version, report }: Candidate, requiredRunIds: string[] | null): string | null {
  const remedy = `POST /v1/evals/runs/${requiredRunIds?.[0] ?? "{id}"}/report`;
  if (!report) return requiredRunIds && `A report_id is required. Make the report with ${remedy}.`;
  const { id, template_id, template_version, run_id } = report;
  if (template_id !== template.id || template_version !== version.version) {
    const subject = template_id ? `version ${template_version} of ${template_id}` : "a suite without a template";
    return `Report ${id} is about ${subject}. Give a report on this version.`;
  }
  if (!requiredRunIds || requiredRunIds.includes(run_id)) return null;
  return `Report ${id} is of run ${run_id}, which is not the latest run of a suite with thresholds. Use ${remedy}.`;
}

async function outdated(tenant: Tenant, { id, run_id, spot_check_ids = [] }: Report): Promise<string | null> {
  const { spot_checks } = await loadRun(tenant, run_id);
  const later = spotCheckIdsOf(spot_checks ?? []).find((each) => !spot_check_ids.includes(each));
  if (!later) return null;
  return `Report ${id} was made before spot check ${later}. Once that is done, make a new one with POST /v1/evals/runs/${run_id}/report.`;
}

export function markPublished(context: ActorContext, { template, version }: Candidate) {
  return context.db
    .update(templates)
    .set({ published_version: version.version })
    .where(byId(context, templates, template.id));
}

export function changedMeanwhile(subject: string): ApiError {
  return new ApiError(
    "conflict",
    `${subject}, or a suite, run, model or setting that it rests on, changed while it was being checked. Read it again and retry.`,
  );
}

/** Publishes the version and gives its number, or under dual control gives the approval that must come first. */
export async function publish(caller: Caller, id: string, body: PublishRequest) {
  const candidate = await loadCandidate(caller, id, body);
  const { project, guard } = candidate;
  const checked_run_ids = await requireEvals(caller, candidate, { required: project.evals_required });
  const request = requestOf(caller, candidate, await warningsOf(caller, candidate, checked_run_ids));
  const conflict = () => changedMeanwhile(id);
  if (!project.dual_control) {
    const event = { type: "template.published", subject: id, data: { ...request, checked_run_ids } };
    await commit(caller, { event, guard, conflict, writes: [markPublished(caller, candidate)] });
    return request.template_version;
  }
  const owner = { workspace_id: caller.workspaceId, project_id: project.id, template_id: id };
  const row = { ...owner, id: newId("apr"), created_at: now(), status: "pending" as const, request, decision: null };
  const event = { id: requestEventId(row.id), type: "approval.requested", subject: row.id, data: request };
  await commit(caller, { event, guard, conflict, writes: [caller.db.insert(approvals).values(row)] });
  return presentApproval(row);
}

/** Covers every run that the request rests on, since the approver is shown the report of only one. */
async function warningsOf(caller: Caller, { version, report }: Candidate, checkedRunIds: string[]): Promise<Warning[]> {
  const ids = new Set(report ? [report.run_id, ...checkedRunIds] : checkedRunIds);
  const requester = { actor: caller.actor, stake: "asked to publish this version" };
  const byRun = await Promise.all(
    [...ids].map(async (id) => {
      const run = await loadRun(caller, id);
      const spec = specOf(run);
      const parties = [authorOf(version), requester, launcherOf(spec)];
      return [
        ...repeatedAttempt(spec),
        ...(await repeatedMessages(caller, suiteOf(spec).id, version)),
        ...(await selfCalibration(caller, spec.scorers, parties)),
        ...(await selfLabelled(caller, run, parties)),
      ];
    }),
  );
  return [...new Map(byRun.flat().map((warning) => [warning.message, warning])).values()];
}

function requestOf(
  caller: Caller,
  { project, template, version, report }: Candidate,
  warnings: Warning[],
): ApprovalRequest {
  return {
    project_id: project.id,
    template_id: template.id,
    template_version: version.version,
    template_digest: version.digest,
    author: version.actor,
    requester: partyOf(caller),
    published_version_at_request: template.published_version,
    evals_required: project.evals_required,
    report_id: report?.id ?? null,
    report_digest: report && digestOf(report),
    report_passed: report?.passed ?? null,
    run_id: report?.run_id ?? null,
    warnings,
  };
}

/**
 * Notes the state of everything that a decision to publish reads, and gives a guard that holds while none of it has
 * changed. Take it before the first of those reads.
 */
export async function guardPromotion(tenant: Tenant, { id, project_id }: TemplateRow): Promise<SQL> {
  const own = (table: typeof runs | typeof models | typeof criteria | typeof datasets) =>
    eq(table.workspace_id, tenant.workspaceId);
  const latestRun = sql`(select max(${runs.seq}) from ${runs} where ${own(runs)} and ${runs.suite_id} = ${suites.id})`;
  const dataset = sql`(select ${datasets.seq} from ${datasets} where ${own(datasets)} and ${datasets.id} = ${suites.dataset_id})`;
  const ofSuite = and(eq(spotChecks.workspace_id, tenant.workspaceId), eq(spotChecks.suite_id, suites.id));
  const spotted = sql`(select count(*) + count(${spotChecks.outcome}) from ${spotChecks} where ${ofSuite})`;
  const calibrations = and(own(runs), eq(runs.project_id, project_id), eq(runs.purpose, "calibration"));
  const parts = [
    rowsOf(
      projects,
      byId(tenant, projects, project_id),
      sql`evals_required, dual_control, spot_check_required, redact_pii, judge_model, routing_policy_id`,
    ),
    rowsOf(templates, byId(tenant, templates, id), sql`published_version`),
    rowsOf(suites, suitesOf(tenant, id), sql`${suites.seq}, revision, ${latestRun}, ${dataset}, ${spotted}`),
    rowsOf(models, own(models), sql`seq, updated_at, upstream_model`),
    rowsOf(criteria, and(own(criteria), eq(criteria.project_id, project_id)), sql`seq, revision, name`),
    sql`(select total(status = 'DONE') from ${runs} where ${calibrations})`,
  ];
  const state = sql`json_array(${sql.join(parts, sql`, `)})`;
  const { noted } = await tenant.db.get<{ noted: string }>(sql`select ${state} as noted`);
  return sql`${state} = ${noted}`;
}

function rowsOf(table: SQLiteTable, condition: SQL | undefined, columns: SQL): SQL {
  return sql`(select json_group_array(json_array(${columns})) from ${table} where ${condition})`;
}
