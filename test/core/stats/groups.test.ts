import * as fc from "fast-check";
import { expect, test } from "vitest";
import { correctedRate, youden } from "../../../src/core/stats/calibration.ts";
import { GroupCounter } from "../../../src/core/stats/groups.ts";
import { levelOfBest, pairedDifference, STRICT, wilson } from "../../../src/core/stats/intervals.ts";
import { noninferiority } from "../../../src/core/stats/noninferiority.ts";
import vectors from "../../fixtures/group-and-level-vectors.json";

const close = (values) => values.map((value) => expect.closeTo(value, 9));

function countOf(groups) {
  const counter = new GroupCounter();
  for (const [group, outcomes] of groups.entries()) for (const outcome of outcomes) counter.add(group, outcome);
  return counter.count();
}

test.each(vectors.effective_size)("groups are worth $size", ({ groups, size }) => {
  expect(countOf(groups).size).toBeCloseTo(size, 9);
});

test.each(vectors.corrected)("$k of $n are corrected at z = $z", ({ k, n, z, estimate, ci, ...confusion }) => {
  expect(correctedRate(k, n, confusion, { z }).estimate).toEqual({ value: expect.closeTo(estimate, 9), ci: close(ci) });
});

test.each(vectors.paired)("$wins wins and $losses losses of $n at z = $z are $decision", (vector) => {
  const { z, margin, tango, decision } = vector;
  expect(pairedDifference(vector, { z }).ci).toEqual(close(tango));
  expect(noninferiority(vector, youden(vector, z), margin, { z }).outcome).toBe(decision);
});

test("the best of k arms has an upper tail of 0.025/k", () => {
  const tail = (z) => {
    const density = (x) => Math.exp((-x * x) / 2) / Math.sqrt(2 * Math.PI);
    return Array.from({ length: 8000 }, (_, step) => density(z + (step + 0.5) / 1000) / 1000).reduce((a, b) => a + b);
  };
  for (let k = 1; k <= 9; k++) expect(tail(levelOfBest(k).z) * k).toBeCloseTo(0.025, 6);
  expect(tail(STRICT.z)).toBeCloseTo(0.001, 8);
});

test("grouping moves no estimate, and never narrows an interval", async () => {
  const groups = fc.array(fc.array(fc.constantFrom(0, 1), { minLength: 1, maxLength: 9 }), { minLength: 1 });
  const property = fc.property(groups, (all) => {
    const count = countOf(all);
    const [grouped, alone] = [wilson(count.wins, count.n, count), wilson(count.wins, count.n)];
    expect(count.size).toBeGreaterThanOrEqual(1);
    expect(count.size).toBeLessThanOrEqual(count.n);
    expect(grouped.value).toBe(alone.value);
    expect(grouped.ci[0]).toBeLessThanOrEqual(alone.ci[0]);
    expect(grouped.ci[1]).toBeGreaterThanOrEqual(alone.ci[1]);
  });
  await fc.assert(property, { seed: 7, numRuns: 500 });
});
