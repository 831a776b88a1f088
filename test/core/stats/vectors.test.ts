import { describe, expect, test } from "vitest";
import { correctedRate, judgeFault, kappa, youden } from "../../../src/core/stats/calibration.ts";
import { agrestiCoull, pairedDifference, wilson } from "../../../src/core/stats/intervals.ts";
import { noninferiority, requiredSamples } from "../../../src/core/stats/noninferiority.ts";
import vectors from "../../fixtures/statistics-vectors.json";

const confusionOf = ({ tp, positives, tn, negatives }) => ({
  tp,
  fn: positives - tp,
  tn,
  fp: negatives - tn,
  unscored: 0,
});
const pairsOf = ({ candidate_only, baseline_only, n }) => ({ wins: candidate_only, losses: baseline_only, n });
const limits = (estimate) => ({ lower: estimate?.ci[0] ?? null, upper: estimate?.ci[1] ?? null });

const formulas = {
  wilson: ({ k, n }) => limits(wilson(k, n)),
  agresti_coull: ({ k, n }) => limits(agrestiCoull(k, n)),
  cohen_kappa: (input) => ({ kappa: kappa(input) }),
  youden(input) {
    const index = youden(confusionOf(input));
    return { j: index.value, ...limits(index) };
  },
  corrected(input) {
    const { estimate, refused } = correctedRate(input.k, input.n, confusionOf(input));
    return { refused, estimate: estimate?.value ?? null, ...limits(estimate) };
  },
  paired_tango(input) {
    const difference = pairedDifference(pairsOf(input));
    return { difference: difference.value, ...limits(difference) };
  },
  noninferiority(input) {
    const reason = judgeFault(confusionOf(input));
    if (reason) return { outcome: "refused", reason };
    const j = youden(confusionOf(input));
    const { wins, losses, n } = pairsOf(input);
    const { outcome, difference } = noninferiority({ wins, losses, n }, j, input.margin);
    const required_n = requiredSamples(wins / n, losses / n, j, input.margin);
    return { outcome, j: j.value, estimate: difference.value, ...limits(difference), required_n };
  },
  required_n: (input) => ({
    n: requiredSamples(input.p_candidate_only, input.p_baseline_only, youden(confusionOf(input)), input.margin),
  }),
};

test("every group of vectors has a formula", () => {
  const groups = Object.keys(vectors).filter((name) => vectors[name].cases);
  expect(groups.sort()).toEqual(Object.keys(formulas).sort());
});

describe.each(Object.entries(formulas))("%s", (group, formula) => {
  const { cases, tolerance } = vectors[group];
  test.each(cases.map((each) => [each.name ?? JSON.stringify(each.input), each]))("%s", (_, { input, expected }) => {
    const actual = formula(input);
    for (const [field, value] of Object.entries(expected)) {
      if (typeof value !== "number") expect(actual[field], field).toBe(value);
      else expect(Math.abs((actual[field] ?? Number.NaN) - value), field).toBeLessThanOrEqual(tolerance);
    }
  });
});
