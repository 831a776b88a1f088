import { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { Message } from "../core/chat.ts";
import { MAX_COMMENT_LENGTH, MAX_TEMPLATE_MESSAGES } from "../core/limits.ts";
import { type Approval, ApprovalStatus, type Party } from "../core/report/approval.ts";
import { chosenId, Name, ProjectId, ProjectPageQuery, queryNumber, resource } from "../core/schemas/fields.ts";
import { publicFields } from "../platform/rows.ts";
import type { ApprovalRow } from "../platform/schema/publishing.ts";
import type { TemplateRow, TemplateVersionRow } from "../platform/template-store.ts";

/** Strict, so that a misspelled `content` is not an empty message. */
const TemplateMessage = z
  .strictObject({ ...Message.shape, name: Name.optional() })
  .refine(({ content, tool_calls }) => content?.length || tool_calls?.length, "Must have content");

export const NewVersion = z.strictObject({
  messages: z.array(TemplateMessage).min(1).max(MAX_TEMPLATE_MESSAGES).optional(),
  prompt: z.string().min(1).optional().describe("In place of `messages`: one user message."),
});

export const NewTemplate = NewVersion.extend({ id: chosenId("tpl"), project_id: ProjectId, name: Name });

const Status = z.enum(["draft", "published"]);
const messages = z.array(Message).nullable().describe("Null without the scope `content:read`.");

export const TemplateSummary = resource("assay.template")
  .extend({
    project_id: z.string(),
    name: z.string(),
    version: z.int().describe("The latest."),
    status: Status.describe("Whether the latest version is the published one."),
    published_version: z.int().nullable(),
  })
  .meta({ id: "TemplateSummary" });

export const Template = TemplateSummary.extend({ messages }).meta({ id: "Template" });

export const VersionSummary = z
  .object({
    object: z.literal("assay.template.version"),
    template_id: z.string(),
    version: z.int(),
    status: Status,
    created_at: z.string(),
    actor: z.string().describe("The author."),
    digest: z.string().describe("The SHA-256 of the messages in their RFC 8785 form."),
  })
  .meta({ id: "TemplateVersionSummary" });

export const Version = VersionSummary.extend({ messages }).meta({ id: "TemplateVersion" });

const statusOf = (template: TemplateRow, version: number) =>
  template.published_version === version ? "published" : "draft";

export function presentTemplate(row: TemplateRow): z.infer<typeof TemplateSummary> {
  return { ...publicFields(row), object: "assay.template", status: statusOf(row, row.version) };
}

export function presentVersion(
  template: TemplateRow,
  { version, created_at, actor, digest }: Pick<TemplateVersionRow, "version" | "created_at" | "actor" | "digest">,
): z.infer<typeof VersionSummary> {
  const status = statusOf(template, version);
  return { object: "assay.template.version", template_id: template.id, version, status, created_at, actor, digest };
}

export function visibleMessages(caller: Caller, version: TemplateVersionRow): Message[] | null {
  return caller.permissions.has("content:read") ? version.messages : null;
}

const VersionNumber = z.int().min(1);

export const PublishRequest = z.strictObject({
  version: VersionNumber.optional().describe("Default: the latest."),
  report_id: Name.optional().describe("A report on that version. Required under `evals_required`."),
});
export type PublishRequest = z.infer<typeof PublishRequest>;

export const DecisionBody = z.strictObject({ comment: z.string().min(1).max(MAX_COMMENT_LENGTH).optional() });

export const ApproveBody = DecisionBody.extend({
  published_version: VersionNumber.nullable()
    .optional()
    .describe("The version that you compared with, or null for none. If another is published now, the answer is 409."),
});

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
