import * as fc from "fast-check";
import { expect, test } from "vitest";
import { CALL_FAILED, criterion, cutOff, finishedRun, JUDGE_FAILED, suiteOf } from "../../support/runs.ts";

const SEEDED = { seed: 7, numRuns: 300 };

const assertions = [{ type: "json_valid" }];
const entry = fc.record({
  verdict: fc.constantFrom("pass", "pass", "fail"),
  assertions: fc.constantFrom([true], [true], [false]),
  metrics: fc.record({ m: fc.boolean() }),
  orderings: fc.constantFrom(["B", "A"], ["A", "B"], ["tie", "tie"]),
});
const groups = fc.array(fc.tuple(fc.integer({ min: 1, max: 40 }), entry, entry), { minLength: 2, maxLength: 6 });
const rate = fc.nat(20).map((step) => step / 21);
const thresholds = fc.record({
  min_pass_rate: rate,
  min_observed_pass_rate: rate,
  min_win_rate: rate,
  min_assertion_pass_rate: rate,
  noninferiority_margin: rate,
});
const fields = fc
  .tuple(fc.record({ min: rate, max: rate }), fc.constantFrom(null, criterion()), fc.constantFrom(null, "Better?"))
  .map(([bounds, judge, rubric]) => {
    const { metrics, promote_if } = suiteOf("m", bounds, judge);
    return { metrics, promote_if, rubric, assertions };
  });

const unscored = { metrics: { m: null }, orderings: [null, null] };
const spoil = fc.constantFrom(
  cutOff,
  (each) => ({ ...cutOff(each), verdict: "fail", assertions: [false] }),
  (each) => ({ ...each, ...JUDGE_FAILED, ...unscored }),
  () => ({ ...CALL_FAILED, ...unscored }),
);

test("turning scored samples into unscored or truncated ones never turns a non-pass into a pass", async () => {
  const property = fc.property(
    groups,
    fields,
    thresholds,
    spoil,
    fc.nat(1),
    ([first, ...rest], run, asked, harm, arm) => {
      const before = finishedRun([first, ...rest], run).gate(asked).checks;
      const after = finishedRun([first.with(arm + 1, harm(first[arm + 1])), ...rest], run).gate(asked).checks;
      after.forEach(({ check, decision }, index) => {
        // Fewer verdicts can bring a run back within what the calibration explains, so that refusal is exempt.
        const exempt = before[index].reason.startsWith("No true pass rate explains");
        if (decision === "pass" && !exempt) expect(before[index].decision, check).toBe("pass");
      });
    },
  );
  await fc.assert(property, SEEDED);
});

test("adding parameters never turns a non-pass into a pass", async () => {
  const some = fc.tuple(thresholds, fc.nat(4)).map(([all, index]) => Object.fromEntries([Object.entries(all)[index]]));
  const property = fc.property(groups, some, some, (samples, own, asked) => {
    const { gate } = finishedRun(samples, { assertions, gate: own });
    return !gate(asked).pass || gate().pass;
  });
  await fc.assert(property, SEEDED);
});

test("no reason holds a figure that could not be computed", async () => {
  const property = fc.property(
    groups,
    fields,
    thresholds,
    spoil,
    ([[count, baseline, candidate], ...rest], run, asked, harm) => {
      const { checks } = finishedRun([[count, baseline, harm(candidate)], ...rest], run).gate(asked);
      for (const { reason } of checks) expect(reason).not.toMatch(/NaN|Infinity|undefined|null| {2}| \./);
    },
  );
  await fc.assert(property, { ...SEEDED, numRuns: 100 });
});
