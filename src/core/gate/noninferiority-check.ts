import { scoredPairs, worstCasePairs } from "../results/candidate-tally.ts";
import type { PairCounts } from "../results/schema.ts";
import { EXACT_JUDGE, youden } from "../stats/calibration.ts";
import type { Estimate, Pairs } from "../stats/intervals.ts";
import { MIN_PAIRS, noninferiority, requiredSamples } from "../stats/noninferiority.ts";
import { nothingScored, trustedCalibration } from "./criterion-faults.ts";
import { type Finding, refusal } from "./finding.ts";
import { pairGaps, type Subject, whyUnpaired } from "./rate-checks.ts";
import type { Measure } from "./schema.ts";
import { armName, gapsRemedy, gapsText, MEASURE_NAMES, notInWorstCase, withInterval } from "./wording.ts";

/** The test of the criterion's verdicts and, if the run has assertions, the same test of those. */
export function noninferiorityFindings(subject: Subject, margin: number): Finding[] {
  const { run, pairs } = subject;
  const { calibration, fault } = trustedCalibration(run.criterion);
  if (!calibration) return [refusal("pass_rate_difference", fault)];
  if (!pairs?.verdict_pairs) return [refusal("pass_rate_difference", whyUnpaired(subject))];
  const findings = [pairedFinding("pass_rate_difference", subject, pairs.verdict_pairs, youden(calibration), margin)];
  if (pairs.assertion_pairs) {
    findings.push(pairedFinding("assertion_pass_rate_difference", subject, pairs.assertion_pairs, EXACT_JUDGE, margin));
  }
  return findings;
}

function pairedFinding(measure: Measure, subject: Subject, counts: PairCounts, j: Estimate, margin: number): Finding {
  const { run, arm, baseline } = subject;
  const scored = scoredPairs(counts);
  if (scored.n === 0) return refusal(measure, nothingScored(arm.model));
  const worst = worstCasePairs(counts);
  const gaps = pairGaps(subject, counts);
  const { outcome, difference } = noninferiority(scored, j, margin);
  const worstTest = noninferiority(worst, j, margin);
  const worst_case = worstTest.difference.ci[0];

  const conclude = (decision: Finding["decision"], ending: string): Finding => {
    const name = `The ${MEASURE_NAMES[measure]} of ${armName(arm.model)} minus that of ${armName(baseline.model)}`;
    const reason = `${name} is ${withInterval(difference, -margin)}, ${ending}`;
    return { measure, actual: difference.value, ci: difference.ci, worst_case, decision, reason };
  };
  const samplesToSettle = ({ wins, losses, n }: Pairs) => {
    const samples = requiredSamples(wins / n, losses / n, j, margin);
    return samples && Math.max(samples, run.sample_count + 1);
  };

  if (outcome === "fail") {
    return conclude("fail", `so it is worse by more than the margin of ${margin}. Read the samples that it lost.`);
  }
  if (outcome === "underpowered") {
    const required_samples = samplesToSettle(scored);
    const doubt =
      scored.n < MIN_PAIRS
        ? `but the test needs ${MIN_PAIRS} scored pairs and has ${scored.n}`
        : `which may be inside or outside the margin of ${margin}`;
    const caveat =
      gapsText(gaps) && ` A pass must also hold with ${gapsText(gaps)} counted against it. ${gapsRemedy(gaps)}`;
    const remedy = sizeRemedy(required_samples, difference.value, margin);
    return { ...conclude("underpowered", `${doubt}. ${remedy}${caveat}`), required_samples };
  }
  const inside = `which is inside the margin of ${margin}`;
  if (worstTest.outcome === "pass") return conclude("pass", `${inside}.`);
  const ending = `${inside}, ${notInWorstCase(gaps, worst_case, -margin)}`;
  return { ...conclude("underpowered", ending), required_samples: samplesToSettle(worst) };
}

function sizeRemedy(samples: number | null, difference: number, margin: number): string {
  if (samples !== null) return `At this difference, a fresh run of ${samples} samples has an 80% chance to pass.`;
  const cause =
    difference > -margin
      ? "the judge's own error is too uncertain. Calibrate it on more labels"
      : "it is not inside the margin. Improve the candidate";
  return `At this difference no number of samples would pass, because ${cause}.`;
}
