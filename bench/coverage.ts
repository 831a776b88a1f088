// Prints the simulated figures of docs/statistics.md. Run it with `npm run bench -- coverage`.

import { samplesForEqualModels } from "../src/core/stats/noninferiority.ts";
import { coverage, grid, judgedShares, type PairedSetting, passShare, type Setting } from "./support/simulate.ts";

const TRIALS = 20_000;

const mean = (values: number[]) => values.reduce((sum, value) => sum + value) / values.length;
const print = (name: string, value: number) => console.log(`  ${name.padEnd(52)} ${value.toFixed(3)}`);

const judges = { tpr: [0.7, 0.9, 0.99], tnr: [0.7, 0.9, 0.99], labels: [15, 50, 200] };

const rates = grid<Setting>({ ...judges, rate: [0.05, 0.3, 0.5, 0.8, 0.95, 0.99], samples: [30, 200, 1000, 5000] });
const covered = rates.map((setting) => coverage(setting, TRIALS));
console.log(`Coverage of the true rate: ${rates.length} settings, ${TRIALS} trials each`);
for (const interval of ["observed", "corrected"] as const) {
  const shares = covered.map((each) => each[interval]);
  print(`${interval}, mean`, mean(shares));
  print(`${interval}, worst`, Math.min(...shares));
}
print("correction refused, mean", mean(covered.map(({ refused }) => refused)));

const atMargin = grid<Omit<PairedSetting, "deficit">>({
  ...judges,
  rate: [0.5, 0.9],
  samples: [50, 500, 5000],
  margin: [0.05, 0.1],
  trueWins: [0.05],
}).map((setting) => ({ ...setting, deficit: setting.margin }));
console.log(`False passes at the margin: ${atMargin.length} settings, ${TRIALS} trials each`);
const falsePasses = atMargin.map((setting) => passShare(setting, TRIALS));
print("mean", mean(falsePasses));
print("worst", Math.max(...falsePasses));
print(
  "worst, were J taken as exact",
  Math.max(...atMargin.map((each) => passShare(each, TRIALS, { exactJudge: true }))),
);

const usual = {
  rate: 0.7,
  tpr: 0.9,
  tnr: 0.9,
  labels: 100,
  samples: 1000,
  margin: 0.05,
  deficit: 0.05,
  trueWins: 0.02,
};
console.log(`False passes when an assumption breaks: ${JSON.stringify(usual)}`);
print("none broken", passShare(usual, TRIALS));
print("the judge passes 0.10 more of the candidate's failures", passShare({ ...usual, leniency: 0.1 }, TRIALS));
print("five attempts", passShare({ ...usual, attempts: 5 }, TRIALS));

const equal = { ...usual, deficit: 0 };
const { win, loss } = judgedShares(equal);
const samples = samplesForEqualModels({ tp: 90, fn: 10, tn: 90, fp: 10, unscored: 0 }, usual.margin, win + loss) ?? 0;
console.log(`Equal models whose verdicts differ on ${(win + loss).toFixed(3)} of prompts`);
print(`passes with the ${samples} samples that the formula asks for`, passShare({ ...equal, samples }, TRIALS));
