import { expect, test } from "vitest";
import { CALL_FAILED, criterion, cutOff, FAIL, finishedRun, PASS } from "../../support/runs.ts";

const MARGIN = { noninferiority_margin: 0.05 };
const assertions = [{ type: "json_valid" }];
const pairs = (wins, losses, n) => [
  [wins, FAIL, PASS],
  [losses, PASS, FAIL],
  [Math.ceil((n - wins - losses) / 2), PASS, PASS],
  [Math.floor((n - wins - losses) / 2), FAIL, FAIL],
];

test.each([
  [45, 20, 300, "pass", undefined, "inside the margin"],
  [20, 80, 300, "fail", undefined, "worse by more than the margin"],
  [10, 10, 100, "underpowered", 1022, "a fresh run of 1022 samples"],
  [25, 40, 300, "underpowered", null, "Improve the candidate"],
  [10, 0, 10, "underpowered", 20, "needs 20 scored pairs and has 10"],
])("%i wins and %i losses of %i are %s", (wins, losses, n, decision, samples, words) => {
  const gate = finishedRun(pairs(wins, losses, n)).gate(MARGIN);
  expect(gate).toMatchObject({ decision, checks: [{ check: "noninferiority_margin", model: "new", required: 0.05 }] });
  expect(gate.checks[0].actual).toBeCloseTo(Math.min((wins - losses) / n / 0.8, 1));
  expect(gate.checks[0].required_samples).toBe(samples);
  expect(gate.reason).toContain(words);
  expect(gate.reason).toContain("assumes");
});

test("a noisier judge faces a harder test", () => {
  const decisionUnder = (judge) => finishedRun(pairs(100, 110, 1000), { criterion: judge }).gate(MARGIN).decision;
  expect(decisionUnder(criterion())).toBe("pass");
  expect(decisionUnder(criterion({ tp: 75, fn: 25, tn: 75, fp: 25 }))).toBe("underpowered");
});

test("when only more labels can settle it, the reason says so", () => {
  const judge = criterion({ tp: 12, fn: 3, tn: 12, fp: 3 });
  const gate = finishedRun(pairs(400, 600, 5000), { criterion: judge }).gate({ noninferiority_margin: 0.1 });
  expect(gate).toMatchObject({ reason: expect.stringContaining("more labels"), checks: [{ required_samples: null }] });
});

test.each([
  ["an unscored baseline", CALL_FAILED, PASS],
  ["an unscored candidate", FAIL, CALL_FAILED],
  ["a truncated candidate", PASS, cutOff(PASS)],
])("a pass cannot rest on %s", (_, baseline, candidate) => {
  const { gate } = finishedRun([...pairs(20, 40, 400), [60, baseline, candidate]]);
  const { checks } = gate({ noninferiority_margin: 0.1, min_win_rate: 0.46 });
  const [, margin] = checks;
  expect(checks.map(({ decision }) => decision)).toEqual(["underpowered", "underpowered"]);
  expect(margin.reason).toMatch(/60 (unscored|truncated)/);
  expect(margin).toHaveProperty("required_samples");
});

test("wins over a truncated baseline do not count towards a pass", () => {
  const decisionWith = (baseline) => finishedRun([...pairs(0, 40, 400), [60, baseline, PASS]]).gate(MARGIN).decision;
  expect([decisionWith(FAIL), decisionWith(cutOff(FAIL))]).toEqual(["pass", "underpowered"]);
});

test("the assertions take the same test, with an exact judge", () => {
  const groups = [
    [600, PASS, PASS],
    [300, FAIL, FAIL],
    [100, PASS, { ...PASS, assertions: [false] }],
  ];
  expect(finishedRun(groups, { assertions }).gate(MARGIN)).toMatchObject({
    decision: "fail",
    checks: [
      { measure: "pass_rate_difference", actual: 0, decision: "pass" },
      { measure: "assertion_pass_rate_difference", actual: -0.1, decision: "fail" },
    ],
  });
});

test("a rubric drives the win rate, and the criterion the margin", () => {
  const { gate } = finishedRun([[100, PASS, { ...FAIL, orderings: ["B", "A"] }]], { rubric: "Friendlier?" });
  expect(gate({ min_win_rate: 0.9 }).decision).toBe("pass");
  expect(gate(MARGIN).decision).toBe("fail");
});

test("a judge that always prefers the first answer shows no winner", () => {
  const { gate } = finishedRun([[500, {}, { orderings: ["A", "A"] }]], { rubric: "Better?", criterion: null });
  expect(gate({ min_win_rate: 0.5 })).toMatchObject({ decision: "underpowered", checks: [{ actual: 0.5 }] });
});

test("a run that nothing judged has no win rate", () => {
  const { gate } = finishedRun([[50, {}, {}]], { criterion: null, assertions });
  expect(gate({ min_win_rate: 0 })).toMatchObject({ decision: "refused", reason: expect.stringContaining("no pairs") });
});
