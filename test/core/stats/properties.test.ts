import * as fc from "fast-check";
import { expect, test } from "vitest";
import { correctedRate, judgeFault, youden } from "../../../src/core/stats/calibration.ts";
import { pairedDifference, wilson } from "../../../src/core/stats/intervals.ts";
import { noninferiority } from "../../../src/core/stats/noninferiority.ts";

const SEEDED = { seed: 7, numRuns: 500 };
const ROUNDING = 1e-9;

const count = fc.oneof(fc.nat(3), fc.nat(100), fc.nat(50_000));
const rate = fc
  .tuple(count, count)
  .filter(([k, rest]) => k + rest > 0)
  .map(([k, rest]) => ({ k, n: k + rest }));
const pairs = fc.tuple(rate, count).map(([{ k, n }, losses]) => ({ wins: k, losses, n: n + losses }));
const judge = fc.record({ tp: count, fn: count, tn: count, fp: count }).filter((each) => !judgeFault(each));
const margin = fc.nat(30).map((points) => points / 100);

function expectOrdered(...values) {
  values.reduce((previous, value) => {
    expect(value).toBeGreaterThanOrEqual(previous - ROUNDING);
    return value;
  });
}

const holds = (...property) => fc.assert(fc.property(...property), SEEDED);

test("every interval holds its estimate and stays in range", async () => {
  await holds(rate, pairs, judge, margin, ({ k, n }, counts, confusion, m) => {
    for (const each of [wilson(k, n), correctedRate(k, n, confusion).estimate].filter(Boolean)) {
      expectOrdered(0, each.ci[0], each.value, each.ci[1], 1);
    }
    const j = youden(confusion);
    for (const each of [j, pairedDifference(counts), noninferiority(counts, j, m).difference]) {
      expectOrdered(-1, each.ci[0], each.value, each.ci[1], 1);
    }
  });
});

test("swapping pass and fail mirrors the corrected interval", async () => {
  await holds(rate, judge, ({ k, n }, { tp, fn, tn, fp }) => {
    const plain = correctedRate(k, n, { tp, fn, tn, fp });
    const swapped = correctedRate(n - k, n, { tp: tn, fn: fp, tn: tp, fp: fn });
    expect(swapped.refused).toBe(plain.refused);
    if (plain.estimate) expect(swapped.estimate.ci[0]).toBeCloseTo(1 - plain.estimate.ci[1], 7);
  });
});

test("a judge without errors leaves the rate exactly as observed", async () => {
  await holds(rate, ({ k, n }) => correctedRate(k, n, { tp: 37, fn: 0, tn: 53, fp: 0 }).estimate.value === k / n);
});

test("the corrected lower bound rises with the number of passes", async () => {
  await holds(rate, judge, ({ k, n }, confusion) => {
    const [fewer, more] = [k, k + 1].map((passes) => correctedRate(passes, n + 1, confusion).estimate);
    if (fewer && more) expectOrdered(fewer.ci[0], more.ci[0]);
  });
});

test("swapping the arms negates the paired interval", async () => {
  await holds(pairs, ({ wins, losses, n }) => {
    const swapped = pairedDifference({ wins: losses, losses: wins, n });
    expect(swapped.ci[0]).toBeCloseTo(-pairedDifference({ wins, losses, n }).ci[1], 7);
  });
});

test("the noninferiority decision agrees with the interval that is shown", async () => {
  await holds(pairs, judge, margin, (counts, confusion, m) => {
    const { outcome, difference } = noninferiority(counts, youden(confusion), m);
    const [lower, upper] = difference.ci;
    if (outcome === "pass") expectOrdered(-m, lower);
    else if (outcome === "fail") expectOrdered(upper, -m);
    else if (counts.n >= 20) expectOrdered(lower, -m, upper);
  });
});
