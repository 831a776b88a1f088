import { z } from "zod";
import { MIN_SPOT_CHECK } from "../limits.ts";
import { kindOf, Scorer } from "../scorers/scorers.ts";
import { ModelPin, Region } from "./model-pin.ts";

/**
 * Of a run's spec, its results and a report. A later field needs no new format if it is absent from every run that
 * does not use it, since older evidence is then recomputed as it was.
 */
export const FORMAT = 2;

const Rate = z.number().min(0).max(1);
const Bounds = z.strictObject({
  min: Rate.optional().describe("The least share of answers for which the score holds."),
  max: Rate.optional().describe("The greatest such share. Alone, it says that lower is better."),
});

/** Each applies to every score that it can: see `core/gate/decide.ts`. */
export const GateParameters = z.strictObject({
  min_pass_rate: Rate.optional().describe(
    "The least pass rate, corrected for the judge's errors. It needs a trusted criterion.",
  ),
  min_observed_pass_rate: Rate.optional().describe("The least pass rate by the judge's own word, mistakes included."),
  min_win_rate: Rate.optional().describe(
    "The least win rate against the baseline, under the rubric or else every criterion. A tie counts as half.",
  ),
  min_assertion_pass_rate: Rate.optional().describe("The least share of samples that pass every assertion."),
  noninferiority_margin: z
    .number()
    .min(0)
    .lt(1)
    .optional()
    .describe(
      "How far a candidate may fall below the baseline, on every exact score and every criterion, which must be trusted.",
    ),
});
export type GateParameters = z.infer<typeof GateParameters>;

export const ScoreThresholds = GateParameters.omit({ min_win_rate: true, min_assertion_pass_rate: true }).extend({
  ...Bounds.shape,
  each_slice: z.boolean().optional().describe("Whether they must hold in every slice too."),
});
export type ScoreThresholds = z.infer<typeof ScoreThresholds>;

export const SpotCheckSize = z.int().min(MIN_SPOT_CHECK);

export const Thresholds = GateParameters.extend({
  scores: z.record(z.string(), ScoreThresholds).optional().describe("Thresholds of single scores, by name."),
  spot_check: z
    .union([SpotCheckSize, z.literal(true)])
    .optional()
    .describe(
      "Draws a spot check of this size for each judged score when the run ends. `true` takes the default size.",
    ),
}).meta({ id: "Thresholds" });
export type Thresholds = z.infer<typeof Thresholds>;

/** Bounds on a suite's scores, by name. */
export const PromoteIf = z.record(z.string(), Bounds);
export type PromoteIf = z.infer<typeof PromoteIf>;

export const SystemMode = z
  .enum(["replace", "prepend"])
  .describe("Whether `system` takes the place of the prompt's opening system messages, or goes before their text.");
export type SystemMode = z.infer<typeof SystemMode>;

export const Arm = z.object({
  label: z.string().describe("The name under which the arm is reported."),
  source: z.discriminatedUnion("kind", [
    z.object({
      kind: z.literal("model"),
      model: z.string(),
      route: z.array(z.string()).describe("The pins to try, in order."),
      system_digest: z.string().nullable().describe("Keyed. The system prompt itself is content."),
      system_mode: SystemMode,
    }),
    z.object({
      kind: z.literal("stored"),
      output: z.string().nullable().describe("Which of a case's `outputs` the caller supplied. Null for `__stored__`."),
    }),
  ]),
  template_id: z.string().nullable(),
  template_version: z.int().nullable(),
});
export type Arm = z.infer<typeof Arm>;

export const routeOf = ({ source }: Arm) => (source.kind === "model" ? source.route : []);

export const Slice = z.object({ key: z.string(), value: z.string() });
export type Slice = z.infer<typeof Slice>;

/** An arm's passes on one score in earlier runs. */
export const Share = z.object({
  arm: z.int().describe("Its position."),
  score: z.string(),
  slice: Slice.nullable(),
  passed: z.int(),
  scored: z.int(),
});
export type Share = z.infer<typeof Share>;

export const Warning = z.object({ code: z.string(), message: z.string() });
export type Warning = z.infer<typeof Warning>;

export const SampleFilters = z
  .object({ dataset_id: z.string(), tag: z.string(), model: z.string(), since: z.string(), until: z.string() })
  .extend({ spot_check_id: z.string().describe("In a calibration on a spot check's labels.") })
  .extend({
    monitor_id: z
      .string()
      .describe("In a monitor's run, which is of the recent calls whose logs arrived between these two times."),
    arrived_since: z.string(),
    arrived_until: z.string(),
  })
  .partial();
export type SampleFilters = z.infer<typeof SampleFilters>;

/**
 * All that a run fixed at its creation, be it an eval, a suite's run or a calibration. Results, gate and evidence are
 * functions of this and the lineage.
 */
export const RunSpec = z.object({
  format: z.literal(FORMAT),
  id: z.string(),
  object: z.literal("assay.eval.run"),
  created_at: z.string(),
  name: z.string().nullable(),
  revision: z.string().nullable().describe("What is being tested, such as a commit."),
  project_id: z.string(),
  region: Region,
  actor: z.string(),
  eval_kind: z.enum(["criterion", "comparison"]),
  certified: z.boolean(),
  suite: z
    .object({
      id: z.string(),
      name: z.string(),
      version: z.int(),
      staged: z
        .array(z.string())
        .optional()
        .describe("In a staged run, the staged models and the policy that it tried."),
    })
    .nullable(),

  arms: z.array(Arm).describe("The baseline first."),
  scorers: z.array(Scorer).describe("One for each of the run's scores."),
  gate: Thresholds.nullable(),
  promote_if: PromoteIf.nullable(),

  attempt: z.int(),
  plan_digest: z.string().nullable().describe("Equal for runs that ask the same question. Null if none can."),
  subjects: z
    .array(z.object({ score: z.string(), arms: z.array(z.array(z.string())) }))
    .optional()
    .describe("Keyed digests, by judged score and arm. Two arms that share one are the same thing to a spot check."),
  retry: z
    .object({
      tries: z.int(),
      shares: z.array(Share),
      spot_check: z
        .literal(true)
        .optional()
        .describe("Set if a recent spot check of the same candidate has not passed."),
    })
    .nullable()
    .describe("Set if a recent run of the same plan did not pass: the runs since, and what they scored together."),

  sample_filters: SampleFilters,
  dataset_digest: z.string().nullable(),
  whole_dataset: z.boolean().describe("Whether the samples are every case of a dataset."),
  sample_count: z.int().describe("Cases × repeats."),
  sample_tags: z.array(z.string().nullable()),
  repeats: z.int(),
  slice_by: z.array(z.string()),
  seed: z.int(),
  looks: z.array(z.int()).optional().describe("Under `stop_early`, the numbers of samples after which it may stop."),
  reused_runs: z.array(z.string()).optional().describe("Under `reuse`, the runs whose answers or verdicts it took."),

  template_id: z.string().nullable(),
  template_version: z.int().nullable(),
  model_pins: z.array(ModelPin),
  routing_policy_id: z.string().nullable(),
  redact_pii: z.boolean(),
  pii_terms_revision: z.int().describe("Counts the changes to the project's `pii_terms`."),
  content_kept: z.boolean(),
  max_output_tokens: z.int(),
  concurrency: z.int(),
  max_cost_usd: z.number().nullable(),
  warnings: z.array(Warning),
});
export type RunSpec = z.infer<typeof RunSpec>;

export const RunStatus = z.enum(["RUNNING", "DONE", "ERROR", "CANCELLED"]);
export type RunStatus = z.infer<typeof RunStatus>;

/** A member that a user named, which may be called `constructor`. */
export function named<T>(record: Record<string, T> | null | undefined, name: string): T | undefined {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}

/** The value of a score that counts against a model: true for a leak, or a score of the user's own with only a maximum. */
export function failingValue({ gate, promote_if }: Pick<RunSpec, "gate" | "promote_if">, scorer: Scorer): boolean {
  const own = named(gate?.scores, scorer.name);
  const { min = own?.min_pass_rate ?? own?.min_observed_pass_rate, max } = {
    ...named(promote_if, scorer.name),
    ...own,
  };
  const [hasFloor, hasCeiling] = [(min ?? 0) > 0, (max ?? 1) < 1];
  return kindOf(scorer).lowerIsBetter ?? (hasCeiling && !hasFloor);
}

export function stoppedEarly({ looks }: RunSpec, { sample_count }: { sample_count: number }): boolean {
  return looks?.includes(sample_count) ?? false;
}
