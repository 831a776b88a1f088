import { AUTO, type ModelPin } from "../core/run/model-pin.ts";
import { DEFAULT_PROJECT_ID } from "../core/schemas/fields.ts";
import { compileTemplate } from "../core/templates.ts";
import { invalid } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import type { NewLog } from "../platform/log-store.ts";
import { readAhead } from "../platform/read-ahead.ts";
import { requireSameProject } from "../platform/rows.ts";
import { cachedSetting } from "../platform/settings-cache.ts";
import { loadTemplate, loadTemplateVersion } from "../platform/template-store.ts";
import { loadProject, loadWorkspace, type Tenant } from "../platform/tenant.ts";
import { type CallRecord, recordCall } from "./call-records.ts";
import { type Completion, complete, type ModelCall } from "./complete.ts";
import { type Embeddings, embed } from "./embeddings.ts";
import { credentialsOf } from "./pins.ts";
import type { EmbeddingRequest } from "./providers/adapter.ts";
import { loggedParams } from "./replay.ts";
import type { ChatRequest, Params } from "./request.ts";
import { resolveModels } from "./routing.ts";
import { clearedRoute, notCleared } from "./serving.ts";
import { ThinkingSeal } from "./signed-thinking.ts";

/** What a caller asks for. */
export interface ProductionRequest extends ChatRequest {
  model: string;
  template_id?: string | null;
  variables?: Params | null;
  metadata?: Params;
  /** What the caller sent that the gateway's own form has no place for. */
  leftOut?: ReadonlySet<string>;
}

/** Where a call belongs. */
export interface Origin {
  requestId: string;
  projectId: string | undefined;
  tag: string | null;
  conversation_id: string | null;
}

type Settings = Awaited<ReturnType<typeof readSettings>>["settings"];

const PICKS_UPSTREAM = "would choose where the call goes. Put it in the model's params, or use a routing policy";
const STATEFUL = "needs stored state, and Assay keeps none. Send the whole conversation with each call";
const LEGACY = "is not supported. Use tools and tool_choice";

/** Fields that cannot be passed on. */
const REFUSED_FIELDS = new Map([
  ...[
    "models",
    "route",
    "provider",
    "fallbacks",
    "api_base",
    "base_url",
    "inference_geo",
    "workspace_id",
    "storage_routing",
  ].map((name) => [name, PICKS_UPSTREAM] as const),
  ["previous_response_id", STATEFUL],
  ["conversation", STATEFUL],
  ["thread", STATEFUL],
  ["functions", LEGACY],
  ["function_call", LEGACY],
  ["audio", "is not supported, because spoken answers can be neither restored nor judged. Remove it"],
]);

/** A production call: the path that evals take, and then usage and the log. */
export class ProductionCall {
  readonly requestId: string;
  /** The pin being tried, which in the end is the one that served. */
  model = "";
  /** What the request held that this pin is not sent. */
  leftOut: string[] = [];
  /** Set when logging is on and the log could not be stored. */
  logFailed = false;
  readonly #tenant: Tenant;
  readonly #origin: Origin;
  readonly #settings: Settings;
  readonly #request: ProductionRequest;

  /** Applies today's settings. Whatever is refused is refused here, before anything is sent. */
  static async prepare(tenant: Tenant, origin: Origin, request: ProductionRequest): Promise<ProductionCall> {
    requireSendable(request.params ?? {});
    const { messages, settings } = await promptOf(tenant, origin.projectId, request);
    return new ProductionCall(tenant, origin, settings, { ...request, messages });
  }

  private constructor(tenant: Tenant, origin: Origin, settings: Settings, request: ProductionRequest) {
    this.requestId = origin.requestId;
    this.#tenant = tenant;
    this.#origin = origin;
    this.#settings = settings;
    this.#request = request;
  }

  /**
   * Resolves once the usage and the log are stored, so that whoever has the whole reply can label or erase it.
   * `beforeLog` throws for a reply that the caller cannot be given, which is then metered but not logged.
   */
  async run(
    signal: AbortSignal,
    beforeLog: (completion: Completion) => unknown,
    onDelta?: ModelCall["onDelta"],
  ): Promise<Completion> {
    const { project, isLogged, ...call } = this.#settings;
    const meter = new Meter(this.#tenant, this.requestId, project.id);
    let log: NewLog | null = null;
    try {
      const completion = await complete({
        ...call,
        request: this.#request,
        thinkingSeal: new ThinkingSeal(this.#tenant, project.id),
        signal,
        onDelta,
        admit: async ({ name }, leftOut) => {
          this.model = name;
          this.leftOut = [...new Set([...(this.#request.leftOut ?? []), ...leftOut])];
          return { release() {} };
        },
        onCutShort: meter.addCutShort,
      });
      meter.add(completion);
      if (isLogged) {
        beforeLog(completion);
        log = this.#logOf(completion);
      }
      return completion;
    } finally {
      const { usage } = meter;
      if (usage.length > 0) this.logFailed = !(await recordCall(this.#tenant, project, { usage, log }));
    }
  }

  #logOf({ reply, served_by, usage }: Completion): NewLog {
    const { messages, tools, metadata } = this.#request;
    const { tag, conversation_id } = this.#origin;
    const params = loggedParams(this.#request);
    const content = { messages, tools, params, metadata, response: reply.message, finish_reason: reply.finish_reason };
    return { tag, conversation_id, request_id: this.requestId, model: served_by, usage, content };
  }
}

/** Embeds texts under the project's residency and redaction, and meters the call. It is never logged. */
export async function embedInProduction(
  tenant: Tenant,
  { requestId, projectId = DEFAULT_PROJECT_ID }: Origin,
  { model, ...request }: EmbeddingRequest & { model: string },
  signal: AbortSignal,
): Promise<Embeddings> {
  if (model === AUTO)
    throw invalid("Different models' vectors cannot be compared, so auto cannot embed. Name a model.", "model");
  requireSendable(request.params);
  const { project, route, credentials, redaction } = await loadSettings(tenant, projectId, model);
  const meter = new Meter(tenant, requestId, projectId);
  try {
    const call = { credentials, redaction, signal, onCutShort: meter.addCutShort };
    const embeddings = await embed(call, route[0] as ModelPin, request);
    meter.add(embeddings);
    return embeddings;
  } finally {
    if (meter.usage.length > 0) await recordCall(tenant, project, { usage: meter.usage, log: null });
  }
}

/** The usage of one call: a row for each upstream request that may be billed. */
class Meter {
  readonly usage: CallRecord["usage"] = [];
  readonly #requestId: string;
  readonly #owner: { workspace_id: string; project_id: string };

  constructor({ workspaceId }: Tenant, requestId: string, projectId: string) {
    this.#requestId = requestId;
    this.#owner = { workspace_id: workspaceId, project_id: projectId };
  }

  add({ served_by, usage, cost_usd }: Pick<Completion, "served_by" | "usage" | "cost_usd">): void {
    this.usage.push({
      ...this.#owner,
      id: this.usage.length === 0 ? this.#requestId : `${this.#requestId} ${this.usage.length}`,
      at: now(),
      eval_run_id: null,
      model: served_by,
      calls: 1,
      input_tokens: usage?.input_tokens ?? 0,
      output_tokens: usage?.output_tokens ?? 0,
      cost_usd,
    });
  }

  readonly addCutShort = ({ name }: ModelPin): void => this.add({ served_by: name, usage: null, cost_usd: null });
}

function requireSendable(params: Params): void {
  if ((params.n ?? 1) !== 1)
    throw invalid("The field n must be 1. A call gives one answer. Make a call for each.", "n");
  for (const [name, value] of Object.entries(params)) {
    const refusal = value !== null && REFUSED_FIELDS.get(name);
    if (refusal) throw invalid(`The field ${name} ${refusal}.`, name);
  }
}

async function readSettings(caller: Tenant, projectId: string, model: string) {
  const tenant = await readAhead(caller, { project_id: projectId, arms: [model] });
  const workspace = await loadWorkspace(tenant);
  const project = await loadProject(tenant, projectId, "X-Assay-Project");
  const { models, policyId } = await resolveModels(tenant, project, model);
  const settings = {
    project,
    isLogged: workspace.request_logging,
    route: models.map(({ pin }) => pin),
    credentials: credentialsOf(tenant, models),
    redaction: project.redact_pii ? { terms: project.pii_terms } : null,
  };
  return { settings, policyId };
}

async function loadSettings(tenant: Tenant, projectId: string, model: string): Promise<Settings> {
  const key = `${tenant.workspaceId}\nroute\n${projectId}\n${model}`;
  return (await cachedSetting(tenant.env, key, () => readSettings(tenant, projectId, model))).settings;
}

/** The published version with the route that may serve it. They are cached as one, since each is right only with the other. */
async function readPublished(tenant: Tenant, id: string, model: string, projectId: string | undefined) {
  for (;;) {
    const { template, version } = await loadTemplateVersion(tenant, id, "published", "template_id");
    if (projectId) requireSameProject(template, projectId, "X-Assay-Project");
    const { settings, policyId } = await readSettings(tenant, template.project_id, model);
    const clearance = settings.project.evals_required ? template.clearance : null;
    const route = clearance ? clearedRoute(clearance, model, { pins: settings.route, policyId }) : settings.route;
    const published = { render: compileTemplate(version.messages), settings: { ...settings, route } };
    if (route.length === settings.route.length) return published;
    // A promotion may have landed between those reads, and left a new pin beside an old clearance.
    if ((await loadTemplate(tenant, id)).clearance?.id !== clearance?.id) continue;
    if (route.length > 0) return published;
    throw await notCleared(tenant, template, model);
  }
}

/** The messages, and the project's region, redaction and routing that apply to them. */
async function promptOf(tenant: Tenant, projectId: string | undefined, request: ProductionRequest) {
  // Typed clients insist on `messages`, so an empty list may accompany a template.
  const { model, messages, template_id, variables } = request;
  if (!template_id) {
    if (variables) throw invalid("variables fill a template. Add template_id, or remove them.", "variables");
    if (messages.length === 0) throw invalid("There is no prompt. Send messages or input, or template_id.", "messages");
    return { messages, settings: await loadSettings(tenant, projectId ?? DEFAULT_PROJECT_ID, model) };
  }
  if (messages.length > 0) throw invalid("template_id replaces messages. Send only one of them.", "template_id");
  const key = `${tenant.workspaceId}\ntemplate\n${template_id}\n${model}\n${projectId ?? ""}`;
  const { render, settings } = await cachedSetting(tenant.env, key, () =>
    readPublished(tenant, template_id, model, projectId),
  );
  return { messages: render(variables ?? {}), settings };
}
