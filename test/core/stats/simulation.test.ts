import { expect, test } from "vitest";
import {
  anyPasses,
  BEST_OF_EIGHT,
  FIVE_TRIES,
  pastedDifference,
  pastedLabels,
  pastedRate,
} from "../../../bench/support/extra-chances.ts";
import { coverage, grid, passShare } from "../../../bench/support/simulate.ts";

const JUDGES = [
  { tpr: 0.99, tnr: 0.99, labels: 200 },
  { tpr: 0.9, tnr: 0.9, labels: 100 },
  { tpr: 0.95, tnr: 0.7, labels: 50 },
  { tpr: 0.75, tnr: 0.75, labels: 15 },
];

test.each(JUDGES)("the corrected interval covers the true rate under the judge %j", (judge) => {
  for (const setting of grid({ rate: [0.1, 0.6, 0.95], samples: [50, 2000] })) {
    expect(coverage({ ...judge, ...setting }, 4000).corrected, JSON.stringify(setting)).toBeGreaterThan(0.94);
  }
});

test("the observed interval of a lenient judge misses the true rate", () => {
  const { observed, corrected } = coverage({ rate: 0.6, tpr: 0.95, tnr: 0.7, labels: 100, samples: 1000 }, 4000);
  expect(observed).toBeLessThan(0.01);
  expect(corrected).toBeGreaterThan(0.95);
});

const AT_MARGIN = { rate: 0.8, trueWins: 0.05, margin: 0.1, deficit: 0.1 };

test.each(JUDGES)("false passes at the margin stay at or under 3%% under the judge %j", (judge) => {
  for (const samples of [50, 500, 5000]) {
    expect(passShare({ ...AT_MARGIN, ...judge, samples }, 6000), `${samples} samples`).toBeLessThanOrEqual(0.03);
  }
});

test("they would not, were the judge's Youden index taken as exact", () => {
  expect(passShare({ ...AT_MARGIN, ...JUDGES[3], samples: 5000 }, 2000, { exactJudge: true })).toBeGreaterThan(0.1);
});

test("an equally good candidate passes when the run is large enough", () => {
  expect(passShare({ ...AT_MARGIN, ...JUDGES[1], deficit: 0, samples: 1000 }, 2000)).toBeGreaterThan(0.95);
});

const PASTED = { prompts: 20, copies: 20, alike: 1, rate: 0.8, margin: 0.1, accuracy: 0.9 };

test.each([pastedRate, pastedDifference, pastedLabels])("copies give no extra chance to pass (%#)", (simulate) => {
  expect(simulate(PASTED, 500)).toBeLessThanOrEqual(0.04);
  expect(simulate(PASTED, 500, true)).toBeGreaterThan(0.15);
});

test.each([[FIVE_TRIES], [BEST_OF_EIGHT]])("nor do retries, or the choice of a candidate (%#)", (zs) => {
  expect(anyPasses({ ...AT_MARGIN, ...JUDGES[0], samples: 500 }, "difference", zs, 2000)).toBeLessThanOrEqual(0.04);
});
