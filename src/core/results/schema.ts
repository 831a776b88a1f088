import { z } from "zod";
import { Confusion, Interval } from "../run/criterion.ts";
import { Assertion } from "../run/spec.ts";
import { CORRECTION_REFUSALS } from "../stats/calibration.ts";

const Figure = z.number().nullable();
const Refusal = z.enum(CORRECTION_REFUSALS).nullable();

const NullReason = z.enum([
  "no_criterion",
  "uncalibrated",
  "insufficient_labels",
  "no_samples",
  "no_assertions",
  "stored_answers",
  "no_price",
]);
export type NullReason = z.infer<typeof NullReason>;

const NullReasons = z
  .record(z.string(), NullReason)
  .describe("Why a figure beside this is null, by the figure's name. Its interval is null for the same reason.");

const MetricCounts = z.object({ scored: z.int(), unscored: z.int(), left_out: z.int() });

const MetricResults = MetricCounts.extend({
  metric: z.string(),
  held: z.int().describe("Scored cases in which the metric held."),
  fewest_held: z.int().describe("`held`, if it held in no unscored or truncated case."),
  most_held: z.int().describe("`held`, if it held in every unscored or truncated case."),
  score: Figure,
  ci: Interval.nullable(),
  score_refused: Refusal,
});
export type MetricResults = z.infer<typeof MetricResults>;

const ModelResults = z
  .object({
    model: z.string(),
    judged_pass: z.int(),
    judged_fail: z.int(),
    unscored: z.int().describe("Samples without a verdict. In a run without a criterion, failed calls."),
    truncated: z.int(),
    observed_pass_rate: Figure,
    observed_ci: Interval.nullable(),
    corrected_pass_rate: Figure,
    corrected_ci: Interval.nullable(),
    correction_refused: Refusal,
    assertions: z.array(z.object({ type: Assertion.shape.type, passed: z.int(), failed: z.int() })),
    assertion_pass_rate: Figure.describe("The share of all samples that pass every assertion."),
    worst_case: z
      .object({ judged_pass: z.int(), assertion_pass: z.int() })
      .describe("Passes, out of all samples, with every unscored or truncated answer counted as a failure."),
    metrics: z.array(MetricResults),
    cost_usd: Figure,
    latency_ms: z.object({ p50: Figure, p95: Figure }),
    null_reasons: NullReasons,
  })
  .meta({ id: "ModelResults" });
export type ModelResults = z.infer<typeof ModelResults>;

const PairCounts = z
  .object({
    wins: z.int(),
    losses: z.int(),
    ties: z.int(),
    unscored: z.int(),
    worst_case: z
      .object({ wins: z.int(), losses: z.int() })
      .describe("Out of all samples, with unscored pairs and truncated answers counted against the candidate."),
  })
  .meta({ id: "PairCounts" });
export type PairCounts = z.infer<typeof PairCounts>;

const CandidateResults = z
  .object({
    model: z.string(),
    ...PairCounts.shape,
    win_rate: Figure,
    win_rate_ci: Interval.nullable(),
    verdict_pairs: PairCounts.nullable().describe("The criterion's verdicts, paired. Null without a criterion."),
    assertion_pairs: PairCounts.nullable().describe("Passing every assertion, paired. Null without assertions."),
    null_reasons: NullReasons,
  })
  .meta({ id: "CandidateResults" });
export type CandidateResults = z.infer<typeof CandidateResults>;

function byModelAndMetric<S extends z.ZodType>(value: S) {
  return z.record(z.string(), z.record(z.string(), value));
}

export const Results = z
  .object({
    sample_count: z.int(),
    judge_youden: Figure,
    per_model: z.array(ModelResults).describe("Every arm, the baseline first."),
    per_candidate: z.array(CandidateResults).describe("Every candidate of a judged run."),
    confusion: Confusion.nullable().describe("In a calibration, the verdicts against the labels."),
    scores: byModelAndMetric(Figure).describe("A null's reason is `score_refused` in `per_model[].metrics`."),
    intervals: byModelAndMetric(Interval.nullable()),
    counts: byModelAndMetric(MetricCounts),
    null_reasons: NullReasons,
  })
  .meta({ id: "Results" });
export type Results = z.infer<typeof Results>;
