import { z } from "zod";
import { sha256Hex } from "../digest.ts";
import { ModelPin, Strategy } from "../run/model-pin.ts";
import { Warning } from "../run/spec.ts";

export const Party = z
  .object({
    actor: z.string(),
    key_id: z.string(),
    key_issued_by: z.string().describe("The admin who issued the key."),
  })
  .meta({ id: "Party" });
export type Party = z.infer<typeof Party>;

export const ApprovalStatus = z.enum(["pending", "approved", "rejected", "withdrawn"]);
export type ApprovalStatus = z.infer<typeof ApprovalStatus>;

export const ApprovalKind = z.enum(["template", "model", "routing_policy"]);
export type ApprovalKind = z.infer<typeof ApprovalKind>;

export const Served = z.object({
  models: z.array(z.string()).describe("What a call with this `template_id` may name, which may include `auto`."),
  auto_route: z.array(z.string()).describe("The models that `auto` tries for it, in order."),
});
export type Served = z.infer<typeof Served>;

const Policy = z.object({ id: z.string(), models: z.array(z.string()), strategy: Strategy });

const Promoted = z.object({
  subject: z.string().describe("The model's name, or the policy's id."),
  digest: z.string().describe("Equal for requests that ask for the same thing."),
  affected: z
    .array(z.object({ project_id: z.string(), template_id: z.string(), template_version: z.int() }))
    .describe("The published versions that it would serve, when it was requested."),
});

export const Promotion = z
  .discriminatedUnion("kind", [
    Promoted.extend({
      kind: z.literal("model"),
      from: ModelPin,
      to: ModelPin,
      staged_id: z.string(),
      api_key_changed: z.boolean(),
    }),
    Promoted.extend({ kind: z.literal("routing_policy"), from: Policy.nullable(), to: Policy }),
  ])
  .meta({ id: "Promotion" });
export type Promotion = z.infer<typeof Promotion>;

/**
 * What was asked for. The request's audit row holds exactly this. In a promotion, the project and the template are
 * those of its report.
 */
export const ApprovalRequest = z.object({
  kind: ApprovalKind.optional().describe("If absent, `template`."),
  promotion: Promotion.optional().describe("The change, unless it is a template's."),
  project_id: z.string(),
  template_id: z.string(),
  template_version: z.int(),
  template_digest: z.string(),
  author: z.string().describe("Who wrote that version, staged the pin or made the policy."),
  requester: Party,
  published_version_at_request: z.int().nullable(),
  evals_required: z.boolean().describe("The project's setting when the request was made."),
  report_id: z.string().nullable(),
  report_digest: z.string().nullable(),
  report_passed: z.boolean().nullable(),
  run_id: z.string().nullable().describe("The report's run."),
  warnings: z.array(Warning).describe("What the approver should weigh, in any of the runs that the request rests on."),
});
export type ApprovalRequest = z.infer<typeof ApprovalRequest>;

export const ApprovalDecision = z.object({
  approver: Party.describe("Who approved, rejected or withdrew it."),
  decided_at: z.string(),
  comment: z.string().nullable(),
  published_version_at_decision: z.int().nullable().describe("The version that an approval replaced."),
  checked_run_ids: z.array(z.string()).describe("Under `evals_required`, the passing run of each suite."),
});
export type ApprovalDecision = z.infer<typeof ApprovalDecision>;

export const Approval = z.object({
  id: z.string(),
  object: z.literal("assay.approval"),
  created_at: z.string(),
  status: ApprovalStatus,
  ...ApprovalRequest.shape,
  ...ApprovalDecision.shape,
  approver: ApprovalDecision.shape.approver.nullable(),
  decided_at: ApprovalDecision.shape.decided_at.nullable(),
});
export type Approval = z.infer<typeof Approval>;

export const kindOfRequest = ({ promotion }: ApprovalRequest): ApprovalKind => promotion?.kind ?? "template";

export const stagedEventId = (stagedId: string) => `${stagedId}.staged`;
export const requestEventId = (approvalId: string) => `${approvalId}.requested`;
export const decisionEventId = (approvalId: string) => `${approvalId}.decided`;

/** What the decision's audit row holds. A comment may quote a case, so only its digest goes there. */
export function decisionRecord(approval: Approval) {
  const { template_id, template_version, approver, decided_at, comment, checked_run_ids } = approval;
  return {
    ...{ template_id, template_version, approver, decided_at, checked_run_ids },
    published_version_at_decision: approval.published_version_at_decision,
    comment_digest: comment && sha256Hex(comment),
  };
}

/** Ignores case, Unicode form, spacing and invisible characters, none of which makes another person. */
export function isSameActor(a: string, b: string): boolean {
  return foldActor(a) === foldActor(b);
}

function foldActor(actor: string): string {
  const visible = actor.normalize("NFKD").replace(/[\p{Default_Ignorable_Code_Point}\s]/gu, "");
  // Lower case first, so that ẞ reaches SS by way of ß.
  return visible.toLowerCase().toUpperCase().normalize("NFKD");
}
