import { z } from "zod";

const Rate = z.number().min(0).max(1);

export const Thresholds = z
  .strictObject({
    min_pass_rate: Rate.optional(),
    min_observed_pass_rate: Rate.optional(),
    min_win_rate: Rate.optional(),
    min_assertion_pass_rate: Rate.optional(),
    noninferiority_margin: z.number().min(0).lt(1).optional(),
  })
  .meta({ id: "Thresholds" });
export type Thresholds = z.infer<typeof Thresholds>;

/** Bounds on a suite's scores, by metric. */
export const PromoteIf = z.record(z.string(), z.strictObject({ min: Rate.optional(), max: Rate.optional() }));
export type PromoteIf = z.infer<typeof PromoteIf>;
