// Seeded simulations of the ways in which a run can seem to hold more evidence than it does. Each gives the share of
// trials that pass, when the truth lies exactly at the threshold.
import { randomLcg } from "d3-random";
import type { Confusion } from "../../src/core/run/criterion.ts";
import { correctedRate, EXACT_JUDGE, judgeFault, youden } from "../../src/core/stats/calibration.ts";
import { type Count, GroupCounter } from "../../src/core/stats/groups.ts";
import { levelOfBest, NORMAL, STRICT, wilson } from "../../src/core/stats/intervals.ts";
import { noninferiority } from "../../src/core/stats/noninferiority.ts";
import { calibrate, judgedShares, type PairedSetting, seededDraw } from "./simulate.ts";

export interface Grouping {
  /** Different prompts, and the answers to each. */
  prompts: number;
  copies: number;
  /** The chance that a copy has the outcome of its prompt's first answer, and not one of its own. */
  alike: number;
}

function grouped(random: () => number, { prompts, copies, alike }: Grouping, outcome: () => number): Count {
  const counter = new GroupCounter();
  for (let prompt = 0; prompt < prompts; prompt++) {
    const first = outcome();
    for (let copy = 0; copy < copies; copy++) counter.add(prompt, copy === 0 || random() < alike ? first : outcome());
  }
  return counter.count();
}

function shareOf(trials: number, passes: () => boolean): number {
  let count = 0;
  for (let trial = 0; trial < trials; trial++) count += Number(passes());
  return count / trials;
}

/** `ignoreGroups` takes every sample as independent, to show what grouping is worth. */
export function pastedRate(setting: Grouping & { rate: number }, trials: number, ignoreGroups = false): number {
  const random = randomLcg(1);
  return shareOf(trials, () => {
    const count = grouped(random, setting, () => Number(random() < setting.rate));
    return wilson(count.wins, count.n, ignoreGroups ? {} : count).ci[0] >= setting.rate;
  });
}

export function pastedDifference(setting: Grouping & { margin: number }, trials: number, ignoreGroups = false): number {
  const random = randomLcg(1);
  const [wins, losses] = [0.05, 0.05 + setting.margin];
  const outcome = (draw: number) => (draw < wins ? 1 : draw < wins + losses ? -1 : 0);
  return shareOf(trials, () => {
    const count = grouped(random, setting, () => outcome(random()));
    return noninferiority(count, EXACT_JUDGE, setting.margin, ignoreGroups ? {} : count).outcome === "pass";
  });
}

/** `setting` describes the labels of each kind, on which the judge errs alike. The run has 1,000 different cases. */
export function pastedLabels(
  setting: Grouping & { rate: number; accuracy: number },
  trials: number,
  ignoreGroups = false,
): number {
  const { rate, accuracy } = setting;
  const [random, draw] = [randomLcg(2), seededDraw()];
  const labelled = () => grouped(random, setting, () => Number(random() < accuracy));
  return shareOf(trials, () => {
    const [pass, fail] = [labelled(), labelled()];
    const confusion: Confusion = {
      tp: pass.wins,
      fn: pass.n - pass.wins,
      tn: fail.wins,
      fp: fail.n - fail.wins,
      unscored: 0,
    };
    if (!ignoreGroups) confusion.effective_labels = { pass: pass.size, fail: fail.size };
    const passes = draw(1000, rate * accuracy + (1 - rate) * (1 - accuracy));
    return (correctedRate(passes, 1000, confusion).estimate?.ci[0] ?? 0) >= rate;
  });
}

export const FIVE_TRIES = [NORMAL, STRICT, STRICT, STRICT, STRICT].map(({ z }) => z);
export const BEST_OF_EIGHT: number[] = Array(8).fill(levelOfBest(8).z);

/** Fresh runs under one calibration, one at each of `zs`. A trial passes if any of them does. */
export function anyPasses(setting: PairedSetting, test: "rate" | "difference", zs: number[], trials: number): number {
  const { rate, tpr, tnr, samples: n, margin } = setting;
  const { win, loss } = judgedShares(setting);
  const draw = seededDraw();
  return shareOf(trials, () => {
    const confusion = calibrate(draw, setting);
    return zs.some((z) => {
      if (judgeFault(confusion, z)) return false;
      if (test === "rate") {
        const passes = draw(n, rate * tpr + (1 - rate) * (1 - tnr));
        return (correctedRate(passes, n, confusion, { z }).estimate?.ci[0] ?? 0) >= rate;
      }
      const wins = draw(n, win);
      const pairs = { wins, losses: draw(n - wins, loss / (1 - win)), n };
      return noninferiority(pairs, youden(confusion, z), margin, { z }).outcome === "pass";
    });
  });
}
