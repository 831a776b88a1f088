import { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { Message } from "../core/chat.ts";
import { MAX_TEMPLATE_MESSAGES } from "../core/limits.ts";
import { chosenId, Name, ProjectId, queryNumber, resource } from "../core/schemas/fields.ts";
import { Serving } from "../core/schemas/serving.ts";
import { loadRoutings, type Routing, servedUnder } from "../gateway/serving.ts";
import { publicFields } from "../platform/rows.ts";
import type { TemplateRow, TemplateVersionRow } from "../platform/template-store.ts";
import type { Tenant } from "../platform/tenant.ts";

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
    serving: Serving.nullable().describe(
      "What serves the published version. Null unless the project has `evals_required`.",
    ),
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

function servingOf({ published_version, clearance }: TemplateRow, routing: Routing): Serving | null {
  if (published_version === null || !routing.project.evals_required) return null;
  if (!clearance) return { status: "untested", models: null, auto_route: [], overrides: [] };
  const { overrides } = clearance;
  return { status: overrides.length > 0 ? "overridden" : "tested", ...servedUnder(clearance, routing), overrides };
}

export async function presentTemplates(
  tenant: Tenant,
  rows: TemplateRow[],
): Promise<z.infer<typeof TemplateSummary>[]> {
  const published = rows.filter(({ published_version }) => published_version !== null);
  const routingOf = published.length > 0 && (await loadRoutings(tenant, published));
  return rows.map((row) => {
    const { clearance, overridden_at, ...fields } = publicFields(row);
    const serving = routingOf ? servingOf(row, routingOf(row)) : null;
    return { ...fields, object: "assay.template", status: statusOf(row, row.version), serving };
  });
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

export const VersionNumber = z.int().min(1);

export const PublishRequest = z.strictObject({
  version: VersionNumber.optional().describe("Default: the latest."),
  report_id: Name.optional().describe("A report on that version. Required under `evals_required`."),
});
export type PublishRequest = z.infer<typeof PublishRequest>;

export const ReadinessQuery = z.strictObject({ version: queryNumber(VersionNumber).optional() });

export const SuiteStanding = z
  .object({
    template_id: z.string(),
    suite_id: z.string(),
    run_id: z.string().nullable(),
    blocker: z.string().nullable(),
  })
  .meta({ id: "SuiteStanding" });
export type SuiteStanding = z.infer<typeof SuiteStanding>;

export const Readiness = z
  .object({
    object: z.literal("assay.template.readiness"),
    template_id: z.string(),
    version: z.int(),
    evals_required: z.boolean(),
    dual_control: z.boolean(),
    ready: z.boolean().describe("Whether the suites vouch for the version. Only `evals_required` enforces it."),
    blockers: z.array(z.string()),
    suites: z.array(SuiteStanding).describe("Each suite that has thresholds, with its latest run of the version."),
    serves: z
      .array(z.string())
      .describe("Once the suites have passed, the models that could serve it under `evals_required`."),
  })
  .meta({ id: "Readiness" });
export type Readiness = z.infer<typeof Readiness>;
