import { commit } from "../../audit/commit.ts";
import type { CriterionSnapshot } from "../../core/run/criterion.ts";
import type { FrozenRun } from "../../core/run/frozen-run.ts";
import type { Idempotency, Launch } from "../../engine/launch.ts";
import { isStored } from "../../engine/plan.ts";
import { loadDataset } from "../../platform/dataset-store.ts";
import { invalid } from "../../platform/errors.ts";
import { DEFAULT_LOG_SAMPLES, DEFAULT_MARGIN, MAX_ANSWERS, MAX_SAMPLES } from "../../platform/limits.ts";
import { requireSameProject } from "../../platform/rows.ts";
import type { ProjectRow } from "../../platform/schema/tenancy.ts";
import { loadProject } from "../../platform/tenancy.ts";
import type { Acting } from "../../platform/tenant.ts";
import { loadCriterion } from "../criteria/standing.ts";
import { switchRefusal } from "./planning/certification.ts";
import { Planner, randomSeed } from "./planning/planner.ts";
import { datasetSource, type Source, sampledLogs } from "./planning/sources.ts";
import { samplesRequired } from "./planning/warnings.ts";
import type { NewRun } from "./schema.ts";

/** Turns the body of `POST /v1/evals` into the engine's plan. */
export async function planEval(acting: Acting, body: NewRun, idempotency: Idempotency | null): Promise<Launch> {
  const project = await loadProject(acting, body.project_id, "project_id");
  const planner = new Planner(acting, project);
  if (body.template_id) await planner.useTemplate(body.template_id);
  const criterionRow = body.criterion_id ? await loadCriterion(acting, body.criterion_id, "criterion_id") : null;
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
  const source = await sourceOf(acting, project, body, logSamples, seed);

  const refusal = certified ? switchRefusal(criterion, source.tags) : null;
  if (refusal && !body.dry_run) {
    const data = { code: refusal.code, candidates: [...upstreamModels] };
    await commit(acting, { event: { type: "run.refused", subject: criterion?.id ?? project.id, data } });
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

function kindOf(body: NewRun, certified: boolean): FrozenRun["eval_kind"] {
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
  acting: Acting,
  project: ProjectRow,
  body: NewRun,
  logSamples: number,
  seed: number,
): Promise<Source> {
  const { sample_filters: filters, sample_count } = body;
  if (filters.dataset_id) {
    const dataset = await loadDataset(acting, filters.dataset_id, "sample_filters.dataset_id");
    requireSameProject(dataset, project.id, "sample_filters.dataset_id");
    return datasetSource(acting, dataset, sample_count, seed);
  }
  const source = await sampledLogs(acting, project, filters, sample_count ?? logSamples, seed);
  if (source.count > 0) return source;
  const message = `Project ${project.id} has no logs that match ${JSON.stringify(filters)}. Import or log some, or set sample_filters.dataset_id.`;
  throw invalid(message, "sample_filters");
}
