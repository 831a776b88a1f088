import { z } from "zod";

export const Interval = z.tuple([z.number(), z.number()]).meta({ id: "Interval" });
export type Interval = z.infer<typeof Interval>;

export const Verdict = z.enum(["pass", "fail"]);
export type Verdict = z.infer<typeof Verdict>;

/** A judge's verdicts against people's labels. Pass is the positive class. */
export const Confusion = z.object({
  ...{ tp: z.int(), fn: z.int(), tn: z.int(), fp: z.int(), unscored: z.int() },
  effective_labels: z
    .object({ pass: z.number(), fail: z.number() })
    .optional()
    .describe("What the scored labels are worth, if some share a prompt."),
});
export type Confusion = z.infer<typeof Confusion>;

export const Calibration = Confusion.extend({
  tpr: z.number().nullable(),
  tpr_ci: Interval.nullable(),
  tnr: z.number().nullable(),
  tnr_ci: Interval.nullable(),
  youden: z.number().nullable(),
  youden_ci: Interval.nullable(),
  kappa: z.number().nullable(),
  calibrated_at: z.string(),
  tags: z.array(z.string().nullable()).describe("The tags that the labelled items carried; null stands for none."),
  reported_models: z.array(z.string()).optional().describe("The names that the judge's provider gave in its replies."),
  replaced_by: z.string().optional().describe("Another name that it has given since, which makes this stale."),
}).meta({ id: "Calibration" });
export type Calibration = z.infer<typeof Calibration>;

export const Trust = z.enum(["unmeasured", "under_measured", "no_signal", "trusted", "stale"]);
export type Trust = z.infer<typeof Trust>;

/** A criterion as it stood when a run was created. */
export const CriterionSnapshot = z
  .object({
    id: z.string(),
    name: z.string(),
    judge_prompt: z.string(),
    judge_model: z.string(),
    population: z.string().nullable(),
    trust: Trust,
    calibration: Calibration.nullable(),
  })
  .meta({ id: "CriterionSnapshot" });
export type CriterionSnapshot = z.infer<typeof CriterionSnapshot>;
