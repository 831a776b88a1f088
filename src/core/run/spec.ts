import { z } from "zod";
import { CriterionSnapshot } from "./criterion.ts";
import { ModelPin, Region } from "./model-pin.ts";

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

/** The arm whose answers are the logged responses, or a dataset's `output`. */
export const STORED = "__stored__";

export const Assertion = z
  .strictObject({
    type: z.enum([
      "contains",
      "not_contains",
      "regex_match",
      "json_valid",
      "json_schema",
      "min_length",
      "max_length",
      "completed",
      "tool_called",
      "no_tool_call",
    ]),
    value: z.unknown().optional(),
  })
  .meta({ id: "Assertion" });
export type Assertion = z.infer<typeof Assertion>;

export const Arm = z.object({
  label: z.string().describe("The name under which the arm is reported."),
  model: z.string(),
  route: z.array(z.string()).describe("The pins to try, in order. Empty for `__stored__`."),
  system: z.string().nullable(),
  template_id: z.string().nullable(),
  template_version: z.int().nullable(),
});
export type Arm = z.infer<typeof Arm>;

export const Metric = z.object({
  name: z.string(),
  judge_model: z.string().nullable().describe("Set for a `rubric_` metric."),
  criterion: CriterionSnapshot.nullable().describe("Set when a criterion judges the metric."),
});
export type Metric = z.infer<typeof Metric>;

export const Warning = z.object({ code: z.string(), message: z.string() });
export type Warning = z.infer<typeof Warning>;

/** All that a run fixed at its creation. Results, gate and evidence are functions of this and the lineage. */
export const RunSpec = z.object({
  id: z.string(),
  object: z.literal("assay.eval.run"),
  created_at: z.string(),
  name: z.string().nullable(),
  project_id: z.string(),
  region: Region,
  actor: z.string(),
  eval_kind: z.enum(["criterion", "comparison"]),
  certified: z.boolean(),
  attempt: z.int().nullable(),
  baseline_model: z.string(),
  candidate_models: z.array(z.string()),
  arms: z.array(Arm).describe("The baseline first."),
  criterion_id: z.string().nullable(),
  criterion: CriterionSnapshot.nullable().describe("Grades every arm's answer."),
  rubric: z.string().nullable().describe("When set, `judge_model` compares each candidate with the baseline."),
  judge_model: z.string().nullable(),
  assertions: z.array(Assertion),
  metrics: z.array(Metric),
  gate: Thresholds.nullable(),
  promote_if: PromoteIf.nullable(),
  suite: z.object({ id: z.string(), name: z.string(), version: z.int() }).nullable(),
  sample_filters: z.object({ dataset_id: z.string(), tag: z.string(), model: z.string() }).partial(),
  dataset_digest: z.string().nullable(),
  sample_count: z.int(),
  sample_tags: z.array(z.string().nullable()),
  seed: z.int(),
  template_id: z.string().nullable(),
  template_version: z.int().nullable(),
  model_pins: z.array(ModelPin),
  routing_policy_id: z.string().nullable(),
  redact_pii: z.boolean(),
  content_kept: z.boolean(),
  max_output_tokens: z.int(),
  concurrency: z.int(),
  max_cost_usd: z.number().nullable(),
  warnings: z.array(Warning),
});
export type RunSpec = z.infer<typeof RunSpec>;

export const RunStatus = z.enum(["RUNNING", "DONE", "ERROR", "CANCELLED"]);
export type RunStatus = z.infer<typeof RunStatus>;
