// Makes one check on one arm's counts, or says why the run cannot support it.

import type { ScoreTally } from "../results/tally.ts";
import type { RunSpec } from "../run/spec.ts";
import { criterionOf, kindOf } from "../scorers/scorers.ts";
import { correctedRate, judgeFault, unknownModel } from "../stats/calibration.ts";
import type { Estimate } from "../stats/intervals.ts";
import type { Check } from "./checks.ts";
import { basisOf, calibrationFault, coverageFault, isPaired, lackOf, measureOf } from "./checks.ts";
import {
  differenceFinding,
  type Finding,
  intervalFinding,
  labelOf,
  NEEDS_ALL,
  type Subject,
  scoredCount,
  shareFinding,
  type Test,
} from "./findings.ts";
import type { GateCheck } from "./schema.ts";
import { restsOnSpotCheck, spotFinding } from "./spot-check.ts";
import {
  armName,
  howToSpotCheck,
  inSentence,
  intervalName,
  judgeChanged,
  judgeUnchecked,
  MEASURE_NAMES,
  quoted,
} from "./wording.ts";

/** Gives nothing for a slice to which the score does not apply. */
export function evaluate(check: Check, subject: Subject): GateCheck[] {
  const { spec, samples, slice, arm, level } = subject;
  const { scorer, source, bound, required } = check;
  const position = scorer ? spec.scorers.indexOf(scorer) : -1;
  const [own, baseline] = [arm, 0].map((each) => samples.per_model[each]?.scores[position]);
  if (slice && own?.left_out === samples.sample_count) return [];

  const lack = lackOf(spec, check);
  const calibration = (scorer && criterionOf(scorer)?.calibration) ?? null;
  const finding =
    lack === null && scorer && own && baseline
      ? decide({ ...subject, ...check, scorer, calibration, own, baseline, title: titleOf(check, subject) })
      : refusal(lack ?? "The results lack this score. Start another run.");
  // A slice that is small or rare may not have shown yet.
  if (check.eachSlice && subject.remaining > 0 && finding.decision === "pass") {
    Object.assign(finding, { decision: "underpowered", reason: finding.reason.replace(/\.$/, `, ${NEEDS_ALL}`) });
  }
  const filing = {
    check: check.check,
    score: scorer?.name ?? null,
    model: labelOf(subject),
    slice,
    source,
    bound,
    required,
  };
  const method = { basis: basisOf(check), measure: measureOf(check), confidence: level.confidence };
  const made = { ...filing, ...method, ...finding };
  const { decision, basis } = made;
  const assumption = decision === "refused" ? "" : ` ${assumptionsOf(spec, [[check, basis]])}`;
  const advice = decision === "pass" && basis === "calibration" ? ` ${judgeUnchecked(spec)}` : "";
  return [{ ...made, reason: made.reason + assumption + advice }];
}

/** A spot check takes the judge's place, but cannot make up for what the run itself lacks. */
function decide(test: Test): Finding {
  const byJudge = findingOf(test);
  const isSupported = !(isPaired(test) && !test.own.pairs) && thinCoverage(test) === null;
  return isSupported && restsOnSpotCheck(test.spec, test.spotChecks, test.scorer)
    ? spotFinding(test, byJudge)
    : byJudge;
}

function titleOf(check: Check, subject: Subject): string {
  const { spec, slice } = subject;
  const [measure, name] = [measureOf(check), check.scorer?.name ?? ""];
  const isImplied =
    !measure.includes("score") && spec.scorers.filter(({ kind }) => kind === check.scorer?.kind).length === 1;
  const score =
    isImplied && (measure.startsWith("assertion") || basisOf(check) !== "exact") ? "" : ` on ${inSentence(name)}`;
  const where = slice ? ` where ${inSentence(slice.key)} is ${quoted(slice.value)}` : "";
  return `The ${MEASURE_NAMES[measure]} of ${armName(labelOf(subject))}${score}${where}`;
}

/** A share needs no interval if the samples are all the cases there are. Nor can one show more than "none was seen". */
function isPlainShare({ test, bound, required }: Check, { whole_dataset }: RunSpec): boolean {
  return test === "share" && (whole_dataset || required === (bound === "min" ? 1 : 0));
}

const ASSUMED_OF_JUDGE = {
  exact: "",
  judge: ", and a judge that makes no mistakes",
  calibration: ", and that the judge errs on each arm as it did on its labels",
  spot_check: ", and that the labels are right",
};

/** What these checks take for granted, with each assumption said once. */
export function assumptionsOf(spec: RunSpec, checks: [Check, GateCheck["basis"]][]): string {
  const { plain = [], tested = [] } = Object.groupBy(checks, ([check, basis]) =>
    basis !== "spot_check" && isPlainShare(check, spec) ? "plain" : "tested",
  );
  const verdicts = plain.some(([, basis]) => basis === "judge") ? ", and takes the judge's verdicts as right" : "";
  const judge = [...new Set(tested.map(([, basis]) => ASSUMED_OF_JUDGE[basis]))].join("");
  return [
    plain.length > 0 && `The threshold tests these cases alone, with no allowance for sampling error${verdicts}.`,
    tested.length > 0 && `The test assumes that different prompts are independent samples${judge}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** A check that the run cannot support. It still shows the figure, where there is one. */
function refusal(reason: string, shown: Estimate | null = null): Finding {
  return { actual: shown?.value ?? null, ci: shown?.ci ?? null, worst_case: null, decision: "refused", reason };
}

function findingOf(test: Test): Finding {
  const { own, calibration } = test;
  const arm = armName(labelOf(test));
  if (isPaired(test) && test.arm === 0)
    return refusal(`The baseline, ${arm}, cannot be compared with itself. Set model to a candidate.`);

  const fault = judgeFaultOf(test) ?? thinCoverage(test);
  const corrected = () => correctedRate(own.scored.wins, own.scored.n, calibration, own.scored).estimate;
  if (fault) return refusal(fault, test.test === "corrected" ? corrected() : null);
  if (isPaired(test) && !own.pairs)
    return refusal("The run did not pair its answers on this score. Start another run.");
  if ((isPaired(test) ? own.pairs?.scored : scoredCount(test))?.n === 0) {
    return refusal(
      `No sample of ${arm} was scored on ${inSentence(test.scorer.name)}. Mend the errors that the run's samples list, and run again.`,
    );
  }
  const mismatch = mismatchOf(test);
  if (basisOf(test) === "calibration" && calibration && judgeFault(calibration, test.level.z)) {
    const reason = `At a ${intervalName(test.level)}, the judge is not shown to beat chance. Calibrate it on more labels.`;
    return mismatch ?? { ...refusal(reason), decision: "underpowered" };
  }
  if (test.test === "difference") {
    const finding = differenceFinding(test);
    return finding.decision === "fail" ? finding : (mismatch ?? finding);
  }
  return mismatch ?? (isPlainShare(test, test.spec) ? shareFinding(test) : intervalFinding(test));
}

function judgeFaultOf(test: Test): string | null {
  const { calibration, own, baseline, scorer } = test;
  const fault = calibrationFault(test);
  if (fault) {
    return `${fault} Then run again: trust is as it stood when the run started. People's labels can also decide this run. ${howToSpotCheck(test.spec)}`;
  }
  const names = [...own.judged_by, ...(isPaired(test) ? baseline.judged_by : [])];
  const stranger = unknownModel(calibration, names.length === 0 && own.scored.wins > 0 ? ["(no name)"] : names);
  if (!calibration || stranger === undefined) return null;
  return `The model behind ${quoted(scorer.name)} has changed. ${judgeChanged(calibration, stranger)}`;
}

function thinCoverage({ scorer, own, slice, spec, samples }: Test): string | null {
  const field = kindOf(scorer).needs?.(scorer);
  return field && !slice
    ? coverageFault(scorer.name, field, own.least.n / spec.repeats, samples.sample_count / spec.repeats)
    : null;
}

/** If the judge does not err on an arm as it did on its labels, no figure that rests on them holds. */
function mismatchOf(test: Test): Finding | null {
  if (basisOf(test) !== "calibration") return null;
  const isMismatched = ({ scored }: ScoreTally) =>
    correctedRate(scored.wins, scored.n, test.calibration, scored).refused === "calibration_mismatch";
  const arm = isMismatched(test.own) ? test.arm : isPaired(test) && isMismatched(test.baseline) ? 0 : null;
  if (arm === null) return null;
  return refusal(
    `No true pass rate explains the verdicts on ${armName(labelOf({ ...test, arm }))} (calibration_mismatch): the judge does not err on its answers as it did on its labels. Label answers like these and calibrate the criterion, then run again.`,
  );
}
