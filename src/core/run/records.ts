// A run and its samples as the API and evidence show them: the model, with shorthand fields for the common run of one
// criterion. Digests cover these forms, so a shorthand field is never added, changed or removed.

import { z } from "zod";
import { Assertion } from "../scorers/assertions.ts";
import { preferenceOf } from "../scorers/pairwise.ts";
import { criterionOf, findScorer, firstCriterion } from "../scorers/scorers.ts";
import { CriterionSnapshot, Verdict } from "./criterion.ts";
import { Answer, Comparison, SampleLineage } from "./lineage.ts";
import { STORED } from "./model-pin.ts";
import { Arm, named, RunSpec, routeOf } from "./spec.ts";

export const Metric = z.object({
  name: z.string(),
  judge_model: z.string().nullable().describe("Set for a `rubric_` metric."),
  criterion: CriterionSnapshot.nullable().describe("Set when a criterion judges the metric."),
});
export type Metric = z.infer<typeof Metric>;

export const RunRecord = RunSpec.extend({
  arms: z.array(Arm.extend({ model: z.string(), route: z.array(z.string()) })).describe("The baseline first."),
  baseline_model: z.string(),
  candidate_models: z.array(z.string()),
  criterion_id: z.string().nullable(),
  criterion: CriterionSnapshot.nullable().describe("The first one."),
  rubric: z.string().nullable().describe("When set, `judge_model` compares each candidate with the baseline."),
  judge_model: z.string().nullable(),
  assertions: z.array(Assertion),
  metrics: z.array(Metric),
});
export type RunRecord = z.infer<typeof RunRecord>;

export function runRecord(spec: RunSpec): RunRecord {
  const { arms, scorers } = spec;
  const [baseline_model = "", ...candidate_models] = arms.map(({ label }) => label);
  const first = firstCriterion(scorers);
  const criterion = first ? criterionOf(first) : null;
  const pairwise = findScorer(scorers, "pairwise");
  return {
    ...spec,
    arms: arms.map((arm) => ({
      ...arm,
      model: arm.source.kind === "model" ? arm.source.model : STORED,
      route: routeOf(arm),
    })),
    ...{ baseline_model, candidate_models, criterion },
    criterion_id: criterion?.id ?? null,
    rubric: pairwise?.rubric ?? null,
    judge_model: pairwise?.model ?? criterion?.judge_model ?? null,
    assertions: findScorer(scorers, "assertions")?.assertions ?? [],
    metrics: scorers
      .filter(({ metric }) => metric)
      .map((scorer) => ({
        name: scorer.name,
        judge_model: "model" in scorer ? scorer.model : null,
        criterion: criterionOf(scorer),
      })),
  };
}

export const AnswerRecord = Answer.extend({
  verdict: Verdict.nullable().describe("The first criterion's."),
  metrics: z.record(z.string(), z.boolean().nullable()).describe("The `scores` that the run listed under `metrics`."),
});

export const ComparisonRecord = Comparison.extend({
  outcome: z.enum(["win", "loss", "tie", "unscored"]).describe("By the rubric, or else by the first criterion."),
});

export const SampleRecord = SampleLineage.extend({
  arms: z.array(AnswerRecord),
  comparisons: z.array(ComparisonRecord),
});
export type SampleRecord = z.infer<typeof SampleRecord>;

export function sampleRecord({ scorers }: RunSpec, sample: SampleLineage): SampleRecord {
  const first = firstCriterion(scorers);
  const isPairwise = scorers.some(({ kind }) => kind === "pairwise");
  const passes = sample.arms.map(({ scores }) => (first && named(scores, first.name)) ?? null);
  const arms = sample.arms.map((answer, arm): SampleRecord["arms"][number] => {
    const listed = scorers.filter(({ name, metric }) => metric && Object.hasOwn(answer.scores, name));
    const metrics = Object.fromEntries(listed.map(({ name }) => [name, answer.scores[name] ?? null]));
    return { ...answer, verdict: passes[arm] === null ? null : passes[arm] ? "pass" : "fail", metrics };
  });
  const comparisons = sample.comparisons.map((comparison, position): SampleRecord["comparisons"][number] => {
    const [before = null, after = null] = [passes[0], passes[position + 1]];
    const byVerdicts = before === null || after === null ? null : Number(after) - Number(before);
    const gain = isPairwise ? preferenceOf(comparison.orderings) : byVerdicts;
    const isWin = gain === 1 && !sample.arms[0]?.limit_unknown;
    return { ...comparison, outcome: gain === null ? "unscored" : gain < 0 ? "loss" : isWin ? "win" : "tie" };
  });
  return { ...sample, arms, comparisons };
}
