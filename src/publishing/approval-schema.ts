import { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { MAX_COMMENT_LENGTH } from "../core/limits.ts";
import { Approval, ApprovalKind, ApprovalStatus, type Party, Served } from "../core/report/approval.ts";
import { Name, ProjectPageQuery } from "../core/schemas/fields.ts";
import type { ApprovalRow } from "../platform/schema/publishing.ts";
import { SuiteStanding, VersionNumber } from "./template-schema.ts";

export const DecisionBody = z.strictObject({ comment: z.string().min(1).max(MAX_COMMENT_LENGTH).optional() });

export const ApproveBody = DecisionBody.extend({
  live_state: Name.optional().describe(
    "The approval's `live_state` when you reviewed it. If it has changed, the answer is 409.",
  ),
  published_version: VersionNumber.nullable()
    .optional()
    .describe("The version that you compared with, or null for none. If another is published now, the answer is 409."),
});

export const ApprovalListQuery = ProjectPageQuery.extend({
  status: ApprovalStatus.optional(),
  kind: ApprovalKind.optional().describe("Default: `template` if `template_id` is given, and otherwise all."),
  template_id: Name.optional(),
});

/** How a request stands today. */
export const Review = z.object({
  live_state: z.string().describe("Stands for what approving would replace, and for what would serve afterwards."),
  blockers: z.array(z.string()).describe("Why approving would be refused now."),
  suites: z.array(SuiteStanding).describe("Each suite that bears on it, with the run that counts."),
  serves: z
    .array(Served.extend({ template_id: z.string() }))
    .describe("Under `evals_required`, what would serve each template, once nothing blocks it."),
  rejections: z
    .array(
      z.object({
        id: z.string(),
        actor: z.string(),
        decided_at: z.string(),
        comment: z.string().nullable(),
        template_version: z.int(),
      }),
    )
    .describe("Of the same messages, pin or policy, under any version or id. The newest first."),
});
export type Review = z.infer<typeof Review>;

export const ShownApproval = Approval.extend({ kind: ApprovalKind, ...Review.partial().shape })
  .describe("`live_state`, `blockers`, `suites`, `serves` and `rejections` come when a pending one is read by its id.")
  .meta({ id: "Approval" });
export type ShownApproval = z.infer<typeof ShownApproval>;

export const PromotionReadiness = z
  .object({
    object: z.literal("assay.promotion.readiness"),
    ready: z.boolean().describe("Whether every affected suite has passed on the change."),
    dual_control: z.boolean().describe("Whether promoting it takes a second actor."),
    blockers: z.array(z.string()),
    suites: z.array(SuiteStanding).describe("The affected suites, each with its latest run on the change."),
  })
  .meta({ id: "PromotionReadiness" });
export type PromotionReadiness = z.infer<typeof PromotionReadiness>;

const UNDECIDED = {
  approver: null,
  decided_at: null,
  comment: null,
  published_version_at_decision: null,
  checked_run_ids: [],
};

/** As the audit log and evidence have it. */
export function recordOfApproval(row: Omit<ApprovalRow, "seq">): Approval {
  const { id, created_at, status, request, decision } = row;
  return { id, object: "assay.approval", created_at, status, ...request, ...(decision ?? UNDECIDED) };
}

export function presentApproval(row: Omit<ApprovalRow, "seq">): ShownApproval {
  return { ...recordOfApproval(row), kind: row.kind };
}

export function partyOf({ actor, keyId, issuedBy }: Caller): Party {
  return { actor, key_id: keyId, key_issued_by: issuedBy };
}
