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
  REUSE,
} from "../limits.ts";
import { PairedScore, Results } from "../results/schema.ts";
import { SampleContent } from "../run/lineage.ts";
import { AnswerRecord, ComparisonRecord, RunRecord, SampleRecord } from "../run/records.ts";
import { RunSpec, RunStatus, SystemMode, Thresholds, Warning } from "../run/spec.ts";
import { Assertion, MAX_ASSERTIONS } from "../scorers/assertions.ts";
import { Name, PageQuery, ProjectId, ProjectPageQuery, QueryFlag, queryNumber, TimeOrAge, Wait } from "./fields.ts";

export const Instructions = z.string().regex(/\S/, "Must not be blank").max(MAX_INSTRUCTIONS_LENGTH);
export const Assertions = z.array(Assertion).max(MAX_ASSERTIONS, `Takes up to ${MAX_ASSERTIONS}. Remove or merge some`);
export const Concurrency = z
  .int()
  .min(1)
  .max(MAX_CONCURRENCY)
  .describe("Calls in flight for each model or application.");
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
      model: Name.describe("A pin's name, or `auto` for the project's routing policy."),
      label: Name.optional().describe("The arm's name in results. Default: the model's."),
      system: Instructions.optional().describe("A system prompt, which is a template over the case's variables."),
      system_mode: SystemMode.optional(),
      template_id: Name.optional().describe(
        "Its latest version renders this arm's prompts, in place of the run's template.",
      ),
    }),
    z.strictObject({ stored: Name.describe("The name of one of the cases' `outputs`."), label: Name.optional() }),
  ],
  "Must be a model's name, {model, label, system, system_mode, template_id} or {stored, label}",
);
export type ArmRequest = z.infer<typeof ArmRequest>;

export const RUBRIC_PREFIX = "rubric_";

const RequestedFilters = z
  .strictObject({
    dataset_id: Name.describe("A dataset on the server, in place of logs."),
    tag: Name.describe("Only the logs with this tag."),
    model: Name.describe("Only the logs that this model answered."),
    since: TimeOrAge.describe("Only the logs from this time, date or age, such as `7d`."),
    until: TimeOrAge.describe("Only the logs before it."),
  })
  .partial()
  .refine(
    ({ dataset_id, ...ofLogs }) => !dataset_id || Object.values(ofLogs).every((value) => value === undefined),
    "Give dataset_id, or tag, model, since and until over logs, not both",
  );

export const NewRun = z
  .strictObject({
    name: Name.optional().describe("Runs of one name are listed and compared together."),
    revision: Name.optional().describe("What is being tested, such as a commit. Another revision is not a retry."),
    project_id: ProjectId,
    eval_kind: RunSpec.shape.eval_kind.optional().describe("May be left out, since the other fields imply it."),
    baseline_model: ArmRequest.describe(
      "What runs today. `__stored__` stands for the logged responses, or the cases' `output`.",
    ),
    candidate_models: z
      .array(ArmRequest)
      .max(MAX_CANDIDATES)
      .default([])
      .describe(
        "The arms that might replace the baseline. The gate decides for these, or for the baseline if there are none.",
      ),
    criterion_id: Name.optional().describe("A criterion on the server, whose name becomes its score's."),
    criterion_ids: distinct(Name, MAX_CRITERIA).optional().describe("Several of those."),
    criteria: z
      .record(Name, Name)
      .refine((byName) => Object.keys(byName).length <= MAX_CRITERIA, `Takes up to ${MAX_CRITERIA}`)
      .optional()
      .describe("Ids of criteria, by the names that their scores are to have."),
    metrics: Metrics.default([]).describe(
      "Further scores: `exact_match`, `pii_leak`, or `rubric_NAME` for each case's own rubric.",
    ),
    rubric: Instructions.optional().describe("A judge compares each candidate's answer with the baseline's by this."),
    judge_model: Name.optional().describe(
      "Judges `rubric` and `rubric_NAME`. Default: the project's, or for `rubric` the first criterion's.",
    ),
    sample_filters: RequestedFilters.default({}).describe(
      "A dataset, or the logs to sample. Default: all of the project's logs.",
    ),
    template_id: Name.optional().describe("A template on the server. Its latest version renders the cases."),
    sample_count: z
      .int()
      .min(1)
      .max(MAX_SAMPLES)
      .optional()
      .describe("Default: every case of a dataset. Of logs, 1,000, or what a paired test needs if that is more."),
    seed: z.int().optional().describe("The same seed over the same data draws the same sample. Default: a random one."),
    stop_early: z.boolean().default(false).describe("Stops once the gate is decided, at a stricter level."),
    reuse: z
      .boolean()
      .default(false)
      .describe(
        `Takes the answers and verdicts of the same calls from the project's runs of the last ${REUSE.days} days that kept their content. A model may have changed since, so a switch test refuses it.`,
      ),
    repeats: z.int().min(1).max(MAX_REPEATS).default(1).describe("Answers to each case, which count as one group."),
    slice_by: distinct(Name, MAX_SLICE_KEYS)
      .default([])
      .describe(
        "Keys of `metadata`, or columns, whose values each get results of their own. A sample without the key is in no slice.",
      ),
    assertions: Assertions.default([]).describe("Checks of every answer, which together are the score `assertions`."),
    gate: Thresholds.optional().describe("What a pass requires. It is logged before any result exists."),
    max_output_tokens: z
      .int()
      .min(1)
      .max(MAX_OUTPUT_TOKENS)
      .default(DEFAULT_OUTPUT_TOKENS)
      .describe("Counts reasoning too. A log's own limit replaces it."),
    concurrency: Concurrency.default(DEFAULT_CONCURRENCY),
    max_cost_usd: CostCap.optional(),
    redact_pii: z.boolean().optional().describe("If given, the run is refused unless its project has this setting."),
    consume_dataset: z.boolean().default(false).describe("Erases the dataset once the run has copied its cases."),
    dry_run: z.boolean().default(false).describe("Checks everything and estimates the cost, but starts nothing."),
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
  reuse: z.boolean(),
  status: RunStatus,
  error: Warning.nullable(),
  progress: z.object({ done: z.int(), total: z.int() }).describe("In steps: each answer and each verdict is one."),
  finished_at: z.string().nullable(),
  content: z.enum(["held", "partly_erased", "erased", "not_kept"]).describe("What remains of its prompts and answers."),
  content_expires_at: z.string().nullable().describe("When content that is held only for a resume is deleted."),
  lower_is_better: z.array(z.string()).describe("The scores for which true counts against a model."),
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
    estimated_cost_usd: z
      .number()
      .nullable()
      .describe(
        "Takes four characters for a token, 80 tokens for a verdict, and for an answer the length of the stored ones or else 300 tokens. It cannot foresee reasoning tokens.",
      ),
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
  model: Name.optional().describe("Decides for this arm alone, at a stricter level if it is one of several."),
  format: z
    .enum(["json", "markdown", "junit"])
    .default("json")
    .describe(
      "In JUnit, every decision but `pass` is a failure, as is a gate with no checks. Each format keeps the HTTP status.",
    ),
});
export type GateQuery = z.infer<typeof GateQuery>;

export const SampleQuery = PageQuery.extend({
  with_content: QueryFlag,
  format: z
    .enum(["json", "csv"])
    .default("json")
    .describe(
      "`csv` gives the whole run, with a row for each answer. Text that a spreadsheet would run as a formula gets an apostrophe.",
    ),
  filter: z
    .enum(["failures", "regressions", "unscored"])
    .optional()
    .describe("Samples that an arm failed, that a candidate lost, or that lack a verdict. Pages may then be short."),
  slice_key: z.string().optional().describe("A key of the run's `slice_by`. Send it with `slice_value`."),
  slice_value: z.string().optional().describe("Samples with this value of `slice_key`. Pages may then be short."),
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
  against: Name.describe(
    "The earlier run. Arms are matched by label, or else by position. Cases are matched by id within one dataset, and otherwise by their input, which a run of 0.1.0 did not record.",
  ),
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
          against_index: z.int().describe("The same case's `index` in the earlier run."),
          ...{ before: z.boolean(), after: z.boolean(), change: z.enum(["regressed", "improved"]) },
        }),
      )
      .describe("Regressions first."),
  })
  .meta({ id: "RunDiff" });
export type RunDiff = z.infer<typeof RunDiff>;
