// Turns the body of `POST /v1/evals` into a run.

import { randomInt } from "node:crypto";
import { commit } from "../audit/commit.ts";
import { distrustOf } from "../core/gate/wording.ts";
import { DEFAULT_LOG_SAMPLES, DEFAULT_MARGIN } from "../core/limits.ts";
import { STORED } from "../core/run/model-pin.ts";
import { type RunSpec, routeOf } from "../core/run/spec.ts";
import type { NewRun } from "../core/schemas/runs.ts";
import { criterionOf, type Scorer } from "../core/scorers/scorers.ts";
import type { Launch } from "../engine/launch.ts";
import { loadCriterion } from "../judges/calibration-status.ts";
import { loadDataset } from "../platform/dataset-store.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { readAhead } from "../platform/read-ahead.ts";
import { requireSameProject } from "../platform/rows.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";
import { mostSamples, planRun } from "./plan.ts";
import { type NamedCriterion, resolveSetup } from "./setup.ts";
import type { Arrivals, Source } from "./sources.ts";
import { datasetSource, sampledLogs } from "./sources.ts";
import { requestWarnings, samplesRequired, tagList } from "./warnings.ts";

/** Reads at once what `planEval` will look up. */
export function readEvalAhead(context: ActorContext, body: NewRun): Promise<ActorContext> {
  const { baseline_model, candidate_models, criterion_id, criterion_ids = [], criteria = {}, sample_filters } = body;
  const criterionIds = [criterion_id ?? [], criterion_ids, Object.values(criteria)].flat();
  const arms = [baseline_model, ...candidate_models];
  return readAhead(context, { ...body, arms, criterionIds, dataset_id: sample_filters.dataset_id });
}

/** All that does not depend on the run's cases. */
export async function resolveEval(context: Tenant, body: NewRun) {
  const project = await loadProject(context, body.project_id, "project_id");
  if ((body.redact_pii ?? project.redact_pii) !== project.redact_pii) {
    const message = `Project ${project.id} has redact_pii ${project.redact_pii}, and a run measures what its production does. Change the project's setting, or leave this field out.`;
    throw invalid(message, "redact_pii");
  }
  const { baseline_model: baseline, candidate_models: candidates } = body;
  const baselineModel = typeof baseline === "string" ? baseline : "model" in baseline && baseline.model;
  const certified = baselineModel === STORED && candidates.length > 0;
  if (certified && body.reuse) {
    const message =
      "A switch test certifies what a model answers now, and a name can hide a changed model. Remove reuse.";
    throw invalid(message, "reuse");
  }
  const criteria = await criteriaOf(context, body);
  const eval_kind = evalKindOf(body, criteria.length > 0 || certified);
  // A switch test rests on its criteria alone, so it pays for pairwise calls only when a judge is named for them.
  const rubric = certified && !body.judge_model ? undefined : body.rubric;
  const arms = [baseline, ...candidates].map((arm, position) => ({
    arm,
    param: position === 0 ? "baseline_model" : `candidate_models[${position - 1}]`,
  }));
  const setup = await resolveSetup(context, project, { ...body, arms, criteria, rubric });
  if (body.judge_model && !setup.scorers.some((scorer) => "model" in scorer && scorer.model === body.judge_model)) {
    throw invalid(
      "judge_model judges a rubric or a rubric_ metric. A criterion has its own judge, so remove it or add a rubric.",
      "judge_model",
    );
  }

  const required = project.spot_check_required && { spot_check: true as const };
  const gate = certified ? { noninferiority_margin: DEFAULT_MARGIN, ...required, ...body.gate } : (body.gate ?? null);
  return { project, setup, gate, certified, eval_kind, criteria, rubric };
}

/** `arrivals` narrows a run over logs to one period of a monitor. */
export async function planEval(context: ActorContext, body: NewRun, arrivals?: Arrivals): Promise<Launch> {
  const { project, setup, gate, certified, eval_kind, criteria, rubric } = await resolveEval(context, body);
  const seed = body.seed ?? randomInt(2 ** 31);
  const wanted = Math.max(
    DEFAULT_LOG_SAMPLES,
    samplesRequired({ scorers: setup.scorers, gate, promote_if: null }) ?? 0,
  );
  const source = await casesOf(
    context,
    project,
    body,
    Math.min(wanted, Math.floor(mostSamples(setup.arms) / body.repeats)),
    seed,
    arrivals,
  );

  const upstream = setup.arms
    .slice(1)
    .flatMap((arm) => setup.model_pins.filter(({ name }) => routeOf(arm).includes(name)));
  const series = certified ? [...new Set(upstream.map(({ upstream_model }) => upstream_model))] : [];
  const refusal = certified ? switchRefusal(setup.scorers, source.tags, gate?.spot_check !== undefined) : null;
  if (refusal && !body.dry_run) {
    const data = { code: refusal.code, candidates: series };
    await commit(context, { event: { type: "run.refused", subject: criteria[0]?.id ?? project.id, data } });
  }
  if (refusal) throw refusal;

  const launch = await planRun(context, setup, source, {
    ...body,
    eval_kind,
    certified,
    gate,
    seed,
    series,
    warnings: requestWarnings(body, source, rubric),
  });
  return body.consume_dataset ? { ...launch, datasetId: null } : launch;
}

async function criteriaOf(
  tenant: Tenant,
  { criterion_id, criterion_ids, criteria }: NewRun,
): Promise<NamedCriterion[]> {
  if (criterion_id && criterion_ids) throw invalid("Give criterion_id or criterion_ids, not both.", "criterion_ids");
  if (criteria) {
    if (criterion_id || criterion_ids) throw invalid("Give criteria or the criteria's ids, not both.", "criteria");
    const load = async ([score, id]: [string, string]) => ({
      ...(await loadCriterion(tenant, id, `criteria.${score}`)),
      score,
    });
    return Promise.all(Object.entries(criteria).map(load));
  }
  if (criterion_id) return [await loadCriterion(tenant, criterion_id, "criterion_id")];
  return Promise.all(
    (criterion_ids ?? []).map((id, position) => loadCriterion(tenant, id, `criterion_ids[${position}]`)),
  );
}

function evalKindOf({ eval_kind, rubric, candidate_models }: NewRun, hasCriterion: boolean): RunSpec["eval_kind"] {
  const kind = eval_kind ?? (rubric ? "comparison" : "criterion");
  if (kind === "criterion") {
    if (rubric) throw invalid("A rubric compares two answers. Remove it, or set eval_kind to comparison.", "rubric");
    return kind;
  }
  if (candidate_models.length === 0)
    throw invalid("A comparison needs at least one of candidate_models.", "candidate_models");
  if (!hasCriterion && !rubric) throw invalid("A comparison needs a rubric or a criterion_id to judge by.", "rubric");
  return kind;
}

async function casesOf(
  tenant: Tenant,
  project: ProjectRow,
  body: NewRun,
  logSamples: number,
  seed: number,
  arrivals: Arrivals | undefined,
): Promise<Source> {
  const { sample_filters: filters, sample_count } = body;
  if (filters.dataset_id) {
    const dataset = await loadDataset(tenant, filters.dataset_id, "sample_filters.dataset_id");
    requireSameProject(dataset, project.id, "sample_filters.dataset_id");
    return datasetSource(tenant, dataset, sample_count, seed);
  }
  if (body.consume_dataset) throw invalid("consume_dataset needs sample_filters.dataset_id.", "consume_dataset");
  const source = await sampledLogs(tenant, project, filters, sample_count ?? logSamples, seed, arrivals);
  if (source.count > 0) return source;
  const message = `Project ${project.id} has no logs that match ${JSON.stringify(filters)}. Import or log some, or set sample_filters.dataset_id.`;
  throw invalid(message, "sample_filters");
}

/** Why a switch test may not start, if it may not. Without a spot check, it needs judges trusted on this very traffic. */
function switchRefusal(scorers: Scorer[], sampleTags: (string | null)[], isSpotChecked: boolean): ApiError | null {
  const untrusted = (cause: string) =>
    new ApiError("judge_not_trusted", `A switch test needs a trusted criterion. ${cause}`, "criterion_id");
  const criteria = scorers.flatMap((scorer) => {
    const criterion = criterionOf(scorer);
    return criterion ? { ...criterion, name: scorer.name } : [];
  });
  if (criteria.length === 0) return untrusted("Add its criterion_id.");
  for (const criterion of isSpotChecked ? [] : criteria) {
    const distrust = distrustOf(criterion);
    if (distrust)
      return untrusted(`${distrust} See POST /v1/criteria/${criterion.id}/calibrate, or set gate.spot_check.`);
    const tags = criterion.calibration?.tags ?? [];
    if (new Set([...tags, ...sampleTags]).size === 1) continue;
    const remedy =
      tags.length === 1 && typeof tags[0] === "string"
        ? `Sample only ${tagList(tags)} with sample_filters, or calibrate a criterion on the samples' own tag.`
        : "Set the criterion's population to one tag, calibrate it again, and sample that tag with sample_filters.";
    const clash = `The samples carry ${tagList(sampleTags)}, and the labels ${tagList(tags)}.`;
    const message = `A switch test needs one and the same tag on every sample and calibration label. ${clash} ${remedy}`;
    return new ApiError("population_mismatch", message, "sample_filters");
  }
  return null;
}
