// Prints the simulated figures of docs/reference/statistics.md. Run it with `npm run bench -- coverage`.

import { Z } from "../src/core/stats/intervals.ts";
import { samplesForEqualModels } from "../src/core/stats/noninferiority.ts";
import {
  anyPasses,
  BEST_OF_EIGHT,
  FIVE_TRIES,
  type Grouping,
  pastedDifference,
  pastedLabels,
  pastedRate,
} from "./support/extra-chances.ts";
import { coverage, grid, judgedShares, type PairedSetting, passShare, type Setting } from "./support/simulate.ts";
import { DIFFERENCE_SETTINGS, RATE_SETTINGS, spotCheckErrors } from "./support/spot-checks.ts";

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

const equal = { ...usual, deficit: 0 };
const { win, loss } = judgedShares(equal);
const samples = samplesForEqualModels({ tp: 90, fn: 10, tn: 90, fp: 10, unscored: 0 }, usual.margin, win + loss) ?? 0;
console.log(`Equal models whose verdicts differ on ${(win + loss).toFixed(3)} of prompts`);
print(`passes with the ${samples} samples that the formula asks for`, passShare({ ...equal, samples }, TRIALS));

const FEWER_TRIALS = 4000;

/** `share` is asked twice for each setting: as Assay decides, and with the extra chance left uncounted. */
function compare<Each>(title: string, settings: Each[], share: (setting: Each, uncounted: boolean) => number): void {
  console.log(`False passes with ${title}: ${settings.length} settings, ${FEWER_TRIALS} trials each`);
  for (const uncounted of [false, true]) {
    const shares = settings.map((setting) => share(setting, uncounted));
    const suffix = uncounted ? ", were that not allowed for" : "";
    print(`mean${suffix}`, mean(shares));
    print(`worst${suffix}`, Math.max(...shares));
  }
}

const groupings = { prompts: [5, 20, 100], copies: [2, 10, 50], alike: [0.5, 1] };
compare(
  "pasted cases, for a rate",
  grid<Grouping & { rate: number }>({ ...groupings, rate: [0.5, 0.8, 0.95] }),
  (setting, uncounted) => pastedRate(setting, FEWER_TRIALS, uncounted),
);
compare(
  "pasted cases, for a difference",
  grid<Grouping & { margin: number }>({ ...groupings, margin: [0.05, 0.1] }),
  (setting, uncounted) => pastedDifference(setting, FEWER_TRIALS, uncounted),
);
const labelSheets = { prompts: [2, 12, 50], copies: [5, 10], alike: [0.5, 1], rate: [0.5, 0.8], accuracy: [0.8, 0.95] };
compare("pasted labels", grid<Grouping & { rate: number; accuracy: number }>(labelSheets), (setting, uncounted) =>
  pastedLabels(setting, FEWER_TRIALS, uncounted),
);
const reruns = grid<PairedSetting & { test: "rate" | "difference" }>({
  ...{ tpr: [0.9, 0.99], tnr: [0.9, 0.99], labels: [50, 200], rate: [0.8], samples: [200, 2000] },
  ...{ margin: [0.05], deficit: [0.05], trueWins: [0.05], test: ["rate", "difference"] },
});
for (const [title, zs] of [
  ["five tries", FIVE_TRIES],
  ["one of eight candidates", BEST_OF_EIGHT],
] as const) {
  compare(title, reruns, (setting, uncounted) =>
    anyPasses(setting, setting.test, uncounted ? zs.map(() => Z) : zs, FEWER_TRIALS),
  );
}

for (const [title, settings] of Object.entries({ rates: RATE_SETTINGS, differences: DIFFERENCE_SETTINGS })) {
  const found = settings.map((setting) => spotCheckErrors(setting, TRIALS));
  const [covers, passes] = [found.map((each) => each.coverage), found.map((each) => each.falsePasses)];
  console.log(`Spot checks of ${title}: ${settings.length} settings, ${TRIALS} trials each`);
  print("coverage, mean", mean(covers));
  print("coverage, worst", Math.min(...covers));
  print("false passes, mean", mean(passes));
  print("false passes, worst", Math.max(...passes));
}
