import { z } from "zod";
import { DEFAULT_CONCURRENCY, DEFAULT_OUTPUT_TOKENS, MAX_OUTPUT_TOKENS, MAX_SUITE_MODELS } from "../core/limits.ts";
import { DigestedReport, SampleFailure } from "../core/report/report.ts";
import { Results } from "../core/results/schema.ts";
import { PromoteIf, Warning } from "../core/run/spec.ts";
import { chosenId, Name, ProjectId, ProjectPageQuery, resource } from "../core/schemas/fields.ts";
import { Assertions, Concurrency, CostCap, distinct, Metrics, Run } from "../core/schemas/runs.ts";

const Models = distinct(Name, MAX_SUITE_MODELS).min(1).describe("Pinned names, or `auto`.");

const Settings = z.strictObject({
  name: Name,
  template_id: Name.nullable(),
  dataset_id: Name,
  metrics: Metrics.min(1),
  models: Models,
  promote_if: PromoteIf.describe("Bounds by metric, which every model must meet."),
  assertions: Assertions,
  judge_model: Name.nullable().describe("Judges a `rubric_` metric that no criterion does. Default: the project's."),
  routing_policy_id: Name.nullable().describe("For `auto` to follow. Default: the project's."),
  max_output_tokens: z.int().min(1).max(MAX_OUTPUT_TOKENS),
});
export type SuiteSettings = z.infer<typeof Settings>;
const { shape } = Settings;

export const NewSuite = Settings.extend({
  id: chosenId("evs"),
  project_id: ProjectId,
  template_id: shape.template_id.default(null),
  promote_if: shape.promote_if.default({}),
  assertions: shape.assertions.default([]),
  judge_model: shape.judge_model.default(null),
  routing_policy_id: shape.routing_policy_id.default(null),
  max_output_tokens: shape.max_output_tokens.default(DEFAULT_OUTPUT_TOKENS),
}).meta({ id: "NewSuite" });

export const SuiteChanges = Settings.partial();

export const Suite = resource("assay.eval.suite")
  .extend({
    project_id: z.string(),
    ...shape,
    dataset_digest: z.string().describe("Of the dataset when `dataset_id` was last set."),
    revision: z.int().describe("Counts its edits, from 1."),
  })
  .meta({ id: "Suite" });

export const SuiteListQuery = ProjectPageQuery.extend({ template_id: Name.optional() });
export const SuiteRunListQuery = ProjectPageQuery.extend({ suite_id: Name.optional() });

export const NewSuiteRun = z.strictObject({
  models: Models.optional().describe("Default: the suite's. Publishing needs a run of them all."),
  template_version: z.int().min(1).optional().describe("Default: the latest."),
  staged: z.boolean().optional().describe("Tests the published version on the staged pins of the suite's models."),
  routing_policy_id: Name.optional().describe(
    "Makes it a staged run that tests the published version on this policy, with the live pins.",
  ),
  concurrency: Concurrency.default(DEFAULT_CONCURRENCY),
  max_cost_usd: CostCap.optional(),
  revision: Name.optional().describe("What is being tested, such as a commit. Another revision is not a retry."),
});
export type NewSuiteRun = z.infer<typeof NewSuiteRun>;

export const SuiteRun = resource("assay.eval.run")
  .extend({
    status: z.enum(["running", "completed", "failed", "cancelled"]),
    suite_id: z.string(),
    version: z.int().describe("Counts the suite's runs."),
    attempt: z.int().describe("Counts the suite's runs of this template version."),
    staged: z.array(z.string()).describe("In a staged run, the staged models and the policy that it tried."),
    models: z.array(z.string()),
    metrics: z.array(z.string()),
    case_count: z.int(),
    passed: z.boolean().nullable().describe("Whether it met its thresholds. Null until it is completed."),
    scores: Results.shape.scores.nullable(),
    intervals: Results.shape.intervals.nullable(),
    counts: Results.shape.counts.nullable(),
    null_reasons: z.record(z.string(), z.record(z.string(), z.string())).describe("Why a score is null."),
    warnings: z.array(Warning),
    ...Run.pick({
      project_id: true,
      actor: true,
      template_id: true,
      template_version: true,
      routing_policy_id: true,
      promote_if: true,
      progress: true,
      error: true,
      finished_at: true,
    }).shape,
  })
  .meta({ id: "SuiteRun" });
export type SuiteRun = z.infer<typeof SuiteRun>;

const Excerpt = z.string().nullable();

export const FailureText = z.object({
  prompt: Excerpt,
  expected: Excerpt,
  rubric: Excerpt,
  answer: Excerpt,
  reason: Excerpt.describe("The judge's reason, or the provider's error."),
});
export type FailureText = z.infer<typeof FailureText>;

export const ShownReport = DigestedReport.extend({
  sample_failures: z.array(SampleFailure.extend(FailureText.partial().shape)),
  content_reason: z.string().describe("As `content.reason` in evidence. A key without `content:read` requests none."),
}).meta({ id: "Report" });
export type ShownReport = z.infer<typeof ShownReport>;

export const ReportQuery = z.strictObject({
  format: z.enum(["json", "pdf"]).default("json"),
  with_content: z
    .enum(["true", "false"])
    .optional()
    .describe("Whether to quote failed samples. Default: if the key may read content."),
});

export const ReportListQuery = ProjectPageQuery.extend({ run_id: Name.optional(), suite_id: Name.optional() });
