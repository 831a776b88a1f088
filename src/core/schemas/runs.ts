import { z } from "zod";
import { MAX_ASSERTIONS } from "../assertions/assertions.ts";
import { Message } from "../chat.ts";
import { Gate } from "../gate/schema.ts";
import {
  DEFAULT_CONCURRENCY,
  DEFAULT_OUTPUT_TOKENS,
  MAX_CANDIDATES,
  MAX_CONCURRENCY,
  MAX_INSTRUCTIONS_LENGTH,
  MAX_OUTPUT_TOKENS,
  MAX_SAMPLES,
} from "../limits.ts";
import { Results } from "../results/schema.ts";
import { ArmLineage, ComparisonLineage, SampleContent, SampleLineage } from "../run/lineage.ts";
import { Assertion, RunSpec, RunStatus, Thresholds, Warning } from "../run/spec.ts";
import { Name, PageQuery, ProjectId, ProjectPageQuery, QueryFlag, queryNumber, Wait } from "./fields.ts";

export const Instructions = z.string().regex(/\S/, "Must not be blank").max(MAX_INSTRUCTIONS_LENGTH);
export const Assertions = z.array(Assertion).max(MAX_ASSERTIONS, `Takes up to ${MAX_ASSERTIONS}. Remove or merge some`);
export const Concurrency = z.int().min(1).max(MAX_CONCURRENCY).describe("Calls in flight per model.");
export const CostCap = z.number().positive().describe("Ends the run as ERROR once it has spent this. Needs prices.");

const ArmRequest = z.union(
  [
    Name,
    z.strictObject({
      model: Name,
      label: Name.optional(),
      system: Instructions.optional(),
      template_id: Name.optional(),
    }),
  ],
  "Must be a model's name, or {model, label, system, template_id}",
);
export type ArmRequest = z.infer<typeof ArmRequest>;

const SampleFilters = z
  .strictObject({ dataset_id: Name, tag: Name, model: Name })
  .partial()
  .refine(
    ({ dataset_id, tag, model }) => !(dataset_id && (tag || model)),
    "Give dataset_id, or tag and model over logs, not both",
  );

export const NewRun = z
  .strictObject({
    name: Name.optional(),
    project_id: ProjectId,
    eval_kind: RunSpec.shape.eval_kind.optional(),
    baseline_model: ArmRequest,
    candidate_models: z.array(ArmRequest).max(MAX_CANDIDATES).default([]),
    criterion_id: Name.optional(),
    rubric: Instructions.optional(),
    judge_model: Name.optional(),
    sample_filters: SampleFilters.default({}),
    template_id: Name.optional(),
    sample_count: z.int().min(1).max(MAX_SAMPLES).optional(),
    seed: z.int().optional(),
    assertions: Assertions.default([]),
    gate: Thresholds.optional(),
    max_output_tokens: z.int().min(1).max(MAX_OUTPUT_TOKENS).default(DEFAULT_OUTPUT_TOKENS),
    concurrency: Concurrency.default(DEFAULT_CONCURRENCY),
    max_cost_usd: CostCap.optional(),
    dry_run: z.boolean().default(false),
  })
  .meta({ id: "NewRun" });
export type NewRun = z.infer<typeof NewRun>;

export const IdempotencyHeader = z.object({
  "idempotency-key": Name.optional().describe("A replay returns the same run; another body with it is a 409."),
});

export const Run = RunSpec.extend({
  status: RunStatus,
  error: Warning.nullable(),
  progress: z.object({ done: z.int(), total: z.int() }).describe("In steps: each answer and each verdict is one."),
  finished_at: z.string().nullable(),
  content: z.enum(["held", "partly_erased", "erased", "not_kept"]).describe("What remains of its prompts and answers."),
  results: Results.nullable(),
  gate_result: Gate.nullable().describe("Once DONE, the decision under its own thresholds. Null if it has none."),
}).meta({ id: "Run" });
export type Run = z.infer<typeof Run>;

export const DryRun = z
  .object({
    object: z.literal("assay.eval.dry_run"),
    sample_count: z.int(),
    required_samples: z.int().nullable().describe("For a paired test between equally good models."),
    estimated_cost_usd: z.number().nullable(),
    null_reasons: z.record(z.string(), z.string()),
    certified: z.boolean(),
    warnings: z.array(Warning),
  })
  .meta({ id: "DryRun" });
export type DryRun = z.infer<typeof DryRun>;

export const RunListQuery = ProjectPageQuery.extend({
  status: RunStatus.optional(),
  suite_id: Name.optional(),
  criterion_id: Name.optional(),
});

export const WaitQuery = z.strictObject({ wait: Wait });

const Threshold = queryNumber(z.number().min(0).max(1)).optional();
export const GateQuery = WaitQuery.extend({
  min_pass_rate: Threshold,
  min_observed_pass_rate: Threshold,
  min_win_rate: Threshold,
  min_assertion_pass_rate: Threshold,
  noninferiority_margin: queryNumber(Thresholds.shape.noninferiority_margin.unwrap()).optional(),
  model: Name.optional(),
  format: z.enum(["json", "markdown", "junit"]).default("json"),
});
export type GateQuery = z.infer<typeof GateQuery>;

export const SampleQuery = PageQuery.extend({
  with_content: QueryFlag,
  filter: z
    .enum(["failures", "regressions", "unscored"])
    .optional()
    .describe("Samples that an arm failed, that a candidate lost, or that lack a verdict. Pages may then be short."),
});
export type SampleQuery = z.infer<typeof SampleQuery>;

const ArmContent = SampleContent.shape.arms.element;
export const RunSample = SampleLineage.extend({
  prompt: z.array(Message).optional(),
  ...SampleContent.pick({ tools: true, rubric: true, reference: true }).partial().shape,
  arms: z.array(ArmLineage.extend(ArmContent.partial().shape)),
  comparisons: z.array(ComparisonLineage.extend({ reasons: z.array(z.string().nullable()).optional() })),
}).meta({ id: "RunSample" });
export type RunSample = z.infer<typeof RunSample>;
