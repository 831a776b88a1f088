import { and, eq } from "drizzle-orm";
import type { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { commit, type Mutation } from "../audit/commit.ts";
import type { AuditRow, Problem } from "../core/proof/attestation.ts";
import { APPROVAL_EVIDENCE, type ApprovalSections } from "../core/proof/bundle.ts";
import { recordFailures } from "../core/proof/verify/approval-checks.ts";
import {
  type Approval,
  type ApprovalDecision,
  decisionEventId,
  decisionRecord,
  isSameActor,
  requestEventId,
} from "../core/report/approval.ts";
import { reportEventId, withDigest } from "../core/report/report.ts";
import { loadUncheckedRun } from "../engine/run-row.ts";
import { ApiError } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import { loader, rowExists } from "../platform/rows.ts";
import { type ApprovalRow, approvals } from "../platform/schema/publishing.ts";
import { loadTemplate, loadTemplateVersion } from "../platform/template-store.ts";
import { type EvidenceQuery, evidenceResponse } from "../runs/evidence.ts";
import { changedMeanwhile, loadCandidate, markPublished, requireEvals } from "./publish.ts";
import { loadUncheckedReport } from "./reports.ts";
import { type ApproveBody, partyOf, presentApproval, visibleMessages } from "./template-schema.ts";

export const loadApproval = loader(approvals, "approval");

/** A request keeps the controls under which it was made, and gains any that were turned on since. */
export async function approve(caller: Caller, id: string, body: z.output<typeof ApproveBody>): Promise<Approval> {
  const { comment = null, published_version: reviewed } = body;
  const row = await loadPending(caller, id);
  const { template_id, template_version: version, report_id, evals_required } = row.request;
  const candidate = await loadCandidate(caller, template_id, { version, report_id: report_id ?? undefined });
  const { template, project, guard } = candidate;
  requireNoSurpriseRollback(row, template.published_version);
  if (reviewed !== undefined && reviewed !== template.published_version) {
    const message = `The published version of ${template_id} is now ${template.published_version}, so this is not the change that you reviewed. Compare with that version, then approve again.`;
    throw new ApiError("conflict", message, "published_version");
  }
  const required = evals_required || project.evals_required;
  const checked_run_ids = await requireEvals(caller, candidate, { required, hasWaited: true });
  const outcome = { comment, published_version_at_decision: template.published_version, checked_run_ids };
  return settle(caller, row, "approved", outcome, { guard, writes: [markPublished(caller, candidate)] });
}

export async function reject(caller: Caller, id: string, comment: string | null): Promise<Approval> {
  const row = await loadPending(caller, id);
  const { published_version } = await loadTemplate(caller, row.template_id);
  const outcome = { comment, published_version_at_decision: published_version, checked_run_ids: [] };
  return settle(caller, row, "rejected", outcome);
}

async function loadPending(caller: Caller, id: string): Promise<ApprovalRow> {
  const row = await loadApproval(caller, id);
  const { requester, author, template_id, template_version } = row.request;
  if (row.status !== "pending") {
    throw new ApiError("conflict", `${id} is already ${row.status}. To publish, make a new request.`);
  }
  const interest = isSameActor(caller.actor, requester.actor)
    ? "made this request"
    : isSameActor(caller.actor, author) && `wrote version ${template_version} of ${template_id}`;
  if (!interest) return row;
  throw new ApiError("forbidden", `${caller.actor} ${interest}. Another actor with the scope approve must settle it.`);
}

/** Going back is allowed, but only by a request that was made in sight of the version that it replaces. */
function requireNoSurpriseRollback({ id, request }: ApprovalRow, published: number | null): void {
  const { template_id, template_version, published_version_at_request } = request;
  if (published === null || published <= template_version || published === published_version_at_request) return;
  throw new ApiError(
    "conflict",
    `Version ${published} of ${template_id} was published after ${id} was requested, so approving it would roll back to version ${template_version}. Reject it, and make a new request if that is meant.`,
  );
}

async function settle(
  caller: Caller,
  row: ApprovalRow,
  status: "approved" | "rejected",
  outcome: Omit<ApprovalDecision, "approver" | "decided_at">,
  { guard, writes = [] }: Pick<Mutation, "guard" | "writes"> = {},
): Promise<Approval> {
  const decision = { approver: partyOf(caller), decided_at: now(), ...outcome };
  const settled = presentApproval({ ...row, status, decision });
  const thisRow = eq(approvals.seq, row.seq);
  await commit(caller, {
    event: { id: decisionEventId(row.id), type: `approval.${status}`, subject: row.id, data: decisionRecord(settled) },
    guard: and(rowExists(approvals, thisRow, eq(approvals.status, "pending")), guard),
    writes: [caller.db.update(approvals).set({ status, decision }).where(thisRow), ...writes],
    conflict: () => changedMeanwhile(row.id),
  });
  return settled;
}

/** Only an approved request has a pack, so one that verifies can never be taken for an approval that was not given. */
export async function approvalEvidence(caller: Caller, row: ApprovalRow, query: z.output<typeof EvidenceQuery>) {
  const { id, status } = row;
  const { template_id, template_version, report_id, run_id } = row.request;
  if (status !== "approved" || !report_id || !run_id) {
    const cause = status === "approved" ? "cited no report" : `is ${status}`;
    const message = `${id} ${cause}, and only an approved request that cites a report has evidence. Its rows are in GET /v1/audit.`;
    throw new ApiError("precondition_failed", message);
  }
  const [run, { report }, { version }] = await Promise.all([
    loadUncheckedRun(caller, run_id),
    loadUncheckedReport(caller, report_id),
    loadTemplateVersion(caller, template_id, template_version),
  ]);
  const { actor, digest, event_id } = version;
  const sections: ApprovalSections = {
    approval: presentApproval(row),
    template: { id: template_id, version: template_version, actor, digest, messages: visibleMessages(caller, version) },
    report: withDigest(report),
  };
  return evidenceResponse(caller, run, query, {
    object: APPROVAL_EVIDENCE,
    sections,
    eventIds: [event_id, reportEventId(report_id), requestEventId(id), decisionEventId(id)],
    problems: (rows) => (matchesLog(sections, rows) ? [] : [APPROVAL_EDITED]),
  });
}

const APPROVAL_EDITED: Problem = { seq: null, kind: "approval_edited" };

function matchesLog(sections: ApprovalSections, rows: AuditRow[]): boolean {
  try {
    return recordFailures(sections, rows).length === 0;
  } catch {
    // A section is malformed, or a row is of another type than the sections say.
    return false;
  }
}
