import { commit } from "../audit/commit.ts";
import { DEFAULT_LOG_SAMPLES, DEFAULT_MARGIN, MAX_ANSWERS, MAX_SAMPLES } from "../core/limits.ts";
import type { CriterionSnapshot } from "../core/run/criterion.ts";
import type { RunSpec } from "../core/run/spec.ts";
import type { NewRun } from "../core/schemas/runs.ts";
import { MIN_LABELS_PER_CLASS, STALE_AFTER_DAYS } from "../core/stats/calibration.ts";
import type { Idempotency, Launch } from "../engine/launch.ts";
import { isStored } from "../engine/task-grid.ts";
import { loadCriterion } from "../judges/calibration-status.ts";
import { loadDataset } from "../platform/dataset-store.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { requireSameProject } from "../platform/rows.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { ActorContext } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";
import { Planner, randomSeed } from "./plan.ts";
import { datasetSource, type Source, sampledLogs } from "./sources.ts";
import { samplesRequired, tagList } from "./warnings.ts";

/** Turns the body of `POST /v1/evals` into the engine's plan. */
export async function planEval(context: ActorContext, body: NewRun, idempotency: Idempotency | null): Promise<Launch> {
  const project = await loadProject(context, body.project_id, "project_id");
  const planner = new Planner(context, project);
  if (body.template_id) await planner.useTemplate(body.template_id);
  const criterionRow = body.criterion_id ? await loadCriterion(context, body.criterion_id, "criterion_id") : null;
  const criterion = criterionRow && (await planner.addCriterion(criterionRow));
  await planner.addArm(body.baseline_model, "baseline_model");
  const upstreamModels = new Set<string>();
  for (const [position, arm] of body.candidate_models.entries()) {
    for (const pin of await planner.addArm(arm, `candidate_models[${position}]`))
      upstreamModels.add(pin.upstream_model);
  }

  const certified = planner.arms.some(isStored) && planner.arms.length > 1;
  const eval_kind = kindOf(body, certified);
  // A switch test rests on its criterion alone, so it pays for pairwise calls only when a judge is named for them.
  const rubric = certified && !body.judge_model ? undefined : body.rubric;
  const judge_model = pairwiseJudge({ ...body, rubric }, project, criterion);
  if (judge_model) await planner.addJudge(judge_model);
  const gate = certified ? { noninferiority_margin: DEFAULT_MARGIN, ...body.gate } : (body.gate ?? null);
  const seed = body.seed ?? randomSeed();
  const mostSamples = Math.min(MAX_SAMPLES, Math.floor(MAX_ANSWERS / planner.arms.length));
  const logSamples = Math.min(mostSamples, Math.max(DEFAULT_LOG_SAMPLES, samplesRequired({ criterion, gate }) ?? 0));
  const source = await sourceOf(context, project, body, logSamples, seed);

  const refusal = certified ? switchRefusal(criterion, source.tags) : null;
  if (refusal && !body.dry_run) {
    const data = { code: refusal.code, candidates: [...upstreamModels] };
    await commit(context, { event: { type: "run.refused", subject: criterion?.id ?? project.id, data } });
  }
  if (refusal) throw refusal;

  const choices = { ...body, eval_kind, certified, criterion, rubric, judge_model, gate, seed };
  const launch = await planner.plan(source, choices, { idempotency, series: certified ? [...upstreamModels] : [] });
  if (source.count < (body.sample_count ?? 0)) {
    const message = `sample_count is ${body.sample_count}, but there are only ${source.count} to sample. The run uses them all.`;
    launch.run.warnings.push({ code: "fewer_samples", message });
  }
  if (rubric !== body.rubric) {
    const message =
      "The criterion grades a switch test. To compare the answers by the rubric as well, set judge_model.";
    launch.run.warnings.push({ code: "rubric_unused", message });
  }
  return launch;
}

function kindOf(body: NewRun, certified: boolean): RunSpec["eval_kind"] {
  const { rubric, criterion_id, assertions, candidate_models } = body;
  const kind = body.eval_kind ?? (rubric ? "comparison" : "criterion");
  // A switch test without a criterion gets its own refusal, which says what to do.
  const isJudged = Boolean(criterion_id || rubric || certified);
  if (kind === "criterion") {
    if (rubric) throw invalid("A rubric compares two answers. Remove it, or set eval_kind to comparison.", "rubric");
    if (isJudged || assertions.length > 0) return kind;
    throw invalid("This run would check nothing. Add a criterion_id, assertions or a rubric.", "criterion_id");
  }
  if (candidate_models.length === 0)
    throw invalid("A comparison needs at least one of candidate_models.", "candidate_models");
  if (!isJudged) throw invalid("A comparison needs a rubric or a criterion_id to judge by.", "rubric");
  return kind;
}

function pairwiseJudge(
  { rubric, judge_model }: NewRun,
  project: ProjectRow,
  criterion: CriterionSnapshot | null,
): string | null {
  if (!rubric) {
    if (judge_model === undefined || judge_model === criterion?.judge_model) return null;
    throw invalid(
      "judge_model judges a comparison's rubric. A criterion has its own judge, so remove it or add a rubric.",
      "judge_model",
    );
  }
  const judge = judge_model ?? criterion?.judge_model ?? project.judge_model;
  if (!judge) throw invalid("A rubric needs a judge. Set judge_model here or on the project.", "judge_model");
  return judge;
}

async function sourceOf(
  context: ActorContext,
  project: ProjectRow,
  body: NewRun,
  logSamples: number,
  seed: number,
): Promise<Source> {
  const { sample_filters: filters, sample_count } = body;
  if (filters.dataset_id) {
    const dataset = await loadDataset(context, filters.dataset_id, "sample_filters.dataset_id");
    requireSameProject(dataset, project.id, "sample_filters.dataset_id");
    return datasetSource(context, dataset, sample_count, seed);
  }
  const source = await sampledLogs(context, project, filters, sample_count ?? logSamples, seed);
  if (source.count > 0) return source;
  const message = `Project ${project.id} has no logs that match ${JSON.stringify(filters)}. Import or log some, or set sample_filters.dataset_id.`;
  throw invalid(message, "sample_filters");
}

/** Why a switch test may not start, if it may not: it needs a trusted judge, measured on the very traffic at stake. */
export function switchRefusal(criterion: CriterionSnapshot | null, sampleTags: (string | null)[]): ApiError | null {
  if (criterion?.trust !== "trusted" || !criterion.calibration) {
    return new ApiError(
      "judge_not_trusted",
      `A switch test needs a trusted criterion. ${wayToTrust(criterion)}`,
      "criterion_id",
    );
  }
  const { tags } = criterion.calibration;
  if (new Set([...tags, ...sampleTags]).size === 1) return null;
  const remedy =
    tags.length === 1 && typeof tags[0] === "string"
      ? `Sample only ${tagList(tags)} with sample_filters, or calibrate a criterion on the samples' own tag.`
      : "Set the criterion's population to one tag, calibrate it again, and sample that tag with sample_filters.";
  const clash = `The samples carry ${tagList(sampleTags)}, and the labels ${tagList(tags)}.`;
  const message = `A switch test needs one and the same tag on every sample and calibration label. ${clash} ${remedy}`;
  return new ApiError("population_mismatch", message, "sample_filters");
}

function wayToTrust(criterion: CriterionSnapshot | null): string {
  if (!criterion) return "Add its criterion_id.";
  const { id, trust, calibration } = criterion;
  const calibrate = `POST /v1/criteria/${id}/calibrate.`;
  if (!calibration)
    return `${id} is unmeasured: label at least ${MIN_LABELS_PER_CLASS} passing and ${MIN_LABELS_PER_CLASS} failing answers, then ${calibrate}`;
  if (trust === "stale")
    return `${id} is stale: its calibration is over ${STALE_AFTER_DAYS} days old. Label recent answers, then ${calibrate}`;
  if (trust === "no_signal")
    return `${id} has no_signal: its judge is not shown to beat chance. Improve its prompt or model, or add labels, then ${calibrate}`;
  const have = { pass: calibration.tp + calibration.fn, fail: calibration.tn + calibration.fp };
  const missing = Object.entries(have).flatMap(([verdict, count]) =>
    count < MIN_LABELS_PER_CLASS ? `${MIN_LABELS_PER_CLASS - count} more ${verdict}` : [],
  );
  return `${id} is under_measured, with ${have.pass} pass and ${have.fail} fail labels: add ${missing.join(" and ")}, then ${calibrate}`;
}
