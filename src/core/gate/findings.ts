// The three tests of a check that the run can support: a plain share, an interval and a paired difference.

import type { SamplesTally, ScoreTally } from "../results/tally.ts";
import type { Calibration } from "../run/criterion.ts";
import type { Incomplete } from "../run/lineage.ts";
import { failingValue, type RunSpec, type Slice } from "../run/spec.ts";
import type { Scorer } from "../scorers/scorers.ts";
import type { SpotSummary } from "../spot/sample.ts";
import { correctedRate, EXACT_JUDGE, youden } from "../stats/calibration.ts";
import type { Count } from "../stats/groups.ts";
import type { Estimate, Level } from "../stats/intervals.ts";
import { observedRate, wilson, winRate } from "../stats/intervals.ts";
import type { Noninferiority } from "../stats/noninferiority.ts";
import { MIN_PAIRS, noninferiority, requiredSamples } from "../stats/noninferiority.ts";
import type { Check } from "./checks.ts";
import { isPaired, measureOf } from "./checks.ts";
import type { GateCheck } from "./schema.ts";
import type { Gaps } from "./wording.ts";
import { armName, counted, figure, gapsRemedy, gapsText, notInWorstCase, withInterval, worthOf } from "./wording.ts";

/** One arm of a finished run, over all its samples or one slice. */
export interface Subject {
  spec: RunSpec;
  samples: SamplesTally;
  slice: Slice | null;
  arm: number;
  level: Level;
  spotChecks: SpotSummary[];
  /** The samples that a run which stopped early never began. */
  remaining: number;
}

export type Finding = Pick<GateCheck, "actual" | "ci" | "worst_case" | "decision" | "reason" | "required_samples">;

/** A check with the counts that it reads. */
export interface Test extends Subject, Check {
  scorer: Scorer;
  calibration: Calibration | null;
  own: ScoreTally;
  baseline: ScoreTally;
  /** Such as `The corrected pass rate of "small"`. */
  title: string;
}

export const NEEDS_ALL =
  "but only all of the samples could pass this check, and the run stopped early. Run it without stop_early.";

export const labelOf = ({ spec, arm }: Pick<Subject, "spec" | "arm">) => spec.arms[arm]?.label ?? "";

/** Under `min_assertion_pass_rate`, a failed call has failed its assertions. */
export function scoredCount({ check, own: { scored, least } }: Test): Count {
  return check === "min_assertion_pass_rate" ? { ...least, wins: scored.wins } : scored;
}

function gapsOf(test: Test): Gaps {
  const { own, samples, spec, arm } = test;
  const isBaselineLive = isPaired(test) && spec.arms[0]?.source.kind === "model";
  const arms = (isBaselineLive ? [0, arm] : [arm]).flatMap((each) => samples.per_model[each] ?? []);
  const entries = arms.flatMap(({ incomplete }) => Object.entries(incomplete) as [Incomplete, number][]);
  const causes = [...new Set(entries.map(([cause]) => cause))];
  if (isPaired(test)) {
    const unscored = own.pairs ? own.pairs.worst.n - own.pairs.scored.n : 0;
    return { unscored, incomplete: entries.reduce((sum, [, count]) => sum + count, 0), causes };
  }
  const incomplete = own.most.wins - own.least.wins - (own.least.n - own.scored.n);
  return { unscored: own.least.n - scoredCount(test).n, incomplete, causes };
}

const meets = ({ bound, required }: Check, value: number) => (bound === "max" ? value <= required : value >= required);

/** Each share is one division of integers, which rounds to the double of the decimal that it equals. */
export function shareFinding(test: Test): Finding {
  const { title, bound, required, own, spec, arm, scorer, slice } = test;
  const scored = scoredCount(test);
  const { value: actual, ci } = wilson(scored.wins, scored.n, { ...test.level, size: scored.size });
  const worst = bound === "min" ? own.least : own.most;
  const worst_case = worst.wins / worst.n;
  const limit = `the ${bound === "min" ? "minimum" : "maximum"} of ${required}`;
  const conclude = (decision: Finding["decision"], ending: string): Finding => {
    const reason = `${title} is ${figure(actual, required)} (${scored.wins} of ${scored.n}), ${ending}`;
    return { actual, ci: measureOf(test) === "score" ? ci : null, worst_case, decision, reason };
  };
  if (test.remaining > 0) {
    const best = (scored.wins + (bound === "min" ? test.remaining : 0)) / (scored.n + test.remaining);
    if (!meets(test, best))
      return conclude(
        "fail",
        `and the other samples could not bring it to ${limit}. Read its failing samples to see why.`,
      );
    return conclude("underpowered", NEEDS_ALL);
  }
  if (!meets(test, actual)) return conclude("fail", `which misses ${limit}. Read its failing samples to see why.`);

  const earlier = spec.retry?.shares.find(
    (each) =>
      each.arm === arm &&
      each.score === scorer.name &&
      each.slice?.key === slice?.key &&
      each.slice?.value === slice?.value,
  );
  // Reused answers may be those of an earlier try, and counting the luckiest again would outweigh the others.
  const added = test.samples.per_model[arm]?.reused?.answers ? { wins: 0, n: 0 } : own.scored;
  const [passed, total] = [added.wins + (earlier?.passed ?? 0), added.n + (earlier?.scored ?? 0)];
  // Logs come and go, so an earlier try was not a try of the same cases.
  if (earlier && spec.dataset_digest !== null && !meets(test, passed / total)) {
    const pooled = `${figure(passed / total, required)} (${passed} of ${total})`;
    return conclude("fail", `but over all its tries it is ${pooled}, which misses ${limit}.`);
  }
  if (!meets(test, worst_case)) {
    return conclude("underpowered", `which meets ${limit}, ${notInWorstCase(gapsOf(test), worst_case, required)}`);
  }
  const caveat = spec.whole_dataset
    ? ""
    : ` No failure was seen in ${counted(scored.n, "sample")}, which does not show that there are none.`;
  return conclude("pass", `which meets ${limit}.${caveat}`);
}

function estimateOf({ test, calibration, level }: Test, count: Count): Estimate | null {
  const precision = { ...level, size: count.size };
  if (test === "win") return winRate(count, precision);
  if (test === "corrected") return correctedRate(count.wins, count.n, calibration, precision).estimate;
  return observedRate(count.wins, count.n, precision);
}

export function intervalFinding(test: Test): Finding {
  const { title, bound, required, own, level } = test;
  const rates = { scored: scoredCount(test), worst: bound === "min" ? own.least : own.most };
  const { scored, worst } = (test.test === "win" && own.pairs) || rates;
  const estimate = estimateOf(test, scored) as Estimate;
  const [near, far] = bound === "min" ? ([0, 1] as const) : ([1, 0] as const);
  // Null where the correction refuses the worst case, which then cannot pass.
  const worst_case = estimateOf(test, worst)?.ci[near] ?? null;
  const conclude = (decision: Finding["decision"], ending: string): Finding => {
    const reason = `${title} is ${withInterval(estimate, required, level)} over ${counted(scored.n, "sample")}, ${ending}`;
    return { actual: estimate.value, ci: estimate.ci, worst_case, decision, reason };
  };
  const limit = bound === "min" ? `the required ${required}` : `the maximum of ${required}`;

  if (!meets(test, estimate.ci[far])) {
    return conclude("fail", `${bound === "min" ? "below" : "above"} ${limit}. Read its failing samples to see why.`);
  }
  if (!meets(test, estimate.ci[near])) {
    return conclude("underpowered", `which may be above or below ${required}. ${howToNarrow(test, scored)}`);
  }
  if (worst_case !== null && meets(test, worst_case)) return conclude("pass", `which meets ${limit}.`);
  return conclude("underpowered", `which meets ${required}, ${notInWorstCase(gapsOf(test), worst_case, required)}`);
}

function howToNarrow({ test, bound, required }: Test, scored: Count): string {
  if (required === (bound === "min" ? 1 : 0)) {
    return `No sample can prove a rate of ${required}, so choose a ${bound === "min" ? "lower" : "higher"} threshold.`;
  }
  const remedy =
    test === "corrected"
      ? "To narrow the interval, run more samples and calibrate on more labels: it carries the uncertainty of both."
      : "Run more samples to narrow the interval.";
  return worthOf(scored) || remedy;
}

export function differenceFinding(test: Test): Finding {
  const { title, required: margin, calibration, level, spec } = test;
  const { scored, worst } = test.own.pairs as NonNullable<ScoreTally["pairs"]>;
  const j = calibration ? youden(calibration, level.z) : EXACT_JUDGE;
  const [found, inWorstCase] = [scored, worst].map((pairs) =>
    noninferiority(pairs, j, margin, { ...level, size: pairs.size }),
  ) as [Noninferiority, Noninferiority];
  const { difference } = found;
  const worst_case = inWorstCase.difference.ci[0];
  const gaps = gapsOf(test);

  const conclude = (decision: Finding["decision"], ending: string): Finding => {
    const sign = failingValue(spec, test.scorer) ? ", with the sign turned because lower is better," : "";
    const name = `${title} minus that of ${armName(labelOf({ spec, arm: 0 }))}${sign}`;
    const reason = `${name} is ${withInterval(difference, -margin, level)} over ${counted(scored.n, "pair")}, ${ending}`;
    return { actual: difference.value, ci: difference.ci, worst_case, decision, reason };
  };
  const samplesToSettle = ({ wins, losses, n, size }: Count) => {
    const independent = requiredSamples(wins / n, losses / n, j, margin, level.z);
    return independent && Math.max(Math.ceil((independent * n) / size), spec.sample_count + 1);
  };

  if (found.outcome === "fail") {
    return conclude("fail", `so it is worse by more than the margin of ${margin}. Read the samples that it lost.`);
  }
  if (found.outcome === "underpowered") {
    const required_samples = samplesToSettle(scored);
    const doubt =
      scored.size < MIN_PAIRS
        ? `but the test needs ${MIN_PAIRS} scored pairs and has ${Math.floor(scored.size)}.`
        : `which may be inside or outside the margin of ${margin}.`;
    const caveat =
      gapsText(gaps) && `A pass must also hold with ${gapsText(gaps)} counted against it. ${gapsRemedy(gaps)}`;
    const sentences = [doubt, worthOf(scored), sizeRemedy(required_samples, difference.value, margin), caveat];
    return { ...conclude("underpowered", sentences.filter(Boolean).join(" ")), required_samples };
  }
  const inside = `which is inside the margin of ${margin}`;
  if (inWorstCase.outcome === "pass") return conclude("pass", `${inside}.`);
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
