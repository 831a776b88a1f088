import { randomInt } from "node:crypto";
import { compileAssertions } from "../core/assertions/assertions.ts";
import { DEFAULT_CONCURRENCY, DEFAULT_OUTPUT_TOKENS, MAX_ANSWERS } from "../core/limits.ts";
import type { CriterionSnapshot } from "../core/run/criterion.ts";
import type { ModelPin } from "../core/run/model-pin.ts";
import { type Arm, type RunSpec, STORED } from "../core/run/spec.ts";
import type { ArmRequest } from "../core/schemas/runs.ts";
import { compileTemplate } from "../core/templates.ts";
import type { Idempotency, Launch } from "../engine/launch.ts";
import { resolveJudge, resolveRoute } from "../gateway/routing.ts";
import { standingOf } from "../judges/calibration-status.ts";
import { invalid } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import { requireSameProject } from "../platform/rows.ts";
import type { CriterionRow } from "../platform/schema/runs.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import { loadTemplateVersion } from "../platform/template-store.ts";
import type { ActorContext } from "../platform/tenant.ts";
import { loadWorkspace } from "../platform/tenant.ts";
import { prepareSamples, type Render } from "./prepare-samples.ts";
import type { Source } from "./sources.ts";
import { warningsFor } from "./warnings.ts";

type Choices = Partial<
  Pick<
    RunSpec,
    | "name"
    | "eval_kind"
    | "certified"
    | "criterion"
    | "rubric"
    | "judge_model"
    | "assertions"
    | "metrics"
    | "gate"
    | "promote_if"
    | "suite"
    | "seed"
    | "max_output_tokens"
    | "concurrency"
    | "max_cost_usd"
  >
>;

interface Filing {
  purpose?: Launch["purpose"];
  series?: string[];
  idempotency?: Idempotency | null;
}

export const randomSeed = () => randomInt(2 ** 31);

/**
 * Builds the one kind of plan that the engine runs. Evals, suites and calibrations each name their template, judges
 * and arms in that order, and then call `plan`. Each name is resolved once, so all parts of a run agree on it.
 */
export class Planner {
  readonly arms: Arm[] = [];
  readonly #context: ActorContext;
  readonly #project: ProjectRow;
  readonly #pins = new Map<string, ModelPin>();
  readonly #renders = new Map<string, Render>();
  readonly #versions = new Map<string, number>();
  #templateId: string | null = null;
  #policyId: string | null = null;

  constructor(context: ActorContext, project: ProjectRow) {
    this.#context = context;
    this.#project = project;
  }

  /** The template of every arm that names none. Gives the version that was frozen. */
  async useTemplate(id: string, which: number | "latest" = "latest"): Promise<number> {
    this.#templateId = id;
    return this.#template(id, which, "template_id");
  }

  async addJudge(model: string, param = "judge_model"): Promise<ModelPin> {
    return this.#pin(await resolveJudge(this.#context, this.#project, model, param));
  }

  async addCriterion(criterion: CriterionRow, param = "criterion_id"): Promise<CriterionSnapshot> {
    requireSameProject(criterion, this.#project.id, param);
    return (await standingOf(this.#context, criterion, await this.addJudge(criterion.judge_model, param))).snapshot;
  }

  /** `policyId` is a routing policy for `auto` to follow in place of the project's. */
  async addArm(request: ArmRequest, param: string, policyId: string | null = null): Promise<ModelPin[]> {
    const {
      model,
      label = model,
      system = null,
      template_id = this.#templateId,
    } = typeof request === "string" ? { model: request } : request;
    if (this.arms.some((arm) => arm.label === label)) {
      throw invalid(`Two arms are called ${label}. Write one as {model, label} with a label of its own.`, param);
    }
    if (model === STORED && (this.arms.length > 0 || system !== null)) {
      throw invalid(
        `${STORED} stands for answers that already exist, so it can only be the baseline, without a system prompt.`,
        param,
      );
    }
    const route =
      model === STORED ? null : await resolveRoute(this.#context, this.#project, model, { policyId, param });
    const pins = route?.pins.map((pin) => this.#pin(pin)) ?? [];
    const template_version = template_id === null ? null : await this.#template(template_id, "latest", param);
    this.#policyId ??= route?.policyId ?? null;
    this.arms.push({ label, model, route: pins.map(({ name }) => name), system, template_id, template_version });
    return pins;
  }

  async plan(
    source: Source,
    choices: Choices,
    { purpose = "eval", series = [], idempotency = null }: Filing = {},
  ): Promise<Launch> {
    const run = await this.#freeze(source, choices);
    compileAssertions(run.assertions);
    if (run.sample_count * run.arms.length > MAX_ANSWERS) {
      const most = Math.floor(MAX_ANSWERS / run.arms.length);
      throw invalid(
        `Samples × arms is over ${MAX_ANSWERS}. With ${run.arms.length} arms, set sample_count to ${most} or less.`,
        "sample_count",
      );
    }
    requirePrices(run.model_pins, run.max_cost_usd);
    const isCalibration = purpose === "calibration";
    if (!isCalibration) run.warnings.push(...warningsFor(run));
    return {
      ...{ run, purpose, series, idempotency },
      piiTerms: this.#project.pii_terms,
      samples: prepareSamples({ run, source, templates: this.#renders, isCalibration }),
      logSeqs: source.logSeqs,
      sourcesExist: source.exists,
    };
  }

  async #freeze(source: Source, choices: Choices): Promise<RunSpec> {
    const [baseline_model = "", ...candidate_models] = this.arms.map(({ label }) => label);
    const { criterion = null } = choices;
    const { id: project_id, region, redact_pii } = this.#project;
    return {
      id: newId("evr"),
      object: "assay.eval.run",
      created_at: now(),
      name: choices.name ?? null,
      project_id,
      region,
      actor: this.#context.actor,
      eval_kind: choices.eval_kind ?? "criterion",
      certified: choices.certified ?? false,
      attempt: null,
      baseline_model,
      candidate_models,
      arms: this.arms,
      criterion_id: criterion?.id ?? null,
      criterion,
      rubric: choices.rubric ?? null,
      judge_model: choices.judge_model ?? criterion?.judge_model ?? null,
      assertions: choices.assertions ?? [],
      metrics: choices.metrics ?? [],
      gate: choices.gate ?? null,
      promote_if: choices.promote_if ?? null,
      suite: choices.suite ?? null,
      sample_filters: source.filters,
      dataset_digest: source.datasetDigest,
      sample_count: source.count,
      sample_tags: source.tags,
      seed: choices.seed ?? 0,
      template_id: this.#templateId,
      template_version: this.#versions.get(this.#templateId ?? "") ?? null,
      model_pins: [...this.#pins.values()],
      routing_policy_id: this.#policyId,
      redact_pii,
      content_kept: (await loadWorkspace(this.#context)).request_logging,
      max_output_tokens: choices.max_output_tokens ?? DEFAULT_OUTPUT_TOKENS,
      concurrency: choices.concurrency ?? DEFAULT_CONCURRENCY,
      max_cost_usd: choices.max_cost_usd ?? null,
      warnings: [],
    };
  }

  #pin(pin: ModelPin): ModelPin {
    const first = this.#pins.get(pin.name) ?? pin;
    this.#pins.set(pin.name, first);
    return first;
  }

  async #template(id: string, which: number | "latest", param: string): Promise<number> {
    const known = this.#versions.get(id);
    if (known !== undefined) return known;
    const { template, version } = await loadTemplateVersion(this.#context, id, which, param);
    requireSameProject(template, this.#project.id, param);
    this.#renders.set(id, compileTemplate(version.messages));
    this.#versions.set(id, version.version);
    return version.version;
  }
}

export function requirePrices(pins: ModelPin[], maxCostUsd: number | null): void {
  const unpriced = pins.filter(({ price }) => price === null).map(({ name }) => name);
  if (maxCostUsd === null || unpriced.length === 0) return;
  throw invalid(
    `max_cost_usd needs the price of every model, and the run has none for ${unpriced.join(", ")}. Pin a price before starting a run, or drop the cap.`,
    "max_cost_usd",
  );
}
