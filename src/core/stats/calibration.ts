import type { Calibration, Confusion, Trust } from "../run/criterion.ts";
import {
  above,
  agrestiCoull,
  below,
  clip,
  type Estimate,
  hyp,
  observedRate,
  root,
  square,
  wilson,
} from "./intervals.ts";

export const MIN_LABELS_PER_CLASS = 10;

/** The Youden index of a check that makes no mistakes, such as an assertion. */
export const EXACT_JUDGE: Estimate = { value: 1, ci: [1, 1] };

/** J = TPR + TNR − 1, with Newcombe's (1998) interval. Needs a label of each class. */
export function youden({ tp, fn, tn, fp }: Confusion): Estimate {
  const tpr = wilson(tp, tp + fn);
  const tnr = wilson(tn, tn + fp);
  const value = (tp * tn - fn * fp) / ((tp + fn) * (tn + fp));
  return { value, ci: [value - hyp(below(tpr), below(tnr)), value + hyp(above(tpr), above(tnr))] };
}

/** Cohen's kappa. Null when judge and labels all give one and the same verdict. */
export function kappa({ tp, fn, tn, fp }: Confusion): number | null {
  const scale = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn);
  return scale === 0 ? null : (2 * (tp * tn - fn * fp)) / scale;
}

/** Why nothing may be inferred through this judge, or null if its calibration is usable. */
export function judgeFault(confusion: Confusion): "insufficient_labels" | "no_signal" | null {
  const { tp, fn, tn, fp } = confusion;
  if (Math.min(tp + fn, tn + fp) < MIN_LABELS_PER_CLASS) return "insufficient_labels";
  return youden(confusion).ci[0] > 0 ? null : "no_signal";
}

export const STALE_AFTER_DAYS = 30;
export const STALE_AFTER_MS = STALE_AFTER_DAYS * 24 * 60 * 60 * 1000;

export function calibrationOf(confusion: Confusion, calibrated_at: string, tags: Calibration["tags"]): Calibration {
  const { tp, fn, tn, fp, unscored } = confusion;
  const tpr = observedRate(tp, tp + fn);
  const tnr = observedRate(tn, tn + fp);
  const index = tpr && tnr && youden(confusion);
  return {
    tp,
    fn,
    tn,
    fp,
    unscored,
    tpr: tpr?.value ?? null,
    tpr_ci: tpr?.ci ?? null,
    tnr: tnr?.value ?? null,
    tnr_ci: tnr?.ci ?? null,
    youden: index?.value ?? null,
    youden_ci: index?.ci ?? null,
    kappa: kappa(confusion),
    calibrated_at,
    tags,
  };
}

export function trustOf(calibration: Calibration | null, nowIso: string): Trust {
  if (!calibration) return "unmeasured";
  const fault = judgeFault(calibration);
  if (fault) return fault === "insufficient_labels" ? "under_measured" : fault;
  return Date.parse(nowIso) - Date.parse(calibration.calibrated_at) <= STALE_AFTER_MS ? "trusted" : "stale";
}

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
