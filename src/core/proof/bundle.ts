import { z } from "zod";
import { Gate } from "../gate/schema.ts";
import { Results } from "../results/schema.ts";
import { CriterionSnapshot } from "../run/criterion.ts";
import { FrozenRun } from "../run/frozen-run.ts";
import { Attestation } from "./attestation.ts";

/** A change to what is hashed, or to how a figure is computed, needs a new version and a verifier that keeps both. */
export const BUNDLE_VERSION = 1;
export const RUN_EVIDENCE = "assay.eval.evidence";

/** The sections that every kind of evidence has. */
export const Bundle = z.object({
  object: z.string(),
  bundle_v: z.literal(BUNDLE_VERSION),
  generated_at: z.string(),
  run: FrozenRun.extend({ status: z.literal("DONE"), finished_at: z.string() }),
  results: Results,
  gate: Gate.nullable().describe("The decision under the run's own thresholds."),
  instrument: z.object({
    judge_model: z.string().nullable(),
    judge_prompt: z.string().nullable(),
    criterion_snapshot: CriterionSnapshot.nullable(),
    certificate: z.unknown(),
  }),
  content: z.object({
    included: z.boolean(),
    reason: z.enum(["not_requested", "logging_disabled", "not_stored", "erased", "included"]),
  }),
  samples: z.object({ count: z.int(), lineage: z.array(z.unknown()) }),
  attestation: Attestation,
});
export type Bundle = z.infer<typeof Bundle>;

/** The part of `instrument` that the run fixed. */
export function instrumentOf({ criterion, judge_model, rubric }: FrozenRun) {
  return {
    judge_model: criterion?.judge_model ?? judge_model,
    judge_prompt: criterion?.judge_prompt ?? rubric,
    criterion_snapshot: criterion,
  };
}
