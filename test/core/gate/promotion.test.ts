import { expect, test } from "vitest";
import { canonicalJson } from "../../../src/core/digest.ts";
import { ownGate } from "../../../src/core/gate/decide.ts";
import { rulingOn } from "../../../src/core/report/report.ts";
import { criterion, cutOff, finishedRun, suiteOf } from "../../support/runs.ts";

const [HELD, MISSED, UNSCORED] = [true, false, null].map((m) => ({ metrics: { m } }));
const LEFT_OUT = {};

function reportOn(groups, bounds, judge?) {
  const { run, tally, gate } = finishedRun(groups, suiteOf("m", bounds, judge));
  const { failsWhen: _, ...report } = rulingOn(run, tally);
  expect(gate().pass).toBe(report.passed);
  return report;
}

test.each([
  [
    "a score at its minimum",
    [
      [96, HELD],
      [24, MISSED],
    ],
    { min: 0.8 },
    "pass",
  ],
  [
    "a score under it",
    [
      [95, HELD],
      [25, MISSED],
    ],
    { min: 0.8 },
    "fail",
  ],
  [
    "cases left out",
    [
      [8, HELD],
      [2, MISSED],
      [50, cutOff(LEFT_OUT)],
    ],
    { min: 0.8 },
    "pass",
  ],
  [
    "an unscored case at a minimum",
    [
      [8, HELD],
      [2, MISSED],
      [1, UNSCORED],
    ],
    { min: 0.8 },
    "underpowered",
  ],
  [
    "an unscored case with room to spare",
    [
      [9, HELD],
      [1, UNSCORED],
    ],
    { min: 0.9 },
    "pass",
  ],
  [
    "a truncated case at a minimum",
    [
      [7, HELD],
      [1, cutOff(HELD)],
      [2, MISSED],
    ],
    { min: 0.8 },
    "underpowered",
  ],
  ["a score at its maximum", [[120, MISSED]], { max: 0 }, "pass"],
  [
    "a score over it",
    [
      [119, MISSED],
      [1, HELD],
    ],
    { max: 0 },
    "fail",
  ],
  [
    "an unscored case at a maximum",
    [
      [119, MISSED],
      [1, UNSCORED],
    ],
    { max: 0 },
    "underpowered",
  ],
  [
    "a truncated case at a maximum",
    [
      [119, MISSED],
      [1, cutOff(MISSED)],
    ],
    { max: 0 },
    "underpowered",
  ],
  [
    "one bound of two met",
    [
      [9, HELD],
      [1, MISSED],
    ],
    { min: 0.5, max: 0.8 },
    "fail",
  ],
  ["nothing scored", [[5, UNSCORED]], { max: 1 }, "refused"],
])("%s", (_, groups, bounds, decision) => {
  const pass = decision === "pass";
  const check = { model: "old", metric: "m", min: null, max: null, ...bounds, calibrated: false, pass, decision };
  expect(reportOn(groups, bounds)).toMatchObject({ passed: pass, checks: [check] });
});

test("a corrected score is tested on its interval, so equalling a threshold does not meet it", () => {
  for (let percent = 5; percent < 100; percent += 5) {
    const held = 100 + 8 * percent;
    const bounds = { min: percent / 100, max: percent / 100 };
    const report = reportOn(
      [
        [held, HELD],
        [1000 - held, MISSED],
      ],
      bounds,
      criterion(),
    );
    expect(report).toMatchObject({
      passed: false,
      checks: [{ actual: percent / 100, calibrated: true, decision: "underpowered" }],
    });
  }
});

test.each([
  ["uncalibrated", criterion(null), null],
  ["stale", criterion({}, "2026-01-01T00:00:00.000Z"), 0.875],
])("a criterion that is %s promotes nothing", (words, judge, actual) => {
  const check = { actual, calibrated: false, decision: "refused", reason: expect.stringContaining(words) };
  expect(
    reportOn(
      [
        [80, HELD],
        [20, MISSED],
      ],
      { min: 0.1 },
      judge,
    ),
  ).toMatchObject({ passed: false, checks: [check] });
});

test.each([{ min: 0 }, { max: 1 }])("a worst case that cannot be corrected does not meet %j", (bounds) => {
  const groups = [
    [10, HELD],
    [10, MISSED],
    [5000, UNSCORED],
  ];
  expect(reportOn(groups, bounds, criterion()).checks).toMatchObject([{ actual: 0.5, decision: "underpowered" }]);
});

test("every model must pass, the first included", () => {
  const checks = [
    { model: "old", pass: false },
    { model: "new", pass: true },
  ];
  expect(reportOn([[10, MISSED, HELD]], { min: 0.8 })).toMatchObject({ passed: false, checks });
});

test.each([null, {}])("the bounds %j are no threshold, and no pass", (bounds) => {
  expect(reportOn([[10, HELD]], bounds)).toEqual({ passed: false, checks: [] });
  const { run, tally } = finishedRun([[10, HELD]], suiteOf("m", bounds));
  expect(ownGate(run, tally)).toBeNull();
});

test("a threshold on a metric that the run lacks is refused, and the order of the keys changes nothing", () => {
  const promote_if = { m: { min: 0.5 }, constructor: { min: 0 } };
  const { run, tally } = finishedRun([[10, HELD]], { ...suiteOf("m", null), promote_if });
  expect(ownGate(run, tally).decision).toBe("refused");
  expect(ownGate(JSON.parse(canonicalJson(run)), tally)).toEqual(ownGate(run, tally));
});

test("results that leave out samples promote nothing", () => {
  const { run, tally } = finishedRun([[10, HELD]], { ...suiteOf("m", { min: 0.5 }), sample_count: 11 });
  expect(rulingOn(run, tally).passed).toBe(false);
});
