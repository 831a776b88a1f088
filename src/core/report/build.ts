import { promotionChecks } from "../gate/promotion.ts";
import { type Claim, claimDigest } from "../proof/claim.ts";
import type { FailurePicker } from "./failures.ts";
import type { Report } from "./schema.ts";

type Issue = Pick<Report, "id" | "created_at" | "created_by" | "template_digest">;

/** A suite run's report, as the server makes it and the verifier makes it again. `picker` has seen the lineage. */
export function buildReport(
  claim: Claim,
  picker: FailurePicker,
  { id, created_at, created_by, template_digest }: Issue,
): Report {
  const { run, results, finished_at } = claim;
  const { passed, checks } = promotionChecks(run, results);
  return {
    id,
    object: "assay.eval.report",
    created_at,
    created_by,
    run_id: run.id,
    passed,
    checks,
    scores: results.scores,
    intervals: results.intervals,
    counts: results.counts,
    sample_failures: picker.failures(checks),
    project_id: run.project_id,
    region: run.region,
    suite_id: run.suite?.id ?? "",
    suite_name: run.suite?.name ?? "",
    suite_version: run.suite?.version ?? 0,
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
