// Seeded simulations of spot checks, under judges that favour the arm being tested.

import type { Pairs } from "../../src/core/stats/intervals.ts";
import { STRATA, type StratifiedSample, stratified } from "../../src/core/stats/stratified.ts";
import { grid, seededDraw } from "./simulate.ts";

export interface SpotSetting {
  kind: StratifiedSample["kind"];
  /** The true pass rate. For a difference, the baseline's. */
  rate: number;
  /** How far the candidate's true pass rate is below the baseline's. */
  deficit: number;
  /** How often the judge is right about the baseline's answers, and about the candidate's good ones. */
  accuracy: number;
  /** The share of the candidate's bad answers that would have been caught, but talk their way past the judge. */
  favour: number;
  samples: number;
  labelled: number;
}

const common = { accuracy: [0.8, 0.95], favour: [0, 0.3, 0.8], samples: [500, 5000], labelled: [20, 50, 200, 400] };
export const RATE_SETTINGS = grid<SpotSetting>({ ...common, kind: ["rate"], rate: [0.5, 0.8, 0.95], deficit: [0] });
export const DIFFERENCE_SETTINGS = grid<SpotSetting>({
  ...common,
  kind: ["difference"],
  rate: [0.6, 0.9],
  deficit: [0.05, 0.1],
});

/** The share of prompts on which the candidate is truly better. */
const TRUE_WINS = 0.05;

/** The chance of each pair of outcomes: the judge's, and the truth. */
function cellsOf({ kind, rate, deficit, accuracy, favour }: SpotSetting) {
  const losses = TRUE_WINS + deficit;
  const truths: [baseline: number, candidate: number, share: number][] = [
    [1, 1, rate - losses],
    [1, 0, losses],
    [0, 1, TRUE_WINS],
    [0, 0, 1 - rate - TRUE_WINS],
  ];
  const verdicts = (isGood: number, lenience: number) => {
    const passes = isGood ? accuracy : 1 - accuracy * (1 - lenience);
    return [1 - passes, passes];
  };
  const weight = Number(kind === "difference");
  return truths.flatMap(([baseline, candidate, share]) =>
    verdicts(baseline, 0).flatMap((ofBaseline, before) =>
      verdicts(candidate, favour).map((ofCandidate, after) => ({
        judged: after - weight * before,
        truth: candidate - weight * baseline,
        chance: share * ofBaseline * ofCandidate,
      })),
    ),
  );
}

/** How often the interval holds the truth, and how often it lies above it: a false pass at a threshold set there. */
export function spotCheckErrors(setting: SpotSetting, trials: number) {
  const { kind, samples, labelled } = setting;
  const cells = cellsOf(setting);
  const truth = kind === "rate" ? setting.rate : -setting.deficit;
  const draw = seededDraw();
  const add = (pairs: Pairs, outcome: number, count: number) => {
    pairs.n += count;
    if (outcome > 0) pairs.wins += count;
    if (outcome < 0) pairs.losses += count;
  };
  let [covered, passed] = [0, 0];
  for (let trial = 0; trial < trials; trial++) {
    const run = { n: 0, wins: 0, losses: 0, size: samples };
    const strata = STRATA.map(() => ({ n: 0, wins: 0, losses: 0 }));
    let [chanceLeft, drawnLeft, othersLeft] = [1, labelled, samples - labelled];
    for (const cell of cells) {
      const chance = cell === cells.at(-1) ? 1 : Math.min(cell.chance / chanceLeft, 1);
      const [drawn, others] = [draw(drawnLeft, chance), draw(othersLeft, chance)];
      [chanceLeft, drawnLeft, othersLeft] = [chanceLeft - cell.chance, drawnLeft - drawn, othersLeft - others];
      add(run, cell.judged, drawn + others);
      add(strata[STRATA.indexOf(cell.judged as 0)] as Pairs, cell.truth, drawn);
    }
    const [lower, upper] = stratified({ kind, run, labelled: { strata, size: labelled } }).ci;
    covered += Number(lower <= truth && truth <= upper);
    passed += Number(lower >= truth);
  }
  return { coverage: covered / trials, falsePasses: passed / trials };
}
