import { z } from "zod";
import { Interval } from "../run/criterion.ts";
import { RunStatus, Slice } from "../run/spec.ts";

const CheckDecision = z.enum(["pass", "fail", "underpowered", "refused"]);
export type CheckDecision = z.infer<typeof CheckDecision>;

const Measure = z.enum([
  "corrected_pass_rate",
  "observed_pass_rate",
  "win_rate",
  "assertion_pass_rate",
  "pass_rate_difference",
  "assertion_pass_rate_difference",
  "score",
  "corrected_score",
  "score_difference",
]);
export type Measure = z.infer<typeof Measure>;

export const GateCheck = z
  .object({
    check: z.string().describe("The parameter's or the metric's name."),
    score: z.string().nullable().describe("The score that it tests. Null if the run has none that it could."),
    model: z.string(),
    slice: Slice.nullable().describe("Set on the checks that `each_slice` adds."),
    basis: z.enum(["exact", "judge", "calibration", "spot_check"]).describe("What its figures rest on."),
    source: z.enum(["run", "suite", "request"]).describe("Where the threshold was set."),
    measure: Measure.describe("What `actual` and `ci` measure."),
    bound: z.enum(["min", "max", "margin"]).describe("What kind of threshold `required` is."),
    required: z.number(),
    actual: z.number().nullable().describe("Over the scored samples."),
    ci: Interval.nullable(),
    confidence: z.number().describe("Of `ci`: 0.95, or more where there was more than one chance to pass."),
    worst_case: z
      .number()
      .nullable()
      .describe("The figure tested, a bound or a share, with unscored and incomplete answers counted against it."),
    decision: CheckDecision,
    reason: z.string().describe("The finding, the remedy and the assumptions, for people. Branch on `decision`."),
    required_samples: z
      .int()
      .nullable()
      .optional()
      .describe(
        "On an underpowered noninferiority check: the size of a fresh run with an 80% chance to pass, at the difference seen. Null if no size is enough.",
      ),
    required_labels: z
      .int()
      .nullable()
      .optional()
      .describe("On an undecided spot check: about how many more prompts it would take. Null if the run has too few."),
  })
  .meta({ id: "GateCheck" });
export type GateCheck = z.infer<typeof GateCheck>;

export const Gate = z
  .object({
    pass: z.boolean(),
    decision: z.enum([...CheckDecision.options, "pending"]),
    status: RunStatus,
    reason: z.string(),
    checks: z.array(GateCheck),
  })
  .meta({ id: "Gate" });
export type Gate = z.infer<typeof Gate>;

/** Bounds on one metric for one model, as a suite's report shows them. */
export const PromotionCheck = z
  .object({
    model: z.string(),
    metric: z.string(),
    min: z.number().nullable(),
    max: z.number().nullable(),
    actual: z.number().nullable().describe("The score over the scored cases."),
    ci: Interval.nullable(),
    calibrated: z.boolean().describe("Whether a trusted criterion judged the metric."),
    spot_checked: z.literal(true).optional().describe("Set if the figures are from people's labels on this run."),
    pass: z.boolean(),
    decision: CheckDecision,
    reason: z.string(),
  })
  .meta({ id: "PromotionCheck" });
export type PromotionCheck = z.infer<typeof PromotionCheck>;
