// Estimates from people's labels on a random sample of a run. The judge only sorts the samples into strata, so nothing
// is assumed of it: a poor judge widens the interval, and does not move it.

import type { Count } from "./groups.ts";
import type { Estimate, Pairs } from "./intervals.ts";
import { above, agrestiCoull, below, clip, pairedDifference, square, wilson, Z } from "./intervals.ts";
import { sum } from "./sum.ts";

/** The judge's outcome in each stratum: a pass or a win, a loss, and the rest. */
export const STRATA = [1, -1, 0] as const;

export interface Labelled {
  /** People's outcomes in each of `STRATA`. */
  strata: Pairs[];
  /** How many independent outcomes they are worth together. */
  size: number;
}

export interface StratifiedSample {
  kind: "rate" | "difference";
  /** The judge's outcomes on all the samples. */
  run: Count;
  labelled: Labelled;
}

const sizesOf = ({ n, wins, losses }: Pairs) => [wins, losses, n - wins - losses];

export function pooled({ strata }: Labelled): Pairs {
  const total = (field: keyof Pairs) => sum(strata, (stratum) => stratum[field]);
  return { n: total("n"), wins: total("wins"), losses: total("losses") };
}

/** The true rate or difference. Its interval carries the doubt about each stratum's mean and share. Needs a label. */
export function stratified({ kind, run, labelled }: StratifiedSample, z: number = Z): Estimate {
  const floor = kind === "rate" ? 0 : -1;
  const all = pooled(labelled);
  const worth = Math.min(labelled.size, run.size) / all.n;
  const meanOf = (labels: Pairs | undefined): Estimate => {
    if (!labels?.n) return { value: (all.wins - all.losses) / all.n, ci: [floor, 1] };
    const precision = { z, size: labels.n * worth };
    return kind === "rate" ? agrestiCoull(labels.wins, labels.n, precision) : pairedDifference(labels, precision);
  };
  const strata = sizesOf(run).flatMap((size, at) =>
    size > 0 ? { share: wilson(size, run.n, { z, size: run.size }), mean: meanOf(labelled.strata[at]) } : [],
  );
  const largest = strata.reduce((most, each) => (each.share.value > most.share.value ? each : most));

  const reach = (towards: typeof below, away: typeof below) => {
    const terms = strata.map(({ share, mean }) => {
      const gap = mean.value - largest.mean.value;
      return square(share.value * towards(mean)) + square(gap * (gap > 0 ? towards : away)(share));
    });
    return Math.sqrt(sum(terms, (term) => term));
  };
  const value = clip(
    sum(strata, ({ share, mean }) => share.value * mean.value),
    floor,
  );
  return { value, ci: [clip(value - reach(below, above), floor), clip(value + reach(above, below), floor)] };
}

/** What labels would show if they had the judge's figure, and followed its outcome on the share `agreement` of samples. */
export function imaginedLabels(run: Count, agreement: number): Labelled {
  const share = (isOwn: boolean, count: number) => agreement * Number(isOwn) + ((1 - agreement) * count) / run.n;
  const strata = STRATA.map((outcome) => ({
    n: 1,
    wins: share(outcome > 0, run.wins),
    losses: share(outcome < 0, run.losses),
  }));
  return { strata, size: strata.length };
}

/** The fewest labelled samples that would be enough, if they came out as these did. Null if all of the run's would not. */
export function labelsRequired(
  { kind, run, labelled }: StratifiedSample,
  isEnough: (sample: StratifiedSample) => boolean,
): number | null {
  const isEnoughAt = (count: number) => {
    const strata = sizesOf(run).map((size, at) => {
      const seen = labelled.strata[at]?.n ? labelled.strata[at] : pooled(labelled);
      const n = (count * size) / run.n;
      return { n, wins: (n * seen.wins) / seen.n, losses: (n * seen.losses) / seen.n };
    });
    // The more of a run is drawn, the more of the drawn samples share a prompt.
    const size = count / (1 + ((run.n / run.size - 1) * count) / run.n);
    return isEnough({ kind, run, labelled: { strata, size } });
  };
  if (!isEnoughAt(run.n)) return null;
  let [tooFew, enough] = [0, run.n];
  while (enough - tooFew > 1) {
    const middle = Math.floor((tooFew + enough) / 2);
    if (isEnoughAt(middle)) enough = middle;
    else tooFew = middle;
  }
  return enough;
}
