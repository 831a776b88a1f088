// Resolves the names in a request to arms and scorers, as they are today. Evals, suites and calibrations all do.

import { and, eq } from "drizzle-orm";
import type { Message } from "../core/chat.ts";
import { quoted } from "../core/gate/wording.ts";
import { type ModelPin, STORED } from "../core/run/model-pin.ts";
import type { Arm, RunSpec, SystemMode } from "../core/run/spec.ts";
import { type ArmRequest, RUBRIC_PREFIX } from "../core/schemas/runs.ts";
import { type Assertion, checkAssertions, checkScripts } from "../core/scorers/assertions.ts";
import type { Scorer } from "../core/scorers/scorers.ts";
import type { Variables } from "../core/templates.ts";
import { compileTemplate, variablesOf } from "../core/templates.ts";
import { resolveJudge, resolveRoute } from "../gateway/routing.ts";
import { calibrationStatusOf } from "../judges/calibration-status.ts";
import { invalid } from "../platform/errors.ts";
import { knownRows, requireSameProject } from "../platform/rows.ts";
import type { CriterionRow } from "../platform/schema/runs.ts";
import { criteria } from "../platform/schema/runs.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import { runScript } from "../platform/scripts.ts";
import { seal } from "../platform/seal.ts";
import { loadTemplateVersion } from "../platform/template-store.ts";
import type { Tenant } from "../platform/tenant.ts";

/** `score` is the name of its score, where that is not its own. */
export type NamedCriterion = CriterionRow & { score?: string };

export interface SetupRequest {
  /** `param` is the field that a refusal blames. */
  arms: { arm: ArmRequest; param: string }[];
  /** For every arm that names none. */
  template_id?: string | null | undefined;
  template_version?: number | undefined;
  /** For `auto` to follow in place of the project's. */
  routing_policy_id?: string | null;
  /** To take in place of the stored pins of their names. */
  pins?: ReadonlyMap<string, ModelPin> | undefined;
  criteria?: NamedCriterion[];
  assertions?: Assertion[];
  /** False for assertions whose values are to be taken as they are. */
  templated?: boolean;
  metrics?: string[];
  rubric?: string | undefined;
  /** Judges `rubric`, and a `rubric_` metric that no criterion does. */
  judge_model?: string | null | undefined;
}

export interface Template {
  version: number;
  digest: string;
  /** The variables that it can read. */
  variables: Set<string>;
  render(variables: Variables): Message[];
}

export interface Setup
  extends Pick<RunSpec, "arms" | "scorers" | "model_pins" | "routing_policy_id" | "template_id" | "template_version"> {
  project: ProjectRow;
  /** By id. */
  templates: Map<string, Template>;
  /** By arm. `mode` is undefined unless the user chose it. */
  systems: ({ text: string; mode: SystemMode | undefined; param: string } | null)[];
  /** The scores whose text holds no template. */
  literal: Set<string>;
}

export async function resolveSetup(tenant: Tenant, project: ProjectRow, request: SetupRequest): Promise<Setup> {
  const { template_id = null, template_version, criteria = [], assertions = [], metrics = [], rubric } = request;
  const names = new Names(tenant, project, request.pins);
  const main = template_id === null ? null : await names.template(template_id, "template_id", template_version);

  const scorers: Scorer[] = [];
  for (const criterion of criteria)
    scorers.push(await names.criterion(criterion, criterion.score ?? criterion.name, "criterion_id"));
  if (assertions.length > 0 && !metrics.includes("assertions")) {
    scorers.push({ name: "assertions", metric: false, kind: "assertions", assertions });
  }
  for (const name of metrics) scorers.push({ ...(await metricScorer(names, name, request)), metric: true });
  if (rubric) {
    const model = request.judge_model ?? criteria[0]?.judge_model ?? project.judge_model;
    if (!model) throw invalid("A rubric needs a judge. Set judge_model here or on the project.", "judge_model");
    scorers.push({ name: "rubric", metric: false, kind: "pairwise", model: (await names.judge(model)).name, rubric });
  }
  requireDistinctNames(scorers);
  if (request.templated === false) names.literal.add("assertions");
  checkAssertions(assertions, request.templated);
  await checkScripts(assertions, runScript);

  const arms: Arm[] = [];
  const systems: Setup["systems"] = [];
  for (const { arm, param } of request.arms) {
    const given = typeof arm === "string" ? { model: arm } : arm;
    const resolved = await resolveArm(names, given, param, request);
    const { system, system_mode } = "model" in given ? given : { system: undefined, system_mode: undefined };
    if (arms.some(({ label }) => label === resolved.label)) {
      throw invalid(
        `Two arms are called ${resolved.label}. Write one as {model, label} with a label of its own.`,
        param,
      );
    }
    if ("model" in given && given.model === STORED && (arms.length > 0 || system !== undefined)) {
      throw invalid(
        `${STORED} stands for answers that already exist, so it can only be the baseline, without a system prompt.`,
        param,
      );
    }
    arms.push(resolved);
    systems.push(system === undefined ? null : { text: system, mode: system_mode, param });
  }
  const { templates, literal, pins, policyId } = names;
  return {
    ...{ project, arms, scorers, systems, templates, literal, template_id },
    template_version: main?.version ?? null,
    model_pins: [...pins.values()],
    routing_policy_id: policyId,
  };
}

export function requireDistinctNames(scorers: Scorer[]): void {
  const twin = scorers.find(({ name }, position) => scorers.findIndex((other) => other.name === name) < position);
  if (twin)
    throw invalid(
      `Two of the run's scores are called ${quoted(twin.name)}. Rename a criterion or an output's score, or drop one.`,
    );
}

async function resolveArm(
  names: Names,
  arm: Exclude<ArmRequest, string>,
  param: string,
  request: SetupRequest,
): Promise<Arm> {
  const template_id = ("model" in arm ? arm.template_id : undefined) ?? request.template_id ?? null;
  const source = await sourceOf(names, arm, param, request.routing_policy_id ?? null);
  const template_version = template_id === null ? null : (await names.template(template_id, param)).version;
  return { label: arm.label ?? ("model" in arm ? arm.model : arm.stored), source, template_id, template_version };
}

async function sourceOf(
  names: Names,
  arm: Exclude<ArmRequest, string>,
  param: string,
  policyId: string | null,
): Promise<Arm["source"]> {
  if ("stored" in arm) return { kind: "stored", output: arm.stored };
  const { model, system, system_mode = "replace" } = arm;
  if (model === STORED) return { kind: "stored", output: null };
  const { env, workspaceId } = names.tenant;
  const system_digest = system === undefined ? null : seal(env, `system ${workspaceId}`, system);
  return { kind: "model", model, route: await names.route(model, param, policyId), system_digest, system_mode };
}

async function metricScorer(
  names: Names,
  name: string,
  { assertions = [], judge_model }: SetupRequest,
): Promise<Scorer> {
  const metric = true;
  if (name === "assertions") return { name, metric, kind: name, assertions };
  if (name === "exact_match" || name === "pii_leak") return { name, metric, kind: name };

  const { tenant, project } = names;
  const criterionName = name.slice(RUBRIC_PREFIX.length);
  const [criterion, namesake] =
    knownRows(tenant, criteria, (row) => row.project_id === project.id && row.name === criterionName) ??
    (await tenant.db
      .select()
      .from(criteria)
      .where(
        and(
          eq(criteria.workspace_id, tenant.workspaceId),
          eq(criteria.project_id, project.id),
          eq(criteria.name, criterionName),
        ),
      )
      .limit(2));
  if (criterion && namesake)
    throw invalid(`Criteria ${criterion.id} and ${namesake.id} could both judge ${name}. Rename one.`, "metrics");
  if (criterion) return names.criterion(criterion, name, "metrics");

  const model = judge_model ?? project.judge_model;
  if (model) return { name, metric, kind: "judge", model: (await names.judge(model)).name, criterion: null };
  throw invalid(
    `${name} needs a judge. Set judge_model here or on the project, or create a criterion called ${criterionName}.`,
    "judge_model",
  );
}

/** Looks each name up once, so that all parts of a run agree on what it stands for. */
class Names {
  readonly tenant: Tenant;
  readonly project: ProjectRow;
  readonly pins = new Map<string, ModelPin>();
  readonly templates = new Map<string, Template>();
  readonly literal = new Set<string>();
  policyId: string | null = null;
  readonly #given: SetupRequest["pins"];

  constructor(tenant: Tenant, project: ProjectRow, given: SetupRequest["pins"]) {
    this.#given = given;
    this.tenant = tenant;
    this.project = project;
  }

  async template(id: string, param: string, which: number | "latest" = "latest"): Promise<Template> {
    const known = this.templates.get(id);
    if (known) return known;
    const { template, version } = await loadTemplateVersion(this.tenant, id, which, param);
    requireSameProject(template, this.project.id, param);
    const found = {
      version: version.version,
      digest: version.digest,
      variables: variablesOf(version.messages),
      render: compileTemplate(version.messages),
    };
    this.templates.set(id, found);
    return found;
  }

  async route(model: string, param: string, policyId: string | null): Promise<string[]> {
    if (this.pins.has(model)) return [model];
    const route = await resolveRoute(this.tenant, this.project, model, { policyId, param, pins: this.#given });
    this.policyId ??= route.policyId;
    return route.pins.map((pin) => this.#keep(pin).name);
  }

  async judge(model: string, param = "judge_model"): Promise<ModelPin> {
    return (
      this.pins.get(model) ??
      this.#keep(await resolveJudge(this.tenant, this.project, model, { param, pins: this.#given }))
    );
  }

  async criterion(row: CriterionRow, name: string, param: string): Promise<Scorer> {
    requireSameProject(row, this.project.id, param);
    const judge = await this.judge(row.judge_model, param);
    const { snapshot } = await calibrationStatusOf(this.tenant, row, { judge, project: this.project });
    if (!row.templated) this.literal.add(name);
    return { name, metric: false, kind: "judge", model: judge.name, criterion: snapshot };
  }

  #keep(pin: ModelPin): ModelPin {
    const first = this.pins.get(pin.name) ?? pin;
    this.pins.set(pin.name, first);
    return first;
  }
}
