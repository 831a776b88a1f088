import { z } from "zod";
import { Gate } from "../gate/schema.ts";
import {
  DEFAULT_CONCURRENCY,
  DEFAULT_OUTPUT_TOKENS,
  MAX_CANDIDATES,
  MAX_CONCURRENCY,
  MAX_CRITERIA,
  MAX_INSTRUCTIONS_LENGTH,
  MAX_METRICS,
  MAX_OUTPUT_TOKENS,
  MAX_PAGE_SIZE,
  MAX_REPEATS,
  MAX_SAMPLES,
  MAX_SLICE_KEYS,
} from "../limits.ts";
import { PairedScore, Results } from "../results/schema.ts";
import { SampleContent } from "../run/lineage.ts";
import { AnswerRecord, ComparisonRecord, RunRecord, SampleRecord } from "../run/records.ts";
import { RunSpec, RunStatus, SystemMode, Thresholds, Warning } from "../run/spec.ts";
import { Assertion, MAX_ASSERTIONS } from "../scorers/assertions.ts";
import { Name, PageQuery, ProjectId, ProjectPageQuery, QueryFlag, queryNumber, TimeOrAge, Wait } from "./fields.ts";

export const Instructions = z.string().regex(/\S/, "Must not be blank").max(MAX_INSTRUCTIONS_LENGTH);
export const Assertions = z.array(Assertion).max(MAX_ASSERTIONS, `Takes up to ${MAX_ASSERTIONS}. Remove or merge some`);
export const Concurrency = z.int().min(1).max(MAX_CONCURRENCY).describe("Calls in flight per model.");
export const CostCap = z.number().positive().describe("Ends the run as ERROR once it has spent this. Needs prices.");

const MetricName = Name.regex(
  /^(exact_match|pii_leak|assertions|rubric_.+)$/,
  "Must be exact_match, pii_leak, assertions or rubric_NAME",
);

export function distinct(item: z.ZodString, most: number) {
  return z
    .array(item)
    .max(most)
    .refine((names) => new Set(names).size === names.length, "Must name each only once");
}

export const Metrics = distinct(MetricName, MAX_METRICS);

const ArmRequest = z.union(
  [
    Name,
    z.strictObject({
      model: Name,
      label: Name.optional(),
      system: Instructions.optional().describe("A template over the case's variables."),
      system_mode: SystemMode.optional(),
      template_id: Name.optional(),
    }),
    z.strictObject({ stored: Name.describe("The name of one of the cases' `outputs`."), label: Name.optional() }),
  ],
  "Must be a model's name, {model, label, system, system_mode, template_id} or {stored, label}",
);
export type ArmRequest = z.infer<typeof ArmRequest>;

const RequestedFilters = z
  .strictObject({ dataset_id: Name, tag: Name, model: Name, since: TimeOrAge, until: TimeOrAge })
  .partial()
  .refine(
    ({ dataset_id, ...ofLogs }) => !dataset_id || Object.values(ofLogs).every((value) => value === undefined),
    "Give dataset_id, or tag, model, since and until over logs, not both",
  );

export const NewRun = z
  .strictObject({
    name: Name.optional(),
    revision: Name.optional().describe("What is being tested, such as a commit. Another revision is not a retry."),
    project_id: ProjectId,
    eval_kind: RunSpec.shape.eval_kind.optional(),
    baseline_model: ArmRequest,
    candidate_models: z.array(ArmRequest).max(MAX_CANDIDATES).default([]),
    criterion_id: Name.optional(),
    criterion_ids: distinct(Name, MAX_CRITERIA).optional(),
    criteria: z
      .record(Name, Name)
      .refine((byName) => Object.keys(byName).length <= MAX_CRITERIA, `Takes up to ${MAX_CRITERIA}`)
      .optional()
      .describe("Ids of criteria, by the names that their scores are to have."),
    metrics: Metrics.default([]),
    rubric: Instructions.optional(),
    judge_model: Name.optional(),
    sample_filters: RequestedFilters.default({}),
    template_id: Name.optional(),
    sample_count: z.int().min(1).max(MAX_SAMPLES).optional(),
    seed: z.int().optional(),
    stop_early: z.boolean().default(false).describe("Stops once the gate is decided, at a stricter level."),
    repeats: z.int().min(1).max(MAX_REPEATS).default(1).describe("Answers to each case, which count as one group."),
    slice_by: distinct(Name, MAX_SLICE_KEYS).default([]).describe("Keys of the cases' or logs' `metadata`."),
    assertions: Assertions.default([]),
    gate: Thresholds.optional(),
    max_output_tokens: z.int().min(1).max(MAX_OUTPUT_TOKENS).default(DEFAULT_OUTPUT_TOKENS),
    concurrency: Concurrency.default(DEFAULT_CONCURRENCY),
    max_cost_usd: CostCap.optional(),
    redact_pii: z.boolean().optional().describe("If given, the run is refused unless its project has this setting."),
    consume_dataset: z.boolean().default(false).describe("Erases the dataset once the run has copied its cases."),
    dry_run: z.boolean().default(false),
  })
  .meta({ id: "NewRun" });
export type NewRun = z.infer<typeof NewRun>;

export const IdempotencyHeader = z.object({
  "idempotency-key": Name.optional().describe("A replay returns the same run; another body with it is a 409."),
});

export const Run = RunRecord.extend({
  arms: z.array(
    RunRecord.shape.arms.element.extend({
      system: z
        .string()
        .nullable()
        .describe("Null without `content:read`, once the run's content is gone, or past 8 MB of them in a page."),
      system_digest: z.string().nullable(),
    }),
  ),
  attempt: z.int().nullable().describe("Null in an ordinary run of 0.1.0."),
  stop_early: z.boolean(),
  status: RunStatus,
  error: Warning.nullable(),
  progress: z.object({ done: z.int(), total: z.int() }).describe("In steps: each answer and each verdict is one."),
  finished_at: z.string().nullable(),
  content: z.enum(["held", "partly_erased", "erased", "not_kept"]).describe("What remains of its prompts and answers."),
  content_expires_at: z.string().nullable().describe("When content that is held only for a resume is deleted."),
  results: Results.nullable(),
  gate_result: Gate.nullable().describe("Once DONE, the decision under its own thresholds. Null if it has none."),
  spot_check_ids: z
    .array(z.string())
    .optional()
    .describe("Set if it has spot checks, on which `gate_result` then rests."),
}).meta({ id: "Run" });
export type Run = z.infer<typeof Run>;

export const DryRun = z
  .object({
    object: z.literal("assay.eval.dry_run"),
    sample_count: z.int(),
    required_samples: z.int().nullable().describe("For a paired test between equally good models."),
    estimated_cost_usd: z.number().nullable(),
    system_digests: z.array(z.string().nullable()).describe("Each arm's `system_digest`, as a run would show it."),
    redacted_prompts: z.int().describe("Samples whose prompt redaction would change."),
    null_reasons: z.record(z.string(), z.string()),
    certified: z.boolean(),
    warnings: z.array(Warning),
  })
  .meta({ id: "DryRun" });
export type DryRun = z.infer<typeof DryRun>;

export const RunListQuery = ProjectPageQuery.extend({
  name: Name.optional(),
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
  format: z.enum(["json", "csv"]).default("json").describe("`csv` gives the whole run, with a row for each answer."),
  filter: z
    .enum(["failures", "regressions", "unscored"])
    .optional()
    .describe("Samples that an arm failed, that a candidate lost, or that lack a verdict. Pages may then be short."),
});
export type SampleQuery = z.infer<typeof SampleQuery>;

const { salt: _, arms, comparisons, ...SampleText } = SampleContent.shape;

export const RunSample = SampleRecord.extend({
  ...z.object(SampleText).partial().shape,
  arms: z.array(AnswerRecord.extend(arms.element.partial().shape)),
  comparisons: z.array(ComparisonRecord.extend(comparisons.element.partial().shape)),
}).meta({ id: "RunSample" });
export type RunSample = z.infer<typeof RunSample>;

export const DiffQuery = z.strictObject({
  against: Name.describe("The earlier run."),
  limit: queryNumber(z.int().min(0).max(MAX_PAGE_SIZE)).default(100).describe("Of `flipped`."),
});

export const RunDiff = z
  .object({
    object: z.literal("assay.eval.diff"),
    run_id: z.string(),
    against: z.string(),
    changes: z
      .array(z.object({ field: z.string(), before: z.unknown(), after: z.unknown() }))
      .describe("To the set-up."),
    common_samples: z.int(),
    per_model: z.array(
      z.object({
        model: z.string(),
        against: z.string().describe("The earlier run's arm."),
        scores: z.record(
          z.string(),
          PairedScore.extend({ before: z.number().nullable(), after: z.number().nullable() }),
        ),
      }),
    ),
    regressed: z.int().describe("With `improved`, the number of flips, listed or not."),
    improved: z.int(),
    flipped: z
      .array(
        z.object({
          ...{ index: z.int(), source_id: z.string(), model: z.string(), score: z.string() },
          ...{ before: z.boolean(), after: z.boolean(), change: z.enum(["regressed", "improved"]) },
        }),
      )
      .describe("Regressions first."),
  })
  .meta({ id: "RunDiff" });
export type RunDiff = z.infer<typeof RunDiff>;
