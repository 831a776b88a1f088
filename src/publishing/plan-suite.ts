import { and, eq } from "drizzle-orm";
import type { Caller } from "../access/caller.ts";
import { presentRun } from "../api/evals.ts";
import { digestOf } from "../core/digest.ts";
import { promotionChecks } from "../core/gate/promotion.ts";
import { MAX_ANSWERS } from "../core/limits.ts";
import type { ModelPin } from "../core/run/model-pin.ts";
import { AUTO } from "../core/run/model-pin.ts";
import type { Metric } from "../core/run/spec.ts";
import { type RunSpec, STORED } from "../core/run/spec.ts";
import type { Idempotency, Launch } from "../engine/launch.ts";
import { loadDataset } from "../platform/dataset-store.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { requireSameProject } from "../platform/rows.ts";
import type { SuiteRow } from "../platform/schema/publishing.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import { criteria } from "../platform/schema/runs.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import { loadTemplateVersion } from "../platform/template-store.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";
import { Planner } from "../runs/plan.ts";
import { datasetSource } from "../runs/sources.ts";
import { authorOf, launcherOf, repeatedMessages, selfCalibration } from "./review-warnings.ts";
import type { NewSuiteRun, SuiteRun } from "./suite-schema.ts";
import { RUBRIC_PREFIX, type SuiteSettings } from "./suite-schema.ts";
import { isLockedOut, latestRun, seriesOf, suiteOf } from "./suites.ts";

const STATUSES = { RUNNING: "running", DONE: "completed", ERROR: "failed", CANCELLED: "cancelled" } as const;

/** Turns a suite into the engine's plan. */
export async function planSuiteRun(
  caller: Caller,
  suite: SuiteRow,
  { models = suite.models, template_version, ...options }: NewSuiteRun,
  idempotency: Idempotency | null,
): Promise<Launch> {
  const { id, name, template_id, assertions, promote_if, max_output_tokens } = suite;
  const [project, dataset] = await Promise.all([loadProject(caller, suite.project_id), datasetOf(caller, suite)]);
  if (dataset.case_count * models.length > MAX_ANSWERS) {
    throw invalid(`Cases × models is over ${MAX_ANSWERS}. Split the models or the dataset among suites.`, "models");
  }
  if (template_version && !template_id) {
    throw invalid(`Suite ${id} has no template. Remove template_version.`, "template_version");
  }
  const planner = new Planner(caller, project);
  const version = template_id === null ? null : await planner.useTemplate(template_id, template_version);
  const { metrics } = await resolveSuite(caller, project, { ...suite, models }, planner);
  if (isLockedOut(caller, project)) await requireSameCriteria(caller, suite, metrics);
  const launch = await planner.plan(
    datasetSource(caller, dataset),
    { ...options, name, metrics, assertions, promote_if, max_output_tokens, suite: { id, name, version: 0 } },
    { idempotency, series: seriesOf(template_id, version) },
  );
  const tested = template_id && version && (await loadTemplateVersion(caller, template_id, version)).version;
  const parties = [...(tested ? [authorOf(tested)] : []), launcherOf(caller)];
  if (tested) launch.run.warnings.push(...(await repeatedMessages(caller, id, tested)));
  launch.run.warnings.push(...(await selfCalibration(caller, metrics, parties)));
  return launch;
}

async function datasetOf(tenant: Tenant, suite: SuiteRow) {
  const dataset = await loadDataset(tenant, suite.dataset_id, "dataset_id");
  requireSameProject(dataset, suite.project_id, "dataset_id");
  if (dataset.digest === suite.dataset_digest) return dataset;
  throw new ApiError(
    "conflict",
    `${dataset.id} now holds other cases than when suite ${suite.id} chose it. To adopt them, PATCH the suite's dataset_id.`,
  );
}

/** Anyone who writes evals may edit a criterion, which would otherwise be a way to change a locked suite. */
async function requireSameCriteria(tenant: Tenant, suite: SuiteRow, metrics: Metric[]): Promise<void> {
  const judging = ({ criterion }: Metric) =>
    digestOf(criterion && [criterion.id, criterion.judge_prompt, criterion.judge_model]);
  const before = (await latestRun(tenant, suite.id))?.frozen.metrics ?? [];
  const changed = metrics.find(
    (metric) =>
      Object.hasOwn(suite.promote_if, metric.name) &&
      before.some((earlier) => earlier.name === metric.name && judging(earlier) !== judging(metric)),
  );
  if (!changed) return;
  throw new ApiError(
    "forbidden",
    `The criterion that judges ${changed.name} was added, edited or renamed since suite ${suite.id} last ran. Under evals_required that changes the suite, so an admin must start its next run.`,
  );
}

export async function presentSuiteRun(tenant: Tenant, row: RunRow): Promise<SuiteRun> {
  const run = await presentRun(tenant, row);
  const { id, object, created_at, project_id, actor, template_id, template_version, routing_policy_id } = run;
  const { promote_if, progress, error, finished_at, warnings, results } = run;
  const suite = suiteOf(run);
  const nullReasons = results?.per_model.flatMap(({ model, metrics }) => {
    const reasons = metrics.flatMap(({ metric, score_refused }) => (score_refused ? [[metric, score_refused]] : []));
    return reasons.length > 0 ? [[model, Object.fromEntries(reasons)]] : [];
  });
  return {
    ...{ id, object, created_at, project_id, actor, template_id, template_version, routing_policy_id },
    status: STATUSES[run.status],
    suite_id: suite.id,
    version: suite.version,
    attempt: run.attempt ?? 0,
    models: run.arms.map(({ label }) => label),
    metrics: run.metrics.map(({ name }) => name),
    case_count: run.sample_count,
    passed: results && promotionChecks(run, results).passed,
    scores: results?.scores ?? null,
    intervals: results?.intervals ?? null,
    counts: results?.counts ?? null,
    null_reasons: Object.fromEntries(nullReasons ?? []),
    ...{ promote_if, progress, error, finished_at, warnings },
  };
}

/** What a suite's names stand for, in the form in which a run freezes it. */
export type Setup = Pick<RunSpec, "arms" | "metrics" | "model_pins" | "routing_policy_id">;

/**
 * Resolves a suite's judges and models as they are today. Saving a suite, running it and asking whether its last run
 * still counts all go through here. Give `planner` to start a run from the result.
 */
export async function resolveSuite(
  context: ActorContext,
  project: ProjectRow,
  suite: SuiteSettings,
  planner = new Planner(context, project),
): Promise<Setup> {
  const model_pins: ModelPin[] = [];
  const metrics: Metric[] = [];
  for (const name of suite.metrics) {
    const metric = await resolveMetric(context, project, suite, planner, name);
    if (metric.judge_model) model_pins.push(await planner.addJudge(metric.judge_model));
    metrics.push(metric);
  }
  for (const [position, model] of suite.models.entries()) {
    const param = `models[${position}]`;
    if (model === STORED && suite.template_id !== null) {
      throw invalid(
        `${STORED} answers were not written from the template, so they cannot test it. Name a model.`,
        param,
      );
    }
    model_pins.push(...(await planner.addArm(model, param, suite.routing_policy_id)));
  }
  const routing_policy_id = suite.models.includes(AUTO) ? (suite.routing_policy_id ?? project.routing_policy_id) : null;
  return { arms: planner.arms, metrics, model_pins, routing_policy_id };
}

async function resolveMetric(
  { db, workspaceId }: ActorContext,
  project: ProjectRow,
  suite: SuiteSettings,
  planner: Planner,
  name: string,
): Promise<Metric> {
  if (!name.startsWith(RUBRIC_PREFIX)) return { name, judge_model: null, criterion: null };
  const criterionName = name.slice(RUBRIC_PREFIX.length);
  const [criterion, namesake] = await db
    .select()
    .from(criteria)
    .where(
      and(
        eq(criteria.workspace_id, workspaceId),
        eq(criteria.project_id, project.id),
        eq(criteria.name, criterionName),
      ),
    )
    .limit(2);
  if (criterion && namesake) {
    throw invalid(`Criteria ${criterion.id} and ${namesake.id} could both judge ${name}. Rename one.`, "metrics");
  }
  if (criterion) {
    return { name, judge_model: criterion.judge_model, criterion: await planner.addCriterion(criterion, "metrics") };
  }
  const judge_model = suite.judge_model ?? project.judge_model;
  if (judge_model) return { name, judge_model, criterion: null };
  throw invalid(
    `${name} needs a judge. Set judge_model on the suite or the project, or create a criterion called ${criterionName}.`,
    "judge_model",
  );
}
