import { DEFAULT_PROJECT_ID } from "../core/schemas/fields.ts";
import { compileTemplate } from "../core/templates.ts";
import { invalid } from "../platform/errors.ts";
import { requireSameProject } from "../platform/rows.ts";
import { untilNextCommit } from "../platform/settings-cache.ts";
import { loadTemplateVersion } from "../platform/template-store.ts";
import { loadProject, loadWorkspace, type Tenant } from "../platform/tenant.ts";
import { type Completion, complete, type ModelCall } from "./complete.ts";
import { logCall } from "./log-writer.ts";
import { meterCall } from "./meter.ts";
import { credentialsOf } from "./pins.ts";
import { type ChatRequest, type Params, replayedParams } from "./request.ts";
import { resolveModels } from "./routing.ts";
import { flushIfStopping } from "./stopping.ts";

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

  /** Resolves once the next request would find the log, so that whoever has the whole reply can label or erase it. */
  async run(signal: AbortSignal, onDelta?: ModelCall["onDelta"]): Promise<Completion> {
    const { project, isLogged, ...call } = this.#settings;
    const ids = { requestId: this.requestId, projectId: project.id };
    let hasBegun = false;
    const completion = await complete({
      ...call,
      request: this.#request,
      signal,
      admit: async ({ name }) => {
        this.model = name;
        return { responded() {}, release() {} };
      },
      onDelta:
        onDelta &&
        ((delta) => {
          hasBegun = true;
          onDelta(delta);
        }),
    }).catch((error: unknown) => {
      // A provider bills for a reply that was cut short, but never gets to say how much.
      const wasCutShort = hasBegun || (signal.aborted && this.model !== "");
      if (wasCutShort) meterCall(this.#tenant, ids, { served_by: this.model, usage: null, cost_usd: null });
      throw error;
    });
    meterCall(this.#tenant, ids, completion);
    if (isLogged) await this.#log(completion);
    await flushIfStopping(this.#tenant.env);
    return completion;
  }

  async #log({ reply, served_by, usage }: Completion): Promise<void> {
    const { messages, tools, max_tokens, metadata } = this.#request;
    const { tag, conversation_id } = this.#origin;
    const params = replayedParams({ ...this.#request.params, max_tokens });
    const content = { messages, tools, params, metadata, response: reply.message, finish_reason: reply.finish_reason };
    const log = { tag, conversation_id, request_id: this.requestId, model: served_by, usage, content };
    this.logFailed = !(await logCall(this.#tenant, this.#settings.project, log));
  }
}

function loadSettings(tenant: Tenant, projectId: string, model: string) {
  return untilNextCommit(tenant.env, `${tenant.workspaceId}\nroute\n${projectId}\n${model}`, async () => {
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
