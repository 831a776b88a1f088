// Simulated periods of 500 samples, decided by the real gate and the real rule for a monitor's state.
import { describe, expect, it } from "vitest";
import { calibrate, seededDraw } from "../../bench/support/simulate.ts";
import { firstStatus, isNews, outcomeOf, refusal, statusAfter } from "../../src/monitors/state.ts";
import { criterion, FAIL, finishedRun, PASS } from "../support/runs.ts";

const SAMPLES = 500;
const AT = "2026-03-01T00:00:00.000Z";
const JUDGE = { tpr: 0.9, tnr: 0.9 };

const tallies = new Map();

function tallyWith(fields, passes, [good, bad]) {
  const key = `${good.verdict} ${passes}`;
  const rows = [
    [passes, good],
    [SAMPLES - passes, bad],
  ];
  if (!tallies.has(key)) tallies.set(key, finishedRun(rows, fields).tally);
  return tallies.get(key);
}

/** Gives the function that draws one period's outcome at a true pass rate. A judge is calibrated once, as a monitor's is. */
function newMonitor(draw, threshold, labels = 0) {
  const entries = labels ? [PASS, FAIL] : [{ assertions: [true] }, { assertions: [false] }];
  const fields = labels
    ? { criterion: criterion(calibrate(draw, { ...JUDGE, labels })), gate: { min_pass_rate: threshold } }
    : { criterion: null, assertions: [{ type: "completed" }], gate: { min_assertion_pass_rate: threshold } };
  const spec = { ...finishedRun([[1, entries[0]]], fields).run, sample_count: SAMPLES, whole_dataset: false };
  return (rate) => {
    const observed = labels ? rate * JUDGE.tpr + (1 - rate) * (1 - JUDGE.tnr) : rate;
    return outcomeOf({ spec, status: "DONE", tally: tallyWith(fields, draw(SAMPLES, observed), entries) });
  };
}

/** How many alerts so many periods raise. With `isCleared`, an alert ends at once, so that it hides no later one. */
function alertsIn(periods, period, { isCleared = false } = {}) {
  let [status, alerts] = [firstStatus(AT), 0];
  for (let n = 0; n < periods; n++) {
    const before = isCleared ? { ...status, alerting_since: null } : status;
    status = statusAfter(before, period(), AT);
    alerts += Number(before.alerting_since === null && status.state === "alerting");
  }
  return alerts;
}

const mean = (count, each) => Array.from({ length: count }, each).reduce((sum, value) => sum + value, 0) / count;

describe.each([0.5, 0.8, 0.95])("at a threshold of %d", (threshold) => {
  it("an exact score raises a false alert in under 0.5% of periods, even if none hides another", () => {
    const period = newMonitor(seededDraw(), threshold);
    const alerts = (periods) => alertsIn(periods, () => period(threshold), { isCleared: true });
    expect(alerts(1000)).toBeLessThan(5);
    expect(alerts(10_000)).toBeLessThan(50);
  });

  it.each([100, 300])("so does a judge with %d labels of each kind", (labels) => {
    const draw = seededDraw();
    const alerts = mean(10, () => {
      const period = newMonitor(draw, threshold, labels);
      return alertsIn(1000, () => period(threshold));
    });
    expect(alerts).toBeLessThan(5);
  });

  // The calibration's own uncertainty does not shrink with more periods, so a judge needs the labels.
  it.each([
    ["an exact score", 0, 1],
    ["a judge with 300 labels of each kind", 300, 0.99],
    ["a judge with 100", 100, 0.75],
  ])("a fall of 15 points is caught within two periods by %s", (_, labels, least) => {
    const draw = seededDraw();
    const caught = mean(1000, () => {
      const period = newMonitor(draw, threshold, labels);
      return alertsIn(2, () => period(threshold - 0.15));
    });
    expect(caught).toBeGreaterThanOrEqual(least);
  });
});

const OUTCOMES = {
  pass: { ...refusal(""), decision: "pass" },
  underpowered: { ...refusal(""), decision: "underpowered" },
  fail: { ...refusal(""), decision: "fail" },
  strict: { ...refusal(""), decision: "fail", failsStrictly: true },
  refused: refusal(""),
};

// A state with a ! is posted to the webhook.
it.each([
  ["fail pass fail underpowered fail", "unknown ok unknown unknown unknown"],
  ["fail fail fail underpowered pass", "unknown alerting! alerting alerting ok!"],
  ["strict refused refused underpowered", "alerting! broken! broken alerting!"],
  ["fail refused fail", "unknown broken! alerting!"],
  ["pass refused underpowered pass", "ok broken! unknown! ok"],
])("the periods %s give the states %s", (outcomes, expected) => {
  let status = firstStatus(AT);
  const states = outcomes.split(" ").map((name) => {
    const before = status.state;
    status = statusAfter(status, OUTCOMES[name], AT);
    return status.state + (isNews(before, status.state) ? "!" : "");
  });
  expect(states.join(" ")).toBe(expected);
});
