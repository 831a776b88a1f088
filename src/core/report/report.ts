import { z } from "zod";
import { digestOf } from "../digest.ts";
import { ownGate, promotionChecks } from "../gate/decide.ts";
import { PromotionCheck } from "../gate/schema.ts";
import { type Claim, claimDigest } from "../proof/bundle.ts";
import { Results } from "../results/schema.ts";
import type { Tally } from "../results/tally.ts";
import { Incomplete } from "../run/lineage.ts";
import { Metric, RunRecord } from "../run/records.ts";
import { FORMAT, type RunSpec } from "../run/spec.ts";
import type { SpotSummary } from "../spot/sample.ts";
import type { FailsWhen, FailurePicker } from "./failures.ts";
import { againstThresholds } from "./failures.ts";

export const SampleFailure = z.object({
  index: z.int(),
  source_id: z.string(),
  model: z.string(),
  served_by: z.string().nullable(),
  metric: z.string(),
  outcome: z.enum(["failed", "unscored", ...Incomplete.options]),
  error: z.string().nullable(),
});
export type SampleFailure = z.infer<typeof SampleFailure>;

/** What a report fixes when it is made. It holds no content, and all but its first fields follow from the run. */
export const Report = z.object({
  format: z.literal(FORMAT).optional(),
  id: z.string(),
  object: z.literal("assay.eval.report"),
  created_at: z.string(),
  created_by: z.string(),
  template_digest: z.string().nullable(),
  run_id: z.string(),
  finished_at: z.string(),
  claim_digest: z.string().describe("The digest in the run's closing audit row."),
  suite_id: z.string(),
  suite_name: z.string(),
  suite_version: z.int().describe("Counts the suite's runs."),
  staged: z.array(z.string()).optional().describe("If the run was staged, the models and the policy that it tried."),
  attempt: z.int().describe("Counts the suite's runs of this template version."),
  actor: z.string().describe("Who launched the run."),
  passed: z.boolean(),
  checks: z.array(PromotionCheck),
  spot_check_ids: z.array(z.string()).optional().describe("The run's spot checks when the report was made, if any."),
  ...Results.pick({ scores: true, intervals: true, counts: true }).shape,
  sample_failures: z.array(SampleFailure).describe("The first few of each model and metric, missed thresholds first."),
  metrics: z.array(Metric).describe("Each metric, with what judged it."),
  models: z.array(z.object({ model: z.string(), route: z.array(z.string()) })),
  dataset_id: z.string().nullable(),
  case_count: z.int(),
  ...RunRecord.pick({
    project_id: true,
    region: true,
    template_id: true,
    template_version: true,
    dataset_digest: true,
    assertions: true,
    model_pins: true,
    routing_policy_id: true,
    redact_pii: true,
    warnings: true,
  }).shape,
});
export type Report = z.infer<typeof Report>;

export const DigestedReport = Report.extend({
  digest: z.string().describe("The SHA-256 of the report without this field and without content, in RFC 8785 form."),
}).meta({ id: "ReportSummary" });

export function withDigest(report: Report): z.infer<typeof DigestedReport> {
  return { ...report, digest: digestOf(report) };
}

export const reportEventId = (reportId: string) => `${reportId}.created`;

/** What a report says of a run's thresholds. */
export interface Ruling {
  passed: boolean;
  checks: PromotionCheck[];
  failsWhen: FailsWhen;
  spotCheckIds?: string[];
}

export const spotCheckIdsOf = (spotChecks: SpotSummary[] = []) => spotChecks.flatMap(({ ids }) => ids).sort();

export function rulingOn(spec: RunSpec, tally: Tally, spotChecks: SpotSummary[] = []): Ruling {
  const { passed, checks } = promotionChecks(spec, ownGate(spec, tally, spotChecks)?.checks ?? []);
  const ruling = { passed, checks, failsWhen: againstThresholds(spec, checks) };
  return spotChecks.length > 0 ? { ...ruling, spotCheckIds: spotCheckIdsOf(spotChecks) } : ruling;
}

type Issue = Pick<Report, "id" | "created_at" | "created_by" | "template_digest">;

/** A suite run's report, as the server makes it and the verifier makes it again. `picker` has seen the lineage. */
export function buildReport(
  claim: Claim,
  { passed, checks, failsWhen, spotCheckIds }: Ruling,
  picker: FailurePicker,
  { id, created_at, created_by, template_digest }: Issue,
): Report {
  const { run, results, finished_at } = claim;
  return {
    format: FORMAT,
    id,
    object: "assay.eval.report",
    created_at,
    created_by,
    run_id: run.id,
    passed,
    checks,
    ...(spotCheckIds && { spot_check_ids: spotCheckIds }),
    scores: results.scores,
    intervals: results.intervals,
    counts: results.counts,
    sample_failures: picker.failures(checks, failsWhen),
    project_id: run.project_id,
    region: run.region,
    suite_id: run.suite?.id ?? "",
    suite_name: run.suite?.name ?? "",
    suite_version: run.suite?.version ?? 0,
    ...(run.suite?.staged && { staged: run.suite.staged }),
    attempt: run.attempt ?? 0,
    actor: run.actor,
    finished_at,
    template_id: run.template_id,
    template_version: run.template_version,
    template_digest,
    dataset_id: run.sample_filters.dataset_id ?? null,
    dataset_digest: run.dataset_digest,
    case_count: run.sample_count,
    metrics: run.metrics,
    assertions: run.assertions,
    models: run.arms.map(({ label, route }) => ({ model: label, route })),
    model_pins: run.model_pins,
    routing_policy_id: run.routing_policy_id,
    redact_pii: run.redact_pii,
    warnings: run.warnings,
    claim_digest: claimDigest(claim),
  };
}
