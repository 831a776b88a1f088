import { describe, expect, test } from "vitest";
import { decideGate, ownGate } from "../../../src/core/gate/decide.ts";
import { Gate } from "../../../src/core/gate/schema.ts";
import { InputError } from "../../../src/core/input.ts";
import { criterion, cutOff, FAIL, finishedRun, JUDGE_FAILED, PASS } from "../../support/runs.ts";

const assertions = [{ type: "not_contains", value: "sorry" }];
const passing = (passes, fails, fields?) =>
  finishedRun(
    [
      [passes, PASS],
      [fails, FAIL],
    ],
    fields,
  );

test("a reason calls the stored answers that, and its check keeps their label", () => {
  const { reason, checks } = passing(80, 20, { labels: ["__stored__"] }).gate({ min_observed_pass_rate: 0.5 });
  expect(reason).toContain("The observed pass rate of the stored answers is 0.800");
  expect(checks[0].model).toBe("__stored__");
});

test("a pass of several checks says each assumption once", () => {
  const { reason } = passing(800, 200).gate({ min_pass_rate: 0.7, min_observed_pass_rate: 0.7 });
  expect(reason.match(/The test assumes/g)).toHaveLength(1);
  expect(reason).toContain("a judge that makes no mistakes");
  expect(reason).toContain("as it did on its labels");
});

describe("a rate", () => {
  test.each([
    [{ min_pass_rate: 0.7 }, "pass", "meets the required 0.7"],
    [{ min_pass_rate: 0.85 }, "underpowered", "calibrate on more labels"],
    [{ min_pass_rate: 0.99 }, "fail", "below the required 0.99"],
    [{ min_observed_pass_rate: 0.77 }, "pass", "a judge that makes no mistakes"],
    [{ min_observed_pass_rate: 0.8 }, "underpowered", "Run more samples"],
    [{ min_observed_pass_rate: 0.83 }, "fail", "0.800 (95% interval 0.774 to 0.824)"],
    [{ min_win_rate: 0 }, "refused", "no candidate"],
    [{ min_assertion_pass_rate: 0 }, "refused", "no assertions"],
    [{}, "refused", "No threshold"],
  ])("of 800 in 1,000 under %j is %s", (requested, decision, words) => {
    const gate = passing(800, 200).gate(requested);
    expect(Gate.parse(gate)).toEqual(gate);
    expect(gate).toMatchObject({ pass: decision === "pass", decision, status: "DONE" });
    expect(gate.reason).toContain(words);
  });

  test("passes when its lower bound equals the threshold, and the reason does not round across it", () => {
    const { results, gate } = passing(800, 200);
    const [lower] = results.per_model[0].observed_ci;
    expect(gate({ min_observed_pass_rate: lower }).pass).toBe(true);
    expect(gate({ min_observed_pass_rate: 0.774 }).reason).toContain("0.7741 to");
  });

  test("cannot be proved to be 1", () => {
    expect(passing(500, 0).gate({ min_observed_pass_rate: 1 }).reason).toContain("choose a lower threshold");
  });

  test.each([
    ["no criterion", null, "no criterion"],
    ["an uncalibrated one", criterion(null), "uncalibrated"],
    ["too few labels", criterion({ tn: 9, fp: 0 }), "100 pass and 9 fail labels"],
    ["a judge without signal", criterion({ tn: 10, fp: 90 }), "no better than chance"],
    ["a stale one", criterion({}, "2026-01-01T00:00:00.000Z"), "stale"],
    ["counts that belie the trust", { ...criterion({ tn: 9, fp: 0 }), trust: "trusted" }, "needs 10 of each"],
  ])("is never corrected or compared with %s", (_, snapshot, words) => {
    const { gate } = finishedRun(
      [
        [800, PASS, PASS],
        [200, FAIL, FAIL],
      ],
      { criterion: snapshot },
    );
    for (const requested of [{ min_pass_rate: 0.1 }, { noninferiority_margin: 0.5 }]) {
      expect(gate(requested)).toMatchObject({ decision: "refused", reason: expect.stringContaining(words) });
    }
  });

  test("is refused when no true rate explains the verdicts", () => {
    expect(passing(1000, 0).gate({ min_pass_rate: 0.5 })).toMatchObject({
      decision: "refused",
      reason: expect.stringContaining("No true pass rate explains"),
      checks: [{ actual: null, ci: null }],
    });
  });

  test("of assertions is the exact share, inclusively", () => {
    const { gate } = finishedRun(
      [
        [96, {}],
        [24, { assertions: [false] }],
      ],
      { criterion: null, assertions },
    );
    expect(gate({ min_assertion_pass_rate: 0.8 })).toMatchObject({ pass: true, checks: [{ actual: 0.8, ci: null }] });
    expect(gate({ min_assertion_pass_rate: 0.8000000001 }).decision).toBe("fail");
  });
});

describe("the worst case", () => {
  test.each([
    ["min_pass_rate", JUDGE_FAILED, "300 unscored samples"],
    ["min_pass_rate", cutOff(PASS), "raise max_output_tokens"],
    ["min_observed_pass_rate", JUDGE_FAILED, "mend the errors"],
    ["min_observed_pass_rate", cutOff(PASS), "300 truncated answers"],
    ["min_assertion_pass_rate", cutOff(PASS), "the figure tested is 0.700"],
  ])("stops %s with %j", (check, entry, words) => {
    const gateWith = (each) =>
      finishedRun(
        [
          [560, PASS],
          [140, FAIL],
          [300, each],
        ],
        { assertions },
      ).gate({ [check]: 0.75 });
    expect(gateWith(PASS).decision).toBe("pass");
    expect(gateWith(entry)).toMatchObject({ decision: "underpowered", reason: expect.stringContaining(words) });
  });

  test("does not pass when its own correction is refused", () => {
    const { gate } = finishedRun([
      [16, PASS],
      [4, FAIL],
      [5000, JUDGE_FAILED],
    ]);
    expect(gate({ min_pass_rate: 0.3 })).toMatchObject({ decision: "underpowered", checks: [{ worst_case: null }] });
  });

  test("leaves the assertions standing when only the judge failed", () => {
    const { gate } = finishedRun(
      [
        [8, PASS],
        [2, JUDGE_FAILED],
      ],
      { assertions },
    );
    expect(gate({ min_assertion_pass_rate: 1 }).pass).toBe(true);
  });

  test("has nothing to test when nothing was scored", () => {
    const { checks } = finishedRun([[30, PASS, JUDGE_FAILED]]).gate({
      min_pass_rate: 0,
      min_observed_pass_rate: 0,
      min_win_rate: 0,
      noninferiority_margin: 0.9,
    });
    expect(checks.map(({ decision }) => decision)).toEqual(Array(4).fill("refused"));
  });
});

describe("over several checks", () => {
  test.each([
    ["fail", { min_observed_pass_rate: 0.9, min_win_rate: 0.5, min_pass_rate: 0.85 }],
    ["refused", { min_observed_pass_rate: 0.5, min_win_rate: 0.5, min_pass_rate: 0.85 }],
    ["underpowered", { min_observed_pass_rate: 0.5, min_pass_rate: 0.85 }],
    ["pass", { min_observed_pass_rate: 0.5, min_pass_rate: 0.5 }],
  ])("the decision is %s", (decision, requested) => {
    expect(passing(800, 200).gate(requested).decision).toBe(decision);
  });

  test("a parameter adds to the run's own threshold and never replaces it", () => {
    const { run, tally, gate } = passing(800, 200, { gate: { min_pass_rate: 0.99 } });
    expect(gate({ min_pass_rate: 0.1 })).toMatchObject({
      decision: "fail",
      checks: [
        { source: "run", required: 0.99, decision: "fail" },
        { source: "request", required: 0.1, decision: "pass" },
      ],
    });
    expect(gate({ min_pass_rate: undefined })).toEqual(ownGate(run, tally));
    expect(gate({ min_pass_rate: 0.99 })).toEqual(ownGate(run, tally));
  });

  test.each([
    [null, false],
    [{}, false],
    [{ min_pass_rate: 0 }, true],
  ])("a run's own gate of %j", (gate, decided) => {
    const { run, tally } = passing(80, 20, { gate });
    expect(ownGate(run, tally) !== null).toBe(decided);
  });
});

describe("the arms decided", () => {
  const { run, gate } = finishedRun([[100, FAIL, PASS, FAIL]], { labels: ["old", "good", "bad"] });

  test("are every candidate", () => {
    const checks = [
      { model: "good", decision: "pass" },
      { model: "bad", decision: "fail" },
    ];
    expect(gate({ min_observed_pass_rate: 0.5 })).toMatchObject({ decision: "fail", checks });
  });

  test("are one when `model` names it, and the reason says so", () => {
    const reason = expect.stringContaining('for "good" alone');
    expect(gate({ min_observed_pass_rate: 0.5, model: "good" })).toMatchObject({ pass: true, reason });
  });

  test.each(["min_win_rate", "noninferiority_margin"])("cannot be the baseline for %s", (check) => {
    const reason = expect.stringContaining("cannot be compared with itself");
    expect(gate({ [check]: 0.1, model: "old" })).toMatchObject({ decision: "refused", reason });
  });

  test.each(["typo", "", "constructor"])("cannot be %j, even while the run is in progress", (model) => {
    const decide = () => decideGate({ spec: run, status: "RUNNING", tally: null }, { model });
    expect(decide).toThrow(InputError);
    expect(decide).toThrow('"old", "good", "bad"');
  });
});

test.each([
  ["RUNNING", "pending", "in progress"],
  ["CANCELLED", "refused", "cancelled"],
  ["ERROR", "refused", "The quota is spent."],
])("a run that is %s is %s, whatever results it has", (status, decision, words) => {
  const { run, tally } = passing(800, 200);
  const error = { code: "quota", message: "The quota is spent." };
  const gate = decideGate({ spec: run, status, tally, error }, { min_pass_rate: 0 });
  expect(gate).toEqual({ pass: false, decision, status, reason: expect.stringContaining(words), checks: [] });
});

test("results that leave out samples are refused", () => {
  const { run, tally } = passing(800, 200, { sample_count: 1001 });
  for (const each of [tally, null]) {
    expect(decideGate({ spec: run, status: "DONE", tally: each }, { min_pass_rate: 0 }).decision).toBe("refused");
  }
});

test("the reason owns up to a retry and to a judge calibrated on other traffic", () => {
  const reasonOf = (fields) => passing(800, 200, fields).gate({ min_pass_rate: 0.5 }).reason;
  expect(reasonOf({ attempt: 1 })).not.toMatch(/attempt|other traffic/);
  expect(reasonOf({ attempt: 3 })).toContain("attempt 3");
  expect(reasonOf({ warnings: [{ code: "population_mismatch", message: "" }] })).toContain("other traffic");
});
