import type { Confusion } from "../run/criterion.ts";
import { above, below, clip, type Estimate, root, square } from "./estimate.ts";
import { judgeFault } from "./judge.ts";
import { agrestiCoull, observedRate } from "./proportion.ts";

export const CORRECTION_REFUSALS = [
  "uncalibrated",
  "no_samples",
  "insufficient_labels",
  "no_signal",
  "calibration_mismatch",
] as const;
export type CorrectionRefusal = (typeof CORRECTION_REFUSALS)[number];

export type Rate = { estimate: Estimate; refused: null } | { estimate: null; refused: CorrectionRefusal };

const refuse = (refused: CorrectionRefusal): Rate => ({ estimate: null, refused });

/**
 * The true pass rate behind k judged passes of n: the Rogan–Gladen estimate, with a Fieller interval built by MOVER
 * from Agresti–Coull limits, so that it carries the uncertainty of both the run and the calibration.
 */
export function correctedRate(k: number, n: number, confusion: Confusion | null): Rate {
  if (!confusion) return refuse("uncalibrated");
  if (n === 0) return refuse("no_samples");
  const fault = judgeFault(confusion);
  if (fault) return refuse(fault);

  const { tp, fn, tn, fp } = confusion;
  const p = agrestiCoull(k, n);
  const s = agrestiCoull(tp, tp + fn);
  const t = agrestiCoull(tn, tn + fp);
  const j = s.value + t.value - 1;
  const lower = lowerLimit(p.value + t.value - 1, j, square(below(p)), square(above(s)), square(below(t)));
  const upper = 1 - lowerLimit(s.value - p.value, j, square(above(p)), square(above(t)), square(below(s)));
  if (lower === 1 || upper === 0) return refuse("calibration_mismatch");

  // (p + t − 1) / J as one division of integers, so that a rate of exactly 0.8 meets an inclusive threshold of 0.8.
  const value = clip(((k * (tn + fp) - fp * n) * (tp + fn)) / ((tp * tn - fn * fp) * n));
  return { estimate: { value, ci: [lower, upper] }, refused: null };
}

/** The least rate r for which x − r·j lies within sqrt(run + r²·own + (1 − r)²·other) of zero. */
function lowerLimit(x: number, j: number, run: number, own: number, other: number): number {
  if (x <= Math.sqrt(run + other)) return 0;
  if (x - j >= Math.sqrt(run + own)) return 1;
  const a = j * j - own - other;
  const b = x * j - other;
  const c = x * x - run - other;
  return c / (b + root(b * b - a * c));
}

/** A suite's score: the corrected rate where a criterion judges the metric, and otherwise the observed one. */
export function scoreOf(k: number, n: number, criterion: { calibration: Confusion | null } | null): Rate {
  if (criterion) return correctedRate(k, n, criterion.calibration);
  const estimate = observedRate(k, n);
  return estimate ? { estimate, refused: null } : refuse("no_samples");
}
