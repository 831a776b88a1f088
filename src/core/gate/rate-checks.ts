import { limitsBaseline, scoredPairs, worstCasePairs } from "../results/candidate-tally.ts";
import type { CandidateResults, ModelResults, PairCounts } from "../results/schema.ts";
import type { RunSpec } from "../run/spec.ts";
import { correctedRate } from "../stats/calibration.ts";
import type { Estimate } from "../stats/intervals.ts";
import { observedRate, winRate } from "../stats/intervals.ts";
import { NO_CRITERION, nothingScored, rateFault, trustedCalibration } from "./criterion-faults.ts";
import { type Finding, refusal } from "./finding.ts";
import type { Measure } from "./schema.ts";
import { shareFinding } from "./share.ts";
import { armName, type Gaps, MEASURE_NAMES, notInWorstCase, withInterval } from "./wording.ts";

/** One arm of a finished run. */
export interface Subject {
  run: RunSpec;
  arm: ModelResults;
  baseline: ModelResults;
  /** Undefined for the baseline, and in a run that nothing judged. */
  pairs: CandidateResults | undefined;
}

export function correctedRateFinding({ run, arm }: Subject, min: number): Finding {
  const measure = "corrected_pass_rate";
  const scored = correctedRate(arm.judged_pass, arm.judged_pass + arm.judged_fail, run.criterion?.calibration ?? null);
  const { calibration, fault } = trustedCalibration(run.criterion);
  if (!calibration) return refusal(measure, fault, scored.estimate);
  if (!scored.estimate) return refusal(measure, rateFault(scored.refused, arm.model));
  const worst = correctedRate(arm.worst_case.judged_pass, run.sample_count, calibration).estimate;
  return intervalFinding(measure, arm.model, min, { scored: scored.estimate, worst, gaps: arm });
}

export function observedRateFinding({ run, arm }: Subject, min: number): Finding {
  const measure = "observed_pass_rate";
  const scored = observedRate(arm.judged_pass, arm.judged_pass + arm.judged_fail);
  if (!scored) return refusal(measure, run.criterion ? nothingScored(arm.model) : NO_CRITERION);
  const worst = observedRate(arm.worst_case.judged_pass, run.sample_count);
  return intervalFinding(measure, arm.model, min, { scored, worst, gaps: arm });
}

export function winRateFinding(subject: Subject, min: number): Finding {
  const { arm, pairs } = subject;
  if (!pairs) return refusal("win_rate", whyUnpaired(subject));
  const scored = winRate(scoredPairs(pairs));
  if (!scored) return refusal("win_rate", nothingScored(arm.model));
  const worst = winRate(worstCasePairs(pairs));
  return intervalFinding("win_rate", arm.model, min, { scored, worst, gaps: pairGaps(subject, pairs) });
}

export function assertionRateFinding({ run, arm }: Subject, min: number): Finding {
  const measure = "assertion_pass_rate";
  const actual = arm.assertion_pass_rate;
  if (actual === null)
    return refusal(measure, "The run has no assertions. Run again with some, or drop this threshold.");
  return shareFinding(`The assertion pass rate of ${armName(arm.model)}`, "min", min, {
    measure,
    actual,
    ci: null,
    worst_case: arm.worst_case.assertion_pass / run.sample_count,
    // A failed call has failed its assertions already, and a judge's failure leaves them standing.
    gaps: { unscored: 0, truncated: arm.truncated },
  });
}

export function whyUnpaired({ run, arm, baseline }: Subject): string {
  if (run.arms.length === 1)
    return "The run has no candidate to compare with the baseline. Run again with candidate_models.";
  if (arm === baseline)
    return `The baseline, ${armName(arm.model)}, cannot be compared with itself. Set model to a candidate.`;
  return "Nothing judged the run's answers, so there are no pairs. Run again with a criterion_id or a rubric.";
}

export function pairGaps({ run, arm, baseline }: Subject, { unscored }: PairCounts): Gaps {
  return { unscored, truncated: arm.truncated + (limitsBaseline(run) ? baseline.truncated : 0) };
}

interface Rates {
  scored: Estimate;
  /** Null where the correction refuses the worst case, which then cannot pass. */
  worst: Estimate | null;
  gaps: Gaps;
}

function intervalFinding(measure: Measure, model: string, min: number, { scored, worst, gaps }: Rates): Finding {
  const [lower, upper] = scored.ci;
  const worst_case = worst?.ci[0] ?? null;
  const conclude = (decision: Finding["decision"], ending: string): Finding => {
    const reason = `The ${MEASURE_NAMES[measure]} of ${armName(model)} is ${withInterval(scored, min)}, ${ending}`;
    return { measure, actual: scored.value, ci: scored.ci, worst_case, decision, reason };
  };
  if (upper < min) return conclude("fail", `below the required ${min}. Read its failing samples to see why.`);
  if (lower < min) return conclude("underpowered", `which may be above or below ${min}. ${howToNarrow(measure, min)}`);
  if (worst_case !== null && worst_case >= min) return conclude("pass", `which meets the required ${min}.`);
  return conclude("underpowered", `which meets ${min}, ${notInWorstCase(gaps, worst_case, min)}`);
}

function howToNarrow(measure: Measure, min: number): string {
  if (min === 1) return "No sample can prove a rate of 1, so choose a lower threshold.";
  if (measure !== "corrected_pass_rate") return "Run more samples to narrow the interval.";
  return "To narrow the interval, run more samples and calibrate on more labels: it carries the uncertainty of both.";
}
