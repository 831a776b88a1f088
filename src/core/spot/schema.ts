// A spot check as it is stored, logged and exported. It holds no content.

import { z } from "zod";
import { Gate } from "../gate/schema.ts";
import { Interval } from "../run/criterion.ts";

export const SpotVerdict = z.enum(["pass", "fail", "A", "B", "tie"]).describe("The last three are for a rubric.");
export type SpotVerdict = z.infer<typeof SpotVerdict>;

/** What was drawn. The draw's audit row holds exactly this. */
export const SpotDraw = z.object({
  run_id: z.string(),
  score: z.string(),
  round: z.int().min(1).describe("Counts the run's spot checks of this score. Each extends those before it."),
  seed: z.string(),
  size: z.int().describe("The prompts drawn in this round."),
  arms: z.array(z.int()).describe("The positions of the arms that it covers."),
  item_count: z.int(),
  samples_digest: z.string(),
});
export type SpotDraw = z.infer<typeof SpotDraw>;

const DrawnAnswer = z.object({
  arm: z.int(),
  item_id: z.string(),
  shown_as: z.enum(["A", "B", "both"]).optional().describe("For a rubric, the candidate's place in the item."),
});
export type DrawnAnswer = z.infer<typeof DrawnAnswer>;

/** An answer that failed, or was erased before the draw, has no item. */
export const DrawnSample = z.object({ index: z.int(), answers: z.array(DrawnAnswer) });
export type DrawnSample = z.infer<typeof DrawnSample>;

export const SpotLabel = z.object({ item_id: z.string(), verdict: SpotVerdict, actor: z.string() });
export type SpotLabel = z.infer<typeof SpotLabel>;

export const SpotResults = z
  .object({
    sample_count: z.int().describe("The prompts drawn in this round and those before it."),
    confidence: z.number(),
    per_model: z
      .array(
        z.object({
          model: z.string(),
          pass_rate: z.number(),
          ci: Interval,
          judge_tpr: z.number().nullable().describe("Of the answers that people passed, the share that the judge did."),
          judge_tnr: z.number().nullable(),
        }),
      )
      .describe("Empty for a rubric."),
    per_candidate: z
      .array(
        z.object({
          model: z.string(),
          difference: z.number(),
          ci: Interval,
          win_rate: z.number(),
          win_rate_ci: Interval,
        }),
      )
      .describe("Empty unless the baseline is covered."),
  })
  .meta({ id: "SpotCheckResults" });
export type SpotResults = z.infer<typeof SpotResults>;

/** How it ended. Its closing audit row holds exactly this. */
export const SpotOutcome = z.object({
  finished_at: z.string(),
  labelled: z.int(),
  labels_digest: z.string(),
  results: SpotResults,
});
export type SpotOutcome = z.infer<typeof SpotOutcome>;

export const SpotRecord = z.strictObject({
  id: z.string(),
  draw: SpotDraw,
  done: z
    .strictObject({ outcome: SpotOutcome, samples: z.array(DrawnSample), labels: z.array(SpotLabel) })
    .nullable()
    .describe("Null while it is open, since the samples say which arm gave which item."),
});
export type SpotRecord = z.infer<typeof SpotRecord>;

/** The part of a run's evidence that may change after the run has ended. */
export const SpotSection = z.strictObject({
  issued_at: z.string(),
  whole_dataset: z.boolean().describe("As the live gate reads it."),
  records: z.array(SpotRecord).min(1),
  gate: Gate.nullable().describe("The decision under the run's own thresholds, with these spot checks."),
});
export type SpotSection = z.infer<typeof SpotSection>;

export const drawnEventId = (id: string) => `${id}.drawn`;
export const doneEventId = (id: string) => `${id}.done`;
