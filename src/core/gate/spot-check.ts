// Makes a check from people's labels on the run itself. Once a spot check is drawn or required, nothing else can pass
// the checks of its score: were an undecided one to leave the judge's pass standing, a biased judge would keep it.

import { DEFAULT_SPOT_CHECK, MIN_SPOT_CHECK } from "../limits.ts";
import type { SamplesTally, Tally } from "../results/tally.ts";
import type { RunSpec } from "../run/spec.ts";
import { criterionOf, kindOf, type Scorer } from "../scorers/scorers.ts";
import { asWinRate, countOf, levelOfRounds, type SpotSummary, sampleOf, type View } from "../spot/sample.ts";
import { correctedRate, judgeFault, youden } from "../stats/calibration.ts";
import type { Estimate, Level } from "../stats/intervals.ts";
import { MIN_PAIRS } from "../stats/noninferiority.ts";
import { imaginedLabels, labelsRequired, pooled, type StratifiedSample, stratified } from "../stats/stratified.ts";
import { type Check, checksOf, isPaired } from "./checks.ts";
import type { Finding, Test } from "./findings.ts";
import type { GateCheck } from "./schema.ts";
import { armName, counted, howToSpotCheck, inSentence, withInterval } from "./wording.ts";

export function restsOnSpotCheck(spec: RunSpec, spotChecks: SpotSummary[], scorer: Scorer | undefined): boolean {
  if (!scorer || !kindOf(scorer).judging) return false;
  return spec.gate?.spot_check !== undefined || spotChecks.some(({ score }) => score === scorer.name);
}

type SpotFinding = Finding & Partial<Pick<GateCheck, "basis" | "confidence" | "required_labels">>;

const NO_FIGURES = { actual: null, ci: null, worst_case: null, basis: "spot_check" } as const;

/** While labels are awaited, bad news stands and nothing passes. `byJudge` is what the check would be without them. */
export function spotFinding(test: Test, byJudge: Finding): SpotFinding {
  const summary = test.spotChecks.find(({ score }) => score === test.scorer.name);
  const known = summary?.tally ? labelledFinding(test, summary) : null;
  if (known && !summary?.open) return known;

  const name = summary ? `Spot check ${summary.ids.at(-1)}` : "The run's spot check";
  const awaited = `${name} awaits labels, and only it can pass this check. Label its items, or fill in the sheet from assay label ${test.spec.id} --out sheet.csv.`;
  const standing = known ?? byJudge;
  if (standing.decision === "fail" || known?.decision === "refused") {
    return { ...standing, reason: `${standing.reason} ${awaited}` };
  }
  return { ...NO_FIGURES, decision: "underpowered", reason: `${test.title} is not yet known. ${awaited}` };
}

const viewOf = (check: Check): View => (isPaired(check) ? "pairs" : check.bound === "max" ? "most" : "least");
const thresholdOf = ({ bound, required }: Check) => (bound === "margin" ? -required : required);

/** `shift` moves the interval, for a forecast about another figure than the sample's. */
function testOn(check: Check, sample: StratifiedSample, { z }: Level, shift = 0) {
  const found = stratified(sample, z);
  const moved: Estimate = { value: found.value + shift, ci: [found.ci[0] + shift, found.ci[1] + shift] };
  const estimate = check.test === "win" ? asWinRate(moved) : moved;
  const [near, far] = check.bound === "max" ? estimate.ci.toReversed() : estimate.ci;
  const room = (limit = 0) => (check.bound === "max" ? -1 : 1) * (limit - thresholdOf(check));
  const passes = check.bound === "margin" ? room(near) > 0 : room(near) >= 0;
  const isTooFew = check.test === "difference" && sample.labelled.size < MIN_PAIRS;
  const decision: Finding["decision"] =
    isTooFew || !(passes || room(far) < 0) ? "underpowered" : passes ? "pass" : "fail";
  return { estimate, worst_case: near ?? null, decision };
}

function labelledFinding(test: Test, { ids, open, tally }: SpotSummary): SpotFinding {
  const { spec, slice, arm, bound, required } = test;
  const views = slice ? tally?.slices.find(({ key, value }) => key === slice.key && value === slice.value) : tally;
  const sample = sampleOf(test.own, views?.per_model[arm], viewOf(test));
  if (!sample) {
    const reason = `The spot check does not cover the baseline, and nothing else can pass a check of ${inSentence(test.scorer.name)}. Run again with this threshold in the run's gate.`;
    return { ...NO_FIGURES, decision: "refused", reason };
  }
  const { n: drawn } = pooled(sample.labelled);
  if (drawn === 0) {
    const reason = `${test.title} is not known, because the spot check drew none of these samples. ${howToSpotCheck(spec)}`;
    return { ...NO_FIGURES, decision: "underpowered", reason };
  }

  const ofRounds = levelOfRounds(ids.length - Number(open));
  const level = ofRounds.z > test.level.z ? ofRounds : test.level;
  const { estimate, worst_case, decision } = testOn(test, sample, level);
  const baseline = test.test === "difference" ? ` minus that of ${armName(spec.arms[0]?.label ?? "")}` : "";
  const limit = `the ${{ min: "minimum", max: "maximum", margin: "margin" }[bound]} of ${required}`;
  const more = decision === "underpowered" ? moreLabels(test, sample) : null;
  const { unknown } = sample.labelled;
  const reason = [
    `${test.title}${baseline} is ${withInterval(estimate, thresholdOf(test), level)} by a spot check of ${counted(drawn, "prompt")},`,
    decision === "pass" && `which meets ${limit}.`,
    decision === "fail" && `which misses ${limit}.`,
    decision === "underpowered" && `which may or may not meet ${limit}.`,
    unknown > 0 && `In ${unknown} of them an answer failed, is incomplete or was erased, and counts against it.`,
    decision === "underpowered" &&
      (more === null
        ? "At this figure, labelling every sample would not decide it. Run more samples, or improve the candidate."
        : `It would take about ${counted(more, "more prompt")} to decide. ${howToSpotCheck(spec)}`),
  ];
  return {
    ...{ actual: estimate.value, ci: estimate.ci, worst_case, decision, reason: reason.filter(Boolean).join(" ") },
    ...{ basis: "spot_check", confidence: level.confidence },
    ...(decision === "underpowered" && { required_labels: more }),
  };
}

/** The prompts that another round would have to draw. Of those, a slice gets only its share. */
function moreLabels(test: Test, sample: StratifiedSample): number | null {
  const total = labelsRequired(sample, (each) => testOn(test, each, levelOfRounds(2)).decision !== "underpowered");
  const { n: drawn } = pooled(sample.labelled);
  if (total === null || drawn === sample.run.n) return null;
  const perSample = test.slice ? (test.spec.sample_count - test.remaining) / test.samples.sample_count : 1;
  return Math.max(Math.ceil((total - drawn) * perSample), MIN_SPOT_CHECK);
}

/** For a judge without a usable calibration. */
const ASSUMED_AGREEMENT = 0.8;
/** Twice the labels at which the expected interval just passes give about four chances in five. */
const POWER_FACTOR = 2;

/** The size that is enough to pass the run's own checks of a score, if the judge's figures are right. */
export function sizeToPass(spec: RunSpec, tally: Tally, scorer: Scorer, arms: number[], level: Level): number {
  const sizes = checksOf(spec)
    .filter((check) => check.scorer?.name === scorer.name)
    .flatMap((check) =>
      [tally, ...(check.eachSlice ? tally.slices : [])].flatMap((samples) =>
        arms
          .flatMap((arm) => sizeToPassCheck(check, spec, samples, arm, level))
          .map((size) => Math.ceil((size * tally.sample_count) / samples.sample_count)),
      ),
    );
  const largest = Math.max(0, ...sizes);
  return sizes.length > 0 && largest < Infinity ? Math.max(POWER_FACTOR * largest, MIN_SPOT_CHECK) : DEFAULT_SPOT_CHECK;
}

function sizeToPassCheck(check: Check, spec: RunSpec, samples: SamplesTally, arm: number, level: Level): number[] {
  const scorer = check.scorer as Scorer;
  const score = samples.per_model[arm]?.scores[spec.scorers.indexOf(scorer)];
  const run = score && countOf(score, viewOf(check));
  if (!run?.n) return [];
  const calibration = criterionOf(scorer)?.calibration ?? null;
  const j = calibration && !judgeFault(calibration) ? youden(calibration).value : null;
  const observed = (run.wins - run.losses) / run.n;
  const corrected = isPaired(check) ? observed / (j ?? 1) : correctedRate(run.wins, run.n, calibration).estimate?.value;
  const shift = (corrected ?? observed) - observed;
  const size = labelsRequired(
    { kind: isPaired(check) ? "difference" : "rate", run, labelled: imaginedLabels(run, j ?? ASSUMED_AGREEMENT) },
    (each) => testOn(check, each, level, shift).decision === "pass",
  );
  return [size ?? Infinity];
}
