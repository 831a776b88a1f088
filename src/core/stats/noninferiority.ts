import type { Confusion } from "../run/criterion.ts";
import { judgeFault, youden } from "./calibration.ts";
import type { Precision } from "./intervals.ts";
import {
  above,
  below,
  clip,
  type Estimate,
  hyp,
  type Pairs,
  pairedDifference,
  root,
  square,
  varianceAt,
  Z,
} from "./intervals.ts";

export const MIN_PAIRS = 20;

export interface Noninferiority {
  outcome: "pass" | "fail" | "underpowered";
  /** The candidate's true pass rate minus the baseline's. */
  difference: Estimate;
}

/**
 * Tests that the candidate's true pass rate is less than `margin` below the baseline's.
 * A judge shrinks a true difference by its Youden index `j`, so the margin shrinks by as much, and the
 * index's own uncertainty widens the test. Needs n > 0, and an index whose interval lies above 0.
 */
export function noninferiority(pairs: Pairs, j: Estimate, margin: number, precision: Precision = {}): Noninferiority {
  const d = pairedDifference(pairs, precision);
  const lower = lowerLimit(d.value, d.ci[0], j);
  const upper = -lowerLimit(-d.value, -d.ci[1], j);
  const difference: Estimate = { value: clip(d.value / j.value, -1), ci: [clip(lower, -1), clip(upper, -1)] };

  const gap = d.value + margin * j.value;
  if ((precision.size ?? pairs.n) < MIN_PAIRS) return { outcome: "underpowered", difference };
  if (gap > hyp(below(d), margin * below(j))) return { outcome: "pass", difference };
  if (-gap > hyp(above(d), margin * above(j))) return { outcome: "fail", difference };
  return { outcome: "underpowered", difference };
}

/** The lower Fieller limit of d / j. */
function lowerLimit(d: number, dLower: number, j: Estimate): number {
  const a = square(j.value) - square(dLower < 0 ? below(j) : above(j));
  const b = d * j.value;
  const c = d * d - square(d - dLower);
  const r = root(b * b - a * c);
  return d > 0 ? c / (b + r) : (b - r) / a;
}

/** The normal quantile of 80% power. */
const Z_POWER = 0.8416212335729143;

/**
 * The samples with which a fresh noninferiority test passes four times in five, if wins and losses come in these
 * shares. Null when no number is enough: the candidate's room inside the margin is less than the doubt about `j`.
 */
export function requiredSamples(
  winShare: number,
  lossShare: number,
  j: Estimate,
  margin: number,
  z: number = Z,
): number | null {
  const d = winShare - lossShare;
  const gap = d + margin * j.value;
  const doubt = margin * below(j);
  if (gap <= doubt) return null;
  const room = gap * gap - doubt * doubt;
  const variance = winShare + lossShare - d * d;
  const varianceAtMargin = varianceAt(-margin * j.value, winShare, lossShare);
  const spread = root(square(Z_POWER * doubt) * variance + z * z * varianceAtMargin * room);
  const samples = Math.ceil(square((gap * Z_POWER * root(variance) + spread) / room));
  return Number.isSafeInteger(samples) ? Math.max(samples, MIN_PAIRS) : null;
}

/**
 * The samples that a switch test needs between equally good models whose verdicts differ on the share `disagreement`
 * of prompts. Null when the calibration is unusable or the margin is 0.
 */
export function samplesForEqualModels(confusion: Confusion, margin: number, disagreement: number): number | null {
  if (judgeFault(confusion)) return null;
  return requiredSamples(disagreement / 2, disagreement / 2, youden(confusion), margin);
}
