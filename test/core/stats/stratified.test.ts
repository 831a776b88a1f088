import * as fc from "fast-check";
import { expect, test } from "vitest";
import { DIFFERENCE_SETTINGS, RATE_SETTINGS, spotCheckErrors } from "../../../bench/support/spot-checks.ts";
import { STRICT } from "../../../src/core/stats/intervals.ts";
import { labelsRequired, stratified } from "../../../src/core/stats/stratified.ts";
import vectors from "../../fixtures/group-and-level-vectors.json";

/** The last stratum is "the rest", and the others are the judge's passes or wins, then its losses. */
function sampleOf(given) {
  const none = { size: 0, labelled: 0 };
  const all = [given.at(-2 - Number(given.length === 3)) ?? none, given.length === 3 ? given[1] : none, given.at(-1)];
  const total = (field) => all.reduce((sum, stratum) => sum + stratum[field], 0);
  const strata = all.map(({ labelled, passes, wins = passes ?? 0, losses = 0 }) => ({ n: labelled, wins, losses }));
  return {
    kind: "passes" in given[0] ? "rate" : "difference",
    run: { n: total("size"), wins: all[0].size, losses: all[1].size, size: total("size") },
    labelled: { strata, size: total("labelled") },
  };
}

test.each(vectors.spot_check)("a spot check gives $estimate at z = $z", ({ strata, z, estimate, ci }) => {
  expect(stratified(sampleOf(strata), z)).toEqual({
    value: expect.closeTo(estimate, 9),
    ci: ci.map((limit) => expect.closeTo(limit, 9)),
  });
});

const stratum = fc.tuple(fc.nat(30), fc.nat(30), fc.nat(30), fc.nat(500)).map(([wins, losses, ties, others]) => {
  return { wins, losses, labelled: wins + losses + ties, size: wins + losses + ties + others };
});

test("a difference mirrors when the arms change places, and widens with groups and at a stricter level", () => {
  const strata = fc.tuple(stratum, stratum, stratum).filter(([a, b, c]) => a.size !== b.size && c.labelled > 0);
  fc.assert(
    fc.property(strata, ([wins, losses, rest]) => {
      fc.pre(wins.size !== rest.size && losses.size !== rest.size);
      const sample = sampleOf([wins, losses, rest]);
      const { value, ci } = stratified(sample);
      const turned = [losses, wins, rest].map((each) => ({ ...each, wins: each.losses, losses: each.wins }));
      expect(stratified(sampleOf(turned)).ci).toEqual([expect.closeTo(-ci[1], 9), expect.closeTo(-ci[0], 9)]);
      expect([-1, ci[0], value, ci[1], 1]).toEqual([-1, ci[0], value, ci[1], 1].sort((a, b) => a - b));

      const grouped = { ...sample, labelled: { ...sample.labelled, size: sample.labelled.size / 2 } };
      for (const wider of [stratified(grouped), stratified(sample, STRICT.z)]) {
        expect([wider.value, wider.ci[0] <= ci[0], wider.ci[1] >= ci[1]]).toEqual([value, true, true]);
      }
    }),
    { seed: 1 },
  );
});

test("the labels required are the fewest that are enough, or null if the run has too few", () => {
  const clears = (minimum) => (sample) => stratified(sample).ci[0] >= minimum;
  const at = (labelled) => sampleOf([{ size: 1000, labelled, passes: 0.9 * labelled }]);
  const required = labelsRequired(at(20), clears(0.85));
  expect([required - 1, required].map((count) => clears(0.85)(at(count)))).toEqual([false, true]);
  expect(labelsRequired(at(20), clears(0.89))).toBeNull();
});

// `npm run bench -- coverage` has every setting, with more trials.
test("false passes stay at or under 3.5% under judges that favour the candidate", () => {
  const settings = [...RATE_SETTINGS, ...DIFFERENCE_SETTINGS].filter(
    ({ favour, samples, accuracy, labelled }) =>
      favour > 0 && samples === 500 && accuracy > 0.9 && labelled % 150 === 50,
  );
  expect(settings).toHaveLength(28);
  for (const setting of settings) {
    expect(spotCheckErrors(setting, 3000).falsePasses, JSON.stringify(setting)).toBeLessThanOrEqual(0.035);
  }
});
