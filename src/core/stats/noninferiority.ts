import { above, below, clip, type Estimate, hyp, root, square } from "./estimate.ts";
import { type Pairs, pairedDifference } from "./paired.ts";

export const MIN_PAIRS = 20;

export interface Noninferiority {
  outcome: "pass" | "fail" | "underpowered";
  /** The candidate's true pass rate minus the baseline's. */
  difference: Estimate;
}

/**
 * Tests, at a one-sided alpha of 0.025, that the candidate's true pass rate is less than `margin` below the
 * baseline's. A judge shrinks a true difference by its Youden index `j`, so the margin shrinks by as much, and the
 * index's own uncertainty widens the test. Needs n > 0, and an index whose interval lies above 0.
 */
export function noninferiority(pairs: Pairs, j: Estimate, margin: number): Noninferiority {
  const d = pairedDifference(pairs);
  const lower = lowerLimit(d.value, d.ci[0], j);
  const upper = -lowerLimit(-d.value, -d.ci[1], j);
  const difference: Estimate = { value: clip(d.value / j.value, -1), ci: [clip(lower, -1), clip(upper, -1)] };

  const gap = d.value + margin * j.value;
  if (pairs.n < MIN_PAIRS) return { outcome: "underpowered", difference };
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
