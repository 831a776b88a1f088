// Seeded simulations of runs whose truth is known, judged by a judge whose error is known.

import { randomBinomial, randomLcg } from "d3-random";
import type { Confusion, Interval } from "../../src/core/run/criterion.ts";
import { correctedRate, judgeFault, youden } from "../../src/core/stats/calibration.ts";
import { wilson } from "../../src/core/stats/intervals.ts";
import { noninferiority } from "../../src/core/stats/noninferiority.ts";

export interface Setting {
  /** The true pass rate. In a paired test, the baseline's. */
  rate: number;
  tpr: number;
  tnr: number;
  /** Labels of each class. */
  labels: number;
  samples: number;
}

export interface PairedSetting extends Setting {
  margin: number;
  /** How far the candidate's true pass rate is below the baseline's. */
  deficit: number;
  /** The share of prompts that the candidate truly passes and the baseline truly fails. */
  trueWins: number;
  /** How much more often the judge passes a bad answer of the candidate than one of the baseline. */
  leniency?: number;
}

type Draw = (n: number, p: number) => number;

export function seededDraw(): Draw {
  const binomial = randomBinomial.source(randomLcg(1));
  return (n, p) => binomial(n, p)();
}

export function calibrate(draw: Draw, { tpr, tnr, labels }: Setting): Confusion {
  const tp = draw(labels, tpr);
  const tn = draw(labels, tnr);
  return { tp, fn: labels - tp, tn, fp: labels - tn, unscored: 0 };
}

/** How often each interval holds the true rate. The corrected one's share is of the trials that were not refused. */
export function coverage(setting: Setting, trials: number) {
  const { rate, tpr, tnr, samples } = setting;
  const draw = seededDraw();
  const covers = ([lower, upper]: Interval) => Number(lower <= rate && rate <= upper);
  let observed = 0;
  let corrected = 0;
  let answered = 0;
  for (let trial = 0; trial < trials; trial++) {
    const passes = draw(samples, rate * tpr + (1 - rate) * (1 - tnr));
    observed += covers(wilson(passes, samples).ci);
    const { estimate } = correctedRate(passes, samples, calibrate(draw, setting));
    if (!estimate) continue;
    answered++;
    corrected += covers(estimate.ci);
  }
  return { observed: observed / trials, corrected: corrected / answered, refused: 1 - answered / trials };
}

/** The chances of a judged win and of a judged loss, when the judge errs on the two answers independently. */
export function judgedShares({ rate, tpr, tnr, deficit, trueWins, leniency = 0 }: PairedSetting) {
  const trueLosses = trueWins + deficit;
  const kinds = [
    { share: rate - trueLosses, baseline: tpr, candidate: tpr },
    { share: trueLosses, baseline: tpr, candidate: 1 - tnr + leniency },
    { share: trueWins, baseline: 1 - tnr, candidate: tpr },
    { share: 1 - rate - trueWins, baseline: 1 - tnr, candidate: 1 - tnr + leniency },
  ];
  return {
    win: kinds.reduce((sum, { share, baseline, candidate }) => sum + share * candidate * (1 - baseline), 0),
    loss: kinds.reduce((sum, { share, baseline, candidate }) => sum + share * baseline * (1 - candidate), 0),
  };
}

/** How often the noninferiority test passes. `exactJudge` drops the calibration's uncertainty, to show its worth. */
export function passShare(setting: PairedSetting, trials: number, { exactJudge = false } = {}): number {
  const { samples: n, margin } = setting;
  const { win, loss } = judgedShares(setting);
  const draw = seededDraw();
  let passes = 0;
  for (let trial = 0; trial < trials; trial++) {
    const confusion = calibrate(draw, setting);
    if (judgeFault(confusion)) continue;
    const j = youden(confusion);
    if (exactJudge) j.ci = [j.value, j.value];
    const wins = draw(n, win);
    const losses = draw(n - wins, loss / (1 - win));
    if (noninferiority({ wins, losses, n }, j, margin).outcome === "pass") passes++;
  }
  return passes / trials;
}

/** Every combination of the listed values. */
export function grid<T extends object>(axes: { [Key in keyof T]: T[Key][] }): T[] {
  return Object.entries<unknown[]>(axes).reduce<object[]>(
    (settings, [name, values]) => settings.flatMap((setting) => values.map((value) => ({ ...setting, [name]: value }))),
    [{}],
  ) as T[];
}
