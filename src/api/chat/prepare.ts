import { isJsonObject } from "../../core/answers/values.ts";
import { DEFAULT_PROJECT_ID } from "../../core/schemas/fields.ts";
import { compileTemplate } from "../../core/templates.ts";
import type { ModelCall } from "../../gateway/complete.ts";
import { credentialsOf } from "../../gateway/credentials.ts";
import { lowestLimit } from "../../gateway/request.ts";
import { resolveModels } from "../../gateway/routing.ts";
import { invalid } from "../../platform/errors.ts";
import { requireSameProject } from "../../platform/rows.ts";
import type { ProjectRow } from "../../platform/schema/tenancy.ts";
import { untilNextCommit } from "../../platform/settings-cache.ts";
import { loadTemplateVersion } from "../../platform/template-store.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { loadProject, loadWorkspace } from "../../platform/tenant.ts";
import { type ChatBody, REFUSED_FIELDS } from "./schema.ts";

export interface PreparedCall {
  project: ProjectRow;
  isLogged: boolean;
  call: ModelCall;
  metadata: Record<string, unknown> | undefined;
}

/** Turns a request into a call under today's settings. Whatever is refused is refused here, before anything is sent. */
export async function prepareCall(
  tenant: Tenant,
  projectId: string | undefined,
  body: ChatBody,
): Promise<PreparedCall> {
  const { model, messages, template_id, variables, tools, max_tokens, max_completion_tokens, ...others } = body;
  const { stream, stream_options, n, metadata, ...params } = others;
  for (const [name, value] of Object.entries(params)) {
    const refusal = value !== null && REFUSED_FIELDS.get(name);
    if (refusal) throw invalid(`The field ${name} ${refusal}.`, name);
  }

  const prompt = await promptOf(tenant, projectId, body);
  const { project, isLogged, route, credentials } = await loadSettings(tenant, prompt.projectId, model);
  const request = {
    messages: prompt.messages,
    tools: tools ?? undefined,
    max_tokens: lowestLimit(max_tokens, max_completion_tokens),
    params,
  };
  const redaction = project.redact_pii ? { terms: project.pii_terms } : null;
  return {
    project,
    isLogged,
    metadata: isJsonObject(metadata) ? metadata : undefined,
    call: { route, credentials, redaction, request },
  };
}

function loadSettings(tenant: Tenant, projectId: string, model: string) {
  return untilNextCommit(tenant.env, `${tenant.workspaceId}\nroute\n${projectId}\n${model}`, async () => {
    const [workspace, project] = await Promise.all([
      loadWorkspace(tenant),
      loadProject(tenant, projectId, "X-Assay-Project"),
    ]);
    const { models } = await resolveModels(tenant, project, model);
    const route = models.map(({ pin }) => pin);
    return { project, isLogged: workspace.request_logging, route, credentials: credentialsOf(tenant, models) };
  });
}

/** The messages, and the project whose region, redaction and routing apply to them. */
async function promptOf(tenant: Tenant, projectId: string | undefined, body: ChatBody) {
  // Typed clients insist on `messages`, so an empty list may accompany a template.
  const { template_id, variables } = body;
  const messages = body.messages ?? [];
  if (!template_id) {
    if (variables) throw invalid("variables fill a template. Add template_id, or remove them.", "variables");
    if (messages.length === 0) throw invalid("There is no prompt. Send messages, or template_id.", "messages");
    return { messages, projectId: projectId ?? DEFAULT_PROJECT_ID };
  }
  if (messages.length > 0) throw invalid("template_id replaces messages. Send only one of them.", "template_id");
  const { template, render } = await untilNextCommit(
    tenant.env,
    `${tenant.workspaceId}\ntemplate\n${template_id}`,
    async () => {
      const { template, version } = await loadTemplateVersion(tenant, template_id, "published", "template_id");
      return { template, render: compileTemplate(version.messages) };
    },
  );
  if (projectId) requireSameProject(template, projectId, "X-Assay-Project");
  return { messages: render(variables ?? {}), projectId: template.project_id };
}
