import { DEFAULT_PROJECT_ID } from "../core/schemas/fields.ts";
import { compileTemplate } from "../core/templates.ts";
import { invalid } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import type { NewLog } from "../platform/log-store.ts";
import { requireSameProject } from "../platform/rows.ts";
import { cachedSetting } from "../platform/settings-cache.ts";
import { loadTemplateVersion } from "../platform/template-store.ts";
import { loadProject, loadWorkspace, type Tenant } from "../platform/tenant.ts";
import { type CallRecord, recordCall } from "./call-records.ts";
import { type Completion, complete, type ModelCall } from "./complete.ts";
import { credentialsOf } from "./pins.ts";
import { type ChatRequest, type Params, replayedParams } from "./request.ts";
import { resolveModels } from "./routing.ts";

/** What a caller asks for. */
export interface ProductionRequest extends ChatRequest {
  model: string;
  template_id?: string | null;
  variables?: Params | null;
  metadata?: Params;
}

/** Where a call belongs. */
export interface Origin {
  requestId: string;
  projectId: string | undefined;
  tag: string | null;
  conversation_id: string | null;
}

type Settings = Awaited<ReturnType<typeof loadSettings>>;

const PICKS_UPSTREAM = "would choose where the call goes. Put it in the model's params, or use a routing policy";
const LEGACY = "is not supported. Use tools and tool_choice";

/** Fields that cannot be passed on. */
const REFUSED_FIELDS = new Map([
  ...["models", "route", "provider", "fallbacks", "api_base", "base_url", "inference_geo", "workspace_id"].map(
    (name) => [name, PICKS_UPSTREAM] as const,
  ),
  ["functions", LEGACY],
  ["function_call", LEGACY],
  ["audio", "is not supported, because spoken answers can be neither restored nor judged. Remove it"],
]);

/** A production call: the path that evals take, and then usage and the log. */
export class ProductionCall {
  readonly requestId: string;
  /** The pin being tried, which in the end is the one that served. */
  model = "";
  /** Set when logging is on and the log could not be stored. */
  logFailed = false;
  readonly #tenant: Tenant;
  readonly #origin: Origin;
  readonly #settings: Settings;
  readonly #request: ProductionRequest;

  /** Applies today's settings. Whatever is refused is refused here, before anything is sent. */
  static async prepare(tenant: Tenant, origin: Origin, request: ProductionRequest): Promise<ProductionCall> {
    for (const [name, value] of Object.entries(request.params ?? {})) {
      const refusal = value !== null && REFUSED_FIELDS.get(name);
      if (refusal) throw invalid(`The field ${name} ${refusal}.`, name);
    }
    const { messages, projectId } = await promptOf(tenant, origin.projectId, request);
    const settings = await loadSettings(tenant, projectId, request.model);
    return new ProductionCall(tenant, origin, settings, { ...request, messages });
  }

  private constructor(tenant: Tenant, origin: Origin, settings: Settings, request: ProductionRequest) {
    this.requestId = origin.requestId;
    this.#tenant = tenant;
    this.#origin = origin;
    this.#settings = settings;
    this.#request = request;
  }

  /** Resolves once the usage and the log are stored, so that whoever has the whole reply can label or erase it. */
  async run(signal: AbortSignal, onDelta?: ModelCall["onDelta"]): Promise<Completion> {
    const { project, isLogged, ...call } = this.#settings;
    const record: CallRecord = { usage: [], log: null };
    try {
      const completion = await complete({
        ...call,
        request: this.#request,
        signal,
        onDelta,
        admit: async ({ name }) => {
          this.model = name;
          return { responded() {}, release() {} };
        },
        onCutShort: ({ name }) => this.#meter(record, { served_by: name, usage: null, cost_usd: null }),
      });
      this.#meter(record, completion);
      if (isLogged) record.log = this.#logOf(completion);
      return completion;
    } finally {
      if (record.usage.length > 0) this.logFailed = !(await recordCall(this.#tenant, project, record));
    }
  }

  #meter(
    { usage: rows }: CallRecord,
    { served_by, usage, cost_usd }: Pick<Completion, "served_by" | "usage" | "cost_usd">,
  ): void {
    rows.push({
      id: rows.length === 0 ? this.requestId : `${this.requestId} ${rows.length}`,
      workspace_id: this.#tenant.workspaceId,
      project_id: this.#settings.project.id,
      at: now(),
      eval_run_id: null,
      model: served_by,
      calls: 1,
      input_tokens: usage?.input_tokens ?? 0,
      output_tokens: usage?.output_tokens ?? 0,
      cost_usd,
    });
  }

  #logOf({ reply, served_by, usage }: Completion): NewLog {
    const { messages, tools, max_tokens, metadata } = this.#request;
    const { tag, conversation_id } = this.#origin;
    const params = replayedParams({ ...this.#request.params, max_tokens });
    const content = { messages, tools, params, metadata, response: reply.message, finish_reason: reply.finish_reason };
    return { tag, conversation_id, request_id: this.requestId, model: served_by, usage, content };
  }
}

function loadSettings(tenant: Tenant, projectId: string, model: string) {
  return cachedSetting(tenant.env, `${tenant.workspaceId}\nroute\n${projectId}\n${model}`, async () => {
    const [workspace, project] = await Promise.all([
      loadWorkspace(tenant),
      loadProject(tenant, projectId, "X-Assay-Project"),
    ]);
    const { models } = await resolveModels(tenant, project, model);
    return {
      project,
      isLogged: workspace.request_logging,
      route: models.map(({ pin }) => pin),
      credentials: credentialsOf(tenant, models),
      redaction: project.redact_pii ? { terms: project.pii_terms } : null,
    };
  });
}

/** The messages, and the project whose region, redaction and routing apply to them. */
async function promptOf(tenant: Tenant, projectId: string | undefined, request: ProductionRequest) {
  // Typed clients insist on `messages`, so an empty list may accompany a template.
  const { messages, template_id, variables } = request;
  if (!template_id) {
    if (variables) throw invalid("variables fill a template. Add template_id, or remove them.", "variables");
    if (messages.length === 0) throw invalid("There is no prompt. Send messages, or template_id.", "messages");
    return { messages, projectId: projectId ?? DEFAULT_PROJECT_ID };
  }
  if (messages.length > 0) throw invalid("template_id replaces messages. Send only one of them.", "template_id");
  const { template, render } = await cachedSetting(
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
