// A template's version, a staged pin and a routing policy all go live the same way: at once, or by an approval.

import type { SQL } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import type { Caller } from "../access/caller.ts";
import { type AuditEvent, commit } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { type ApprovalRequest, type Promotion, requestEventId } from "../core/report/approval.ts";
import { type Report, spotCheckIdsOf } from "../core/report/report.ts";
import type { Warning } from "../core/run/spec.ts";
import { loadRun } from "../engine/run-row.ts";
import { ApiError } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import { approvals } from "../platform/schema/publishing.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import type { TemplateRow, TemplateVersionRow } from "../platform/template-store.ts";
import type { Tenant } from "../platform/tenant.ts";
import { partyOf, presentApproval, type Review, type ShownApproval } from "./approval-schema.ts";
import { runIdsOf, type Standing } from "./readiness.ts";
import { type Stakeholder, warningsOfRuns } from "./review-warnings.ts";

/** Something that is to go live, as it stands now. All of this stays true while `guard` holds. */
export interface Proposal extends Pick<Review, "live_state" | "serves"> {
  /** For the audit row, if it takes effect at once. */
  event: AuditEvent;
  /** Opens a refusal. */
  refusal: string;
  /** What is missing. While anything is, the rest may be incomplete. */
  blockers: string[];
  /** Set if something went live since a waiting request, which approving it would undo unnoticed. */
  surprise: string | null;
  suites: Standing[];
  /** The passing runs that it rests on. */
  checked: RunRow[];
  dualControl: boolean;
  guard: SQL | undefined;
  writes: BatchItem<"sqlite">[];
  /** Null for a promotion that affects no template, and cites no report. */
  basis: Basis | null;
}

/** What a request records. The template is the one to publish, or that of a promotion's report. */
interface Basis {
  template: TemplateRow;
  version: TemplateVersionRow;
  report: Report | null;
  author: Stakeholder;
  evalsRequired: boolean;
  promotion?: Promotion;
  warnings: Warning[];
}

export function requireUnblocked({ refusal, blockers }: Proposal): void {
  if (blockers.length > 0) throw new ApiError("precondition_failed", [refusal, ...blockers].join(" "));
}

export function changedMeanwhile(subject: string): ApiError {
  return new ApiError(
    "conflict",
    `${subject}, or a suite, run, model or setting that it rests on, changed while it was being checked. Read it again and retry.`,
  );
}

/** Makes it live and gives null, or under dual control gives the approval that must come first. */
export async function submit(caller: Caller, proposal: Proposal): Promise<ShownApproval | null> {
  requireUnblocked(proposal);
  const { event, guard, writes, basis, checked, serves } = proposal;
  const request = basis && (await requestOf(caller, basis, checked));
  const conflict = () => changedMeanwhile(event.subject);
  if (!request || !proposal.dualControl) {
    const data = { ...event.data, ...request, checked_run_ids: checked.map(({ id }) => id), serves };
    await commit(caller, { event: { ...event, data }, guard, conflict, writes });
    return null;
  }
  const { project_id, template_id, kind } = request;
  const owner = { workspace_id: caller.workspaceId, project_id, template_id, kind };
  const row = { ...owner, id: newId("apr"), created_at: now(), status: "pending" as const, request, decision: null };
  await commit(caller, {
    event: { id: requestEventId(row.id), type: "approval.requested", subject: row.id, data: request },
    guard,
    conflict,
    writes: [caller.db.insert(approvals).values(row)],
  });
  return presentApproval(row);
}

async function requestOf(caller: Caller, basis: Basis, checked: RunRow[]) {
  const { template, version, report, author, promotion } = basis;
  const cited = report && !checked.some(({ id }) => id === report.run_id) ? [await loadRun(caller, report.run_id)] : [];
  const requester = {
    actor: caller.actor,
    stake: promotion ? "asked for this promotion" : "asked to publish this version",
  };
  // The approver is shown the report of only one run, so the warnings cover them all.
  const ofRuns = await warningsOfRuns(caller, [...cited, ...checked], [author, requester], promotion ? null : version);
  return {
    kind: promotion?.kind ?? ("template" as const),
    ...(promotion && { promotion }),
    project_id: template.project_id,
    template_id: template.id,
    template_version: version.version,
    template_digest: version.digest,
    author: author.actor,
    requester: partyOf(caller),
    published_version_at_request: template.published_version,
    evals_required: basis.evalsRequired,
    report_id: report?.id ?? null,
    report_digest: report && digestOf(report),
    report_passed: report?.passed ?? null,
    run_id: report?.run_id ?? null,
    warnings: [...ofRuns, ...basis.warnings],
  } satisfies ApprovalRequest;
}

/**
 * The runs that a proposal rests on, and what is wrong with its report. A request that has waited gives `stillCounts`,
 * and keeps its report when the suite has run again since, if both runs pass.
 */
export async function citing(
  tenant: Tenant,
  report: Report | null,
  suites: Standing[],
  stillCounts?: (standing: Standing, run: RunRow) => Promise<boolean>,
): Promise<{ checked: RunRow[]; fault: string | null }> {
  const checked = suites.flatMap(({ run }) => run ?? []);
  const remedy = `POST /v1/evals/runs/${runIdsOf(suites)[0] ?? "{id}"}/report`;
  if (!report) return { checked, fault: `A report_id is required. Make the report with ${remedy}.` };
  const run = await loadRun(tenant, report.run_id);
  const standing = suites.find(({ suite }) => suite.id === report.suite_id);
  if (standing?.run?.id === run.id) return { checked, fault: outdated(report, run) };
  if (standing && (await stillCounts?.(standing, run)))
    return { checked: [...checked, run], fault: outdated(report, run) };
  const fault = `Report ${report.id} is of run ${run.id}, which is not the latest run of a suite with thresholds that bears on this. Use ${remedy}.`;
  return { checked, fault };
}

export function outdated({ id, run_id, spot_check_ids = [] }: Report, { spot_checks }: RunRow): string | null {
  const later = spotCheckIdsOf(spot_checks ?? []).find((each) => !spot_check_ids.includes(each));
  if (!later) return null;
  return `Report ${id} was made before spot check ${later}. Once that is done, make a new one with POST /v1/evals/runs/${run_id}/report.`;
}
