import { digestOf } from "../../digest.ts";
import { stopsAt } from "../../gate/decide.ts";
import { armName } from "../../gate/wording.ts";
import type { CriterionSnapshot } from "../../run/criterion.ts";
import { criterionOf } from "../../scorers/scorers.ts";
import { errorRates } from "../../stats/calibration.ts";
import { recordOf } from "../../v1/lift.ts";
import type { StoredGate } from "../../v1/rules.ts";
import { expectedGate, expectedResults } from "../../v1/rules.ts";
import { type Claim, claimDigest, instrumentOf } from "../bundle.ts";
import { type Check, differences, type Evidence, provedRow, unless } from "./check.ts";
import type { Reading } from "./read.ts";

export function claimOf({ bundle, lineageDigest }: Reading): Claim {
  const { status: _, finished_at, ...run } = bundle.run;
  return { run, finished_at, results: bundle.results, gate: bundle.gate, lineage_digest: lineageDigest };
}

function logged(evidence: Evidence) {
  const claim = claimOf(evidence);
  const opening = provedRow(evidence, "run.started", claim.run.id);
  const closing = provedRow(evidence, "run.finished", claim.run.id);
  return {
    proves: `The run's settings and thresholds were logged in row ${opening.seq}, before its results and lineage in row ${closing.seq}.`,
    failures: [
      unless(
        opening.data.run_digest === digestOf(claim.run),
        `The run is not the one that row ${opening.seq} started.`,
      ),
      unless(
        closing.data.claim_digest === claimDigest(claim),
        `The run, results, gate and lineage together are not the ones that row ${closing.seq} recorded.`,
      ),
      unless(opening.seq < closing.seq, "The log has the run finishing before it started."),
    ].flat(),
  };
}

function figures({ bundle, spec, tally }: Evidence) {
  const { run, samples, results } = bundle;
  const supplied = spec.arms.filter(({ source }) => source.kind === "stored" && spec.dataset_digest !== null);
  const caveat =
    supplied.length > 0
      ? ` The caller supplied the answers of ${supplied.map(({ label }) => armName(label)).join(", ")}.`
      : "";
  return {
    proves: `Every figure in the results follows from the lineage of its ${tally.sample_count} samples.${caveat}`,
    failures: [
      ...(stopsAt(spec, tally)
        ? []
        : differences(run.sample_count, tally.sample_count, ["run", "sample_count"], "the lineage")),
      ...differences(samples.count, tally.sample_count, ["samples", "count"], "the lineage"),
      ...differences(results, expectedResults(bundle, spec, tally), ["results"], "the lineage"),
    ],
  };
}

/** The reasons are covered by the claim's digest. They are not recomputed, so that a release may reword them. */
export function decisionsOf(gate: StoredGate | null) {
  return gate && { ...gate, reason: "", checks: gate.checks.map((check) => ({ ...check, reason: "" })) };
}

function gate({ bundle, spec, tally }: Evidence) {
  const decided = expectedGate(bundle, spec, tally);
  return {
    proves: decided
      ? `Under the run's own thresholds, the gate's decision ${bundle.spot_checks ? "before any spot check was" : "is"}: ${decided.decision}.`
      : "The run declared no thresholds, so the bundle holds no decision.",
    failures: differences(decisionsOf(bundle.gate), decisionsOf(decided), ["gate"], "the lineage"),
  };
}

function calibrationFailures(criterion: CriterionSnapshot | null, path: PropertyKey[]): string[] {
  const stated = criterion?.calibration;
  if (!stated) return [];
  const expected = { ...stated, ...errorRates(stated) };
  return differences(stated, expected, [...path, "criterion", "calibration"], "its confusion matrix");
}

function instrument({ bundle: { run, instrument }, spec }: Evidence) {
  const { certificate: _, ...frozen } = instrument;
  return {
    proves: "The instrument is the one that the run froze, and any error rates of its judges follow from their counts.",
    failures: [
      ...differences(frozen, instrumentOf(run), ["instrument"], "the run"),
      ...differences(run, recordOf(run), ["run"], "its arms and scorers"),
      ...spec.scorers.flatMap((scorer, index) => calibrationFailures(criterionOf(scorer), ["run", "scorers", index])),
    ],
  };
}

function transcripts({ bundle: { content }, tally, transcripts: { count, mismatched } }: Evidence) {
  const expected = content.included ? tally.sample_count : 0;
  return {
    proves: content.included
      ? `All ${count} transcripts are the ones that the run recorded.`
      : `The bundle holds no transcripts (${content.reason}).`,
    failures: [
      ...unless(count === expected, `The bundle should hold ${expected} transcripts, and holds ${count}.`),
      ...mismatched.map((index) => `The transcript of sample ${index} does not match its content_digest.`),
    ],
  };
}

export const RUN_CHECKS: Check[] = [logged, figures, gate, instrument, transcripts];
