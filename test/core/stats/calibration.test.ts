import { expect, test } from "vitest";
import { calibrationOf, trustOf } from "../../../src/core/stats/calibration.ts";
import { samplesForEqualModels } from "../../../src/core/stats/noninferiority.ts";

const AT = "2026-01-01T00:00:00.000Z";
const confusion = (tp, fn, tn, fp) => ({ tp, fn, tn, fp, unscored: 2 });

test("a calibration reports its counts and rates", () => {
  expect(calibrationOf(confusion(45, 5, 40, 10), AT, ["support"])).toMatchObject({
    unscored: 2,
    tpr: 0.9,
    tnr: 0.8,
    youden: 0.7,
    youden_ci: [expect.closeTo(0.5271, 4), expect.closeTo(0.8042, 4)],
    kappa: 0.7,
    calibrated_at: AT,
    tags: ["support"],
  });
});

test("a class without labels has null rates, not 0", () => {
  const nulls = { tnr: null, tnr_ci: null, youden: null, youden_ci: null, kappa: null };
  expect(calibrationOf(confusion(12, 0, 0, 0), AT, [])).toMatchObject({ tpr: 1, ...nulls });
});

test.each([
  ["unmeasured", null, AT],
  ["under_measured", confusion(50, 0, 9, 0), AT],
  ["trusted", confusion(10, 0, 10, 0), AT],
  ["no_signal", confusion(50, 0, 0, 50), AT],
  ["trusted", confusion(45, 5, 40, 10), "2026-01-31T00:00:00.000Z"],
  ["stale", confusion(45, 5, 40, 10), "2026-01-31T00:00:00.001Z"],
  ["no_signal", confusion(25, 25, 25, 25), "2027-01-01T00:00:00.000Z"],
])("trust is %s for %j at %s", (trust, counts, now) => {
  expect(trustOf(counts && calibrationOf(counts, AT, []), now)).toBe(trust);
});

test.each([
  [1022, confusion(90, 10, 90, 10), 0.05],
  [20, confusion(90, 10, 90, 10), 0.9],
  [null, confusion(90, 10, 90, 10), 0],
  [null, confusion(9, 0, 90, 0), 0.05],
  [null, confusion(0, 0, 0, 0), 0.05],
])("equal models need %s samples under %j at the margin %s", (samples, counts, margin) => {
  expect(samplesForEqualModels(counts, margin, 0.2)).toBe(samples);
});
