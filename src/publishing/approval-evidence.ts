import type { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { APPROVAL_EVIDENCE, type ApprovalSections } from "../core/proof/approval-bundle.ts";
import type { AuditRow, Problem } from "../core/proof/attestation.ts";
import { recordFailures } from "../core/proof/verify/approval-checks.ts";
import { decisionEventId, requestEventId, stagedEventId } from "../core/report/approval.ts";
import { reportEventId, withDigest } from "../core/report/report.ts";
import { loadUncheckedRun } from "../engine/run-row.ts";
import { ApiError } from "../platform/errors.ts";
import type { ApprovalRow } from "../platform/schema/publishing.ts";
import { loadTemplateVersion } from "../platform/template-store.ts";
import { type EvidenceQuery, evidenceResponse } from "../runs/evidence.ts";
import { recordOfApproval } from "./approval-schema.ts";
import { loadUncheckedReport } from "./reports.ts";
import { visibleMessages } from "./template-schema.ts";

/** Only an approved request has a pack, so one that verifies can never be taken for an approval that was not given. */
export async function approvalEvidence(caller: Caller, row: ApprovalRow, query: z.output<typeof EvidenceQuery>) {
  const { id, status } = row;
  const { template_id, template_version, report_id, run_id, promotion } = row.request;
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
    approval: recordOfApproval(row),
    template: { id: template_id, version: template_version, actor, digest, messages: visibleMessages(caller, version) },
    report: withDigest(report),
  };
  const staging = promotion?.kind === "model" ? [stagedEventId(promotion.staged_id)] : [];
  return evidenceResponse(caller, run, query, {
    object: APPROVAL_EVIDENCE,
    sections,
    eventIds: [event_id, reportEventId(report_id), requestEventId(id), decisionEventId(id), ...staging],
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
