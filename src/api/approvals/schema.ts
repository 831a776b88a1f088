import { z } from "zod";
import { type Approval, ApprovalStatus, type Party } from "../../core/report/approval.ts";
import { MAX_COMMENT_LENGTH } from "../../platform/limits.ts";
import type { ApprovalRow } from "../../platform/schema/approvals.ts";
import type { Caller } from "../http/caller.ts";
import { Name, ProjectPageQuery, queryNumber } from "../http/fields.ts";

const VersionNumber = z.int().min(1);

export const PublishRequest = z.strictObject({
  version: VersionNumber.optional().describe("Default: the latest."),
  report_id: Name.optional().describe("A report on that version. Required under `evals_required`."),
});
export type PublishRequest = z.infer<typeof PublishRequest>;

export const DecisionBody = z.strictObject({ comment: z.string().min(1).max(MAX_COMMENT_LENGTH).optional() });

export const ApprovalListQuery = ProjectPageQuery.extend({
  status: ApprovalStatus.optional(),
  template_id: Name.optional(),
});

export const ReadinessQuery = z.strictObject({ version: queryNumber(VersionNumber).optional() });

export const Readiness = z
  .object({
    object: z.literal("assay.template.readiness"),
    template_id: z.string(),
    version: z.int(),
    evals_required: z.boolean(),
    dual_control: z.boolean(),
    ready: z.boolean().describe("Whether the suites vouch for the version. Only `evals_required` enforces it."),
    blockers: z.array(z.string()),
    suites: z
      .array(z.object({ suite_id: z.string(), run_id: z.string().nullable(), blocker: z.string().nullable() }))
      .describe("Each suite that has thresholds, with its latest run of the version."),
  })
  .meta({ id: "Readiness" });
export type Readiness = z.infer<typeof Readiness>;

const UNDECIDED = {
  approver: null,
  decided_at: null,
  comment: null,
  published_version_at_decision: null,
  checked_run_ids: [],
};

export function presentApproval(row: Omit<ApprovalRow, "seq">): Approval {
  const { id, created_at, status, request, decision } = row;
  return { id, object: "assay.approval", created_at, status, ...request, ...(decision ?? UNDECIDED) };
}

export function partyOf({ actor, keyId, issuedBy }: Caller): Party {
  return { actor, key_id: keyId, key_issued_by: issuedBy };
}
