import { z } from "zod";
import { Interval } from "../run/criterion.ts";
import { RunStatus } from "../run/spec.ts";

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
]);
export type Measure = z.infer<typeof Measure>;

const GateCheck = z
  .object({
    check: z.string().describe("The parameter's or the metric's name."),
    model: z.string(),
    source: z.enum(["run", "suite", "request"]).describe("Where the threshold was set."),
    measure: Measure.describe("What `actual` and `ci` measure."),
    bound: z.enum(["min", "max", "margin"]).describe("What kind of threshold `required` is."),
    required: z.number(),
    actual: z.number().nullable().describe("Over the scored samples."),
    ci: Interval.nullable(),
    worst_case: z
      .number()
      .nullable()
      .describe("The figure tested, a lower bound or a share, with unscored and truncated answers counted against it."),
    decision: CheckDecision,
    reason: z.string(),
    required_samples: z
      .int()
      .nullable()
      .optional()
      .describe("On an underpowered noninferiority check: the size of a fresh run. Null if no size is enough."),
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
    pass: z.boolean(),
    decision: CheckDecision,
    reason: z.string(),
  })
  .meta({ id: "PromotionCheck" });
export type PromotionCheck = z.infer<typeof PromotionCheck>;
