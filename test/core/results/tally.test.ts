import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Results } from "../../../src/core/results/schema.ts";
import { preferenceOf } from "../../../src/core/scorers/pairwise.ts";
import {
  CALL_FAILED,
  criterion,
  cutOff,
  FAIL,
  finishedRun,
  JUDGE_FAILED,
  PASS,
  suiteOf,
  tallyOf,
} from "../../support/runs.ts";

const assertions = [{ type: "completed" }, { type: "json_valid" }];
const armOf = (...run) => finishedRun(...run).results.per_model[0];

describe("an arm", () => {
  test("is rated over its scored samples, and in the worst case over all", () => {
    const groups = [
      [150, PASS],
      [10, cutOff(PASS)],
      [40, FAIL],
      [3, JUDGE_FAILED],
      [2, CALL_FAILED],
    ];
    const { results } = finishedRun(groups, { criterion: criterion({ tp: 45, fn: 5, tn: 40, fp: 10 }) });
    expect(Results.parse(results)).toEqual(results);
    expect(results).toMatchObject({ sample_count: 205, judge_youden: 0.7, confusion: null, per_candidate: [] });
    expect(results.per_model[0]).toMatchObject({
      judged_pass: 160,
      judged_fail: 40,
      unscored: 5,
      truncated: 10,
      observed_pass_rate: 0.8,
      corrected_pass_rate: 6 / 7,
      corrected_ci: [expect.closeTo(0.73799, 5), 1],
      correction_refused: null,
      worst_case: { judged_pass: 150 },
    });
  });

  test("without a criterion has only failed calls unscored, and they fail their assertions", () => {
    const groups = [
      [6, {}],
      [3, { assertions: [true, false] }],
      [1, CALL_FAILED],
    ];
    expect(armOf(groups, { criterion: null, assertions })).toMatchObject({
      unscored: 1,
      observed_pass_rate: null,
      correction_refused: "uncalibrated",
      assertions: [
        { type: "completed", passed: 9, failed: 1 },
        { type: "json_valid", passed: 6, failed: 4 },
      ],
      assertion_pass_rate: 0.6,
      null_reasons: { observed_pass_rate: "no_criterion" },
    });
  });

  test("with no answer has nulls with reasons, not zeros", () => {
    expect(armOf([[3, CALL_FAILED]])).toMatchObject({
      observed_pass_rate: null,
      correction_refused: "no_samples",
      assertion_pass_rate: null,
      cost_usd: null,
      latency_ms: { p50: null, p95: null },
      null_reasons: {
        observed_pass_rate: "no_samples",
        assertion_pass_rate: "no_assertions",
        cost_usd: "no_samples",
        latency_ms: "no_samples",
      },
    });
  });

  test("has a cost only if every answer has one", () => {
    const priced = [
      [3, { cost_usd: 0.1 }],
      [1, CALL_FAILED],
    ];
    expect(armOf(priced).cost_usd).toBe(0.3);
    expect(armOf([...priced, [1, { cost_usd: null }]])).toMatchObject({
      cost_usd: null,
      null_reasons: { cost_usd: "no_price" },
    });
    expect(armOf([[1, { ...PASS, cost_usd: null, latency_ms: null }]], { labels: ["__stored__"] })).toMatchObject({
      unscored: 0,
      null_reasons: { cost_usd: "stored_answers", latency_ms: "stored_answers" },
    });
  });

  test("has latencies by nearest rank", () => {
    const groups = Array.from({ length: 20 }, (_, index) => [1, { latency_ms: 200 - 10 * index }]);
    expect(armOf(groups).latency_ms).toEqual({ p50: 100, p95: 190 });
  });
});

describe("a candidate", () => {
  test.each([
    ["B", "A", "win"],
    ["A", "B", "loss"],
    ["A", "A", "tie"],
    ["B", "B", "tie"],
    ["B", "tie", "tie"],
    ["tie", "B", "tie"],
    ["B", null, "unscored"],
    [null, "tie", "unscored"],
  ])("judged %s and then %s has the outcome %s", (ab, ba, outcome) => {
    expect(
      preferenceOf([
        { order: "ba", verdict: ba },
        { order: "ab", verdict: ab },
      ]),
    ).toBe({ win: 1, loss: -1, tie: 0, unscored: null }[outcome]);
  });

  test.each([
    ["passes what the baseline fails", FAIL, PASS, "wins", { wins: 1, losses: 0 }],
    ["fails what the baseline passes", PASS, FAIL, "losses", { wins: 0, losses: 1 }],
    ["passes with a truncated answer", PASS, cutOff(PASS), "ties", { wins: 0, losses: 1 }],
    ["beats a truncated baseline", cutOff(FAIL), PASS, "wins", { wins: 0, losses: 0 }],
    ["fails beside a truncated baseline", cutOff(FAIL), FAIL, "ties", { wins: 0, losses: 1 }],
    ["passes beside an unscored baseline", CALL_FAILED, PASS, "unscored", { wins: 0, losses: 1 }],
    ["is unscored", FAIL, JUDGE_FAILED, "unscored", { wins: 0, losses: 1 }],
  ])("that %s", (_, baseline, candidate, field, worst_case) => {
    const [counts] = finishedRun([[1, baseline, candidate]]).results.per_candidate;
    expect(counts).toMatchObject({ wins: 0, losses: 0, ties: 0, unscored: 0, [field]: 1, worst_case });
  });

  test("under a rubric wins by the orderings, while the verdicts and assertions are paired apart", () => {
    const groups = [
      [3, PASS, { ...FAIL, orderings: ["B", "A"] }],
      [1, cutOff(PASS), { ...PASS, orderings: ["B", "A"] }],
      [1, JUDGE_FAILED, { ...PASS, assertions: [false, true], orderings: ["A", "A"] }],
      [1, CALL_FAILED, PASS],
    ];
    expect(finishedRun(groups, { rubric: "Clearer?", assertions }).results.per_candidate[0]).toMatchObject({
      wins: 4,
      ties: 1,
      unscored: 1,
      win_rate: 0.9,
      worst_case: { wins: 3, losses: 2 },
      verdict_pairs: { wins: 0, losses: 3, ties: 1, unscored: 2 },
      assertion_pairs: { wins: 0, losses: 1, ties: 4, unscored: 1 },
    });
  });

  test("is paired on its exact scores when nothing judges, and has no win rate", () => {
    expect(finishedRun([[1, {}, {}]], { criterion: null, assertions }).results.per_candidate).toMatchObject([
      {
        scores: { assertions: { ties: 1, difference: 0 } },
        win_rate: null,
        null_reasons: { win_rate: "no_criterion" },
      },
    ]);
  });
});

describe("a suite's metric", () => {
  const groups = [
    [80, { metrics: { m: true } }],
    [20, { metrics: { m: false } }],
    [3, { metrics: { m: null } }],
    [7, {}],
  ];

  test.each(["gpt", "__proto__", "constructor"])("is scored under the label %s", (label) => {
    const results = JSON.parse(JSON.stringify(finishedRun(groups, { ...suiteOf("m", null), labels: [label] }).results));
    expect(Object.entries(results.scores)).toEqual([[label, { m: 0.8 }]]);
    expect(results.intervals[label].m).toEqual([expect.closeTo(0.7112, 4), expect.closeTo(0.8666, 4)]);
    expect(results.counts[label].m).toEqual({ scored: 100, unscored: 3, left_out: 7 });
  });

  test("is the corrected rate under a criterion, and null where that is refused", () => {
    expect(finishedRun(groups, suiteOf("m", null, criterion())).results.scores.old.m).toBe(0.875);
    const { results } = finishedRun(groups, suiteOf("m", null, criterion(null)));
    expect([results.scores.old.m, results.intervals.old.m]).toEqual([null, null]);
    expect(results.per_model[0].metrics[0].score_refused).toBe("uncalibrated");
  });
});

test("labels make a confusion matrix", () => {
  const groups = [
    [5, { ...PASS, label: "pass" }],
    [4, { ...FAIL, label: "pass" }],
    [3, { ...FAIL, label: "fail" }],
    [2, { ...PASS, label: "fail" }],
    [1, { ...JUDGE_FAILED, label: "fail" }],
  ];
  expect(finishedRun(groups).results.confusion).toEqual({ tp: 5, fn: 4, tn: 3, fp: 2, unscored: 1 });
});

test("a sample with other arms or assertions than the run's is refused", () => {
  const { run, samples } = finishedRun([[1, PASS, FAIL]], { assertions });
  const [baseline, candidate] = samples[0].arms;
  for (const arms of [[], [baseline], [candidate, baseline], [baseline, { ...candidate, assertions: [true] }]]) {
    expect(() => tallyOf(run, [{ ...samples[0], arms }])).toThrow("Sample 0");
  }
});

test("results are invariant under the order of the samples", async () => {
  const entry = fc.record({
    verdict: fc.constantFrom("pass", "fail", null),
    cost_usd: fc.nat(1e7).map((tokens) => (tokens * 0.15) / 1e6),
    latency_ms: fc.nat(9000),
  });
  const property = fc.property(fc.array(fc.tuple(fc.constant(1), entry, entry), { minLength: 1 }), (groups) => {
    const { run, samples, tally } = finishedRun(groups);
    expect(tallyOf(run, samples.toReversed())).toEqual(tally);
  });
  await fc.assert(property, { seed: 7 });
});
