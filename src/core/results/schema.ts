import { z } from "zod";
import { Confusion, Interval } from "../run/criterion.ts";
import { FORMAT, Slice } from "../run/spec.ts";
import { Assertion } from "../scorers/assertions.ts";
import { CORRECTION_REFUSALS } from "../stats/calibration.ts";

const Figure = z.number().nullable();
const Refusal = z.enum(CORRECTION_REFUSALS).nullable();
const Names = z.record(z.string(), z.int());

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

const ScoreResults = z
  .object({
    ...{ passed: z.int(), failed: z.int(), unscored: z.int(), left_out: z.int() },
    rate: Figure,
    ci: Interval.nullable(),
    effective_samples: z.number().describe("How many independent samples the scored ones are worth."),
    corrected_rate: Figure.describe("Set where a calibrated criterion judges the score."),
    corrected_ci: Interval.nullable(),
    correction_refused: Refusal.describe("Null for an exact score, which needs no correction."),
    judged_by: z.array(z.string()).describe("The names that its judge's provider gave in its replies."),
  })
  .meta({ id: "ScoreResults" });
export type ScoreResults = z.infer<typeof ScoreResults>;

const MetricCounts = z.object({ scored: z.int(), unscored: z.int(), left_out: z.int() });

const MetricResults = MetricCounts.extend({
  metric: z.string(),
  held: z.int().describe("Scored cases in which the metric held."),
  fewest_held: z.int().describe("`held`, if it held in no unscored or incomplete case."),
  most_held: z.int().describe("`held`, if it held in every unscored or incomplete case."),
  score: Figure,
  ci: Interval.nullable(),
  score_refused: Refusal,
});
export type MetricResults = z.infer<typeof MetricResults>;

export const ModelResults = z
  .object({
    model: z.string(),
    scores: z.record(z.string(), ScoreResults),
    incomplete: Names.describe("Answers that prove no pass: `truncated`, `empty`, `filtered` or `fell_back`."),
    truncated: z.int(),
    redacted: z.int().describe("Answers for which redaction changed the model's or a judge's prompt."),
    served_by: Names.describe("Answers by pin."),
    reported_models: Names.describe("Answers by the name that the provider gave in its reply."),
    left_out_params: Names.optional().describe("Answers by parameter that their provider does not take."),
    cost_usd: Figure.describe("Of its answers. `GET /v1/usage` has the whole bill of the run."),
    reused: z.int().optional().describe("Under `reuse`, answers taken from earlier runs. They cost nothing."),
    reused_verdicts: z.int().optional(),
    latency_ms: z.object({ p50: Figure, p95: Figure }),

    judged_pass: z.int().describe("This and the next seven describe the first criterion."),
    judged_fail: z.int(),
    unscored: z.int().describe("Samples without a verdict. In a run without a criterion, failed calls."),
    observed_pass_rate: Figure,
    observed_ci: Interval.nullable(),
    corrected_pass_rate: Figure,
    corrected_ci: Interval.nullable(),
    correction_refused: Refusal,
    assertions: z.array(z.object({ type: Assertion.shape.type, passed: z.int(), failed: z.int() })),
    assertion_pass_rate: Figure.describe("The share of samples that pass every assertion. A failed call does not."),
    worst_case: z
      .object({ judged_pass: z.int(), assertion_pass: z.int() })
      .describe("Passes, out of all samples, with every unscored or incomplete answer counted as a failure."),
    metrics: z.array(MetricResults),
    null_reasons: NullReasons,
  })
  .meta({ id: "ModelResults" });
export type ModelResults = z.infer<typeof ModelResults>;

const Outcomes = z.object({ wins: z.int(), losses: z.int(), ties: z.int(), unscored: z.int() });

export const PairedScore = Outcomes.extend({
  difference: Figure.describe(
    "(wins − losses) / pairs, divided by the Youden index where a calibrated criterion judges.",
  ),
  ci: Interval.nullable(),
  effective_samples: z.number(),
}).meta({ id: "PairedScore" });
export type PairedScore = z.infer<typeof PairedScore>;

const PairCounts = Outcomes.extend({
  worst_case: z
    .object({ wins: z.int(), losses: z.int() })
    .describe("Out of all samples, with unscored pairs and incomplete answers counted against the candidate."),
}).meta({ id: "PairCounts" });
export type PairCounts = z.infer<typeof PairCounts>;

export const CandidateResults = z
  .object({
    model: z.string(),
    scores: z.record(z.string(), PairedScore),
    ...PairCounts.shape,
    win_rate: Figure.describe("This and the counts beside it are the rubric's, or else the first criterion's."),
    win_rate_ci: Interval.nullable(),
    verdict_pairs: PairCounts.nullable().describe("The first criterion's verdicts, paired. Null without one."),
    assertion_pairs: PairCounts.nullable().describe("Passing every assertion, paired. Null without assertions."),
    null_reasons: NullReasons,
  })
  .meta({ id: "CandidateResults" });
export type CandidateResults = z.infer<typeof CandidateResults>;

const SamplesResults = z.object({
  sample_count: z.int(),
  per_model: z.array(ModelResults).describe("Every arm, the baseline first."),
  per_candidate: z.array(CandidateResults),
});
export type SamplesResults = z.infer<typeof SamplesResults>;

function byModelAndMetric<S extends z.ZodType>(value: S) {
  return z.record(z.string(), z.record(z.string(), value));
}

export const Results = SamplesResults.extend({
  format: z.literal(FORMAT),
  whole_dataset: z.boolean().describe("Whether they cover every case of a dataset, so that a share is exact."),
  stopped_early: z.boolean().describe("If so, `sample_count` is the samples that were used."),
  reused: z.int().optional().describe("Under `reuse`, the answers and verdicts taken from earlier runs."),
  slices: z.array(Slice.extend(SamplesResults.shape)),
  judge_youden: Figure,
  confusion: Confusion.nullable().describe("In a calibration, the verdicts against the labels."),
  scores: byModelAndMetric(Figure).describe("The run's `metrics`. A null's reason is in `per_model[].metrics`."),
  intervals: byModelAndMetric(Interval.nullable()),
  counts: byModelAndMetric(MetricCounts),
  null_reasons: NullReasons,
}).meta({ id: "Results" });
export type Results = z.infer<typeof Results>;
