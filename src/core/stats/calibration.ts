import type { Calibration, Confusion, Trust, Verdict } from "../run/criterion.ts";
import type { Estimate, Precision } from "./intervals.ts";
import { above, agrestiCoull, below, clip, hyp, observedRate, root, square, wilson, Z } from "./intervals.ts";

export const MIN_LABELS_PER_CLASS = 10;
export const STALE_AFTER_DAYS = 30;
export const STALE_AFTER_MS = STALE_AFTER_DAYS * 24 * 60 * 60 * 1000;

/** The Youden index of a check that makes no mistakes, such as an assertion. */
export const EXACT_JUDGE: Estimate = { value: 1, ci: [1, 1] };

/** How many independent labels of each kind were scored. */
export function labelsOf({ tp, fn, tn, fp, effective_labels }: Confusion): Record<Verdict, number> {
  return effective_labels ?? { pass: tp + fn, fail: tn + fp };
}

function accuracies(interval: typeof wilson, confusion: Confusion, z: number) {
  const { tp, fn, tn, fp } = confusion;
  const { pass, fail } = labelsOf(confusion);
  return { tpr: interval(tp, tp + fn, { z, size: pass }), tnr: interval(tn, tn + fp, { z, size: fail }) };
}

/** J = TPR + TNR − 1, with Newcombe's (1998) interval. Needs a label of each class. */
export function youden(confusion: Confusion, z: number = Z): Estimate {
  const { tp, fn, tn, fp } = confusion;
  const { tpr, tnr } = accuracies(wilson, confusion, z);
  const value = (tp * tn - fn * fp) / ((tp + fn) * (tn + fp));
  return { value, ci: [value - hyp(below(tpr), below(tnr)), value + hyp(above(tpr), above(tnr))] };
}

/** Cohen's kappa. Null when judge and labels all give one and the same verdict. */
export function kappa({ tp, fn, tn, fp }: Confusion): number | null {
  const scale = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn);
  return scale === 0 ? null : (2 * (tp * tn - fn * fp)) / scale;
}

/** Why nothing may be inferred through this judge, or null if its calibration is usable. */
export function judgeFault(confusion: Confusion, z: number = Z): "insufficient_labels" | "no_signal" | null {
  const { pass, fail } = labelsOf(confusion);
  if (Math.min(pass, fail) < MIN_LABELS_PER_CLASS) return "insufficient_labels";
  return youden(confusion, z).ci[0] > 0 ? null : "no_signal";
}

/** A judge's error rates, which follow from its counts. */
export function errorRates(confusion: Confusion) {
  const { tp, fn, tn, fp } = confusion;
  const { pass, fail } = labelsOf(confusion);
  const tpr = observedRate(tp, tp + fn, { size: pass });
  const tnr = observedRate(tn, tn + fp, { size: fail });
  const index = tpr && tnr && youden(confusion);
  return {
    tpr: tpr?.value ?? null,
    tpr_ci: tpr?.ci ?? null,
    tnr: tnr?.value ?? null,
    tnr_ci: tnr?.ci ?? null,
    youden: index?.value ?? null,
    youden_ci: index?.ci ?? null,
    kappa: kappa(confusion),
  };
}

export function calibrationOf(confusion: Confusion, calibrated_at: string, tags: Calibration["tags"]): Calibration {
  return { ...confusion, ...errorRates(confusion), calibrated_at, tags };
}

export function trustOf(calibration: Calibration | null, nowIso: string): Trust {
  if (!calibration) return "unmeasured";
  const fault = judgeFault(calibration);
  if (fault) return fault === "insufficient_labels" ? "under_measured" : fault;
  const isRecent = Date.parse(nowIso) - Date.parse(calibration.calibrated_at) <= STALE_AFTER_MS;
  return isRecent && !calibration.replaced_by ? "trusted" : "stale";
}

/** The first of these names, which a judge's provider gave in its replies, that the calibration never saw. */
export function unknownModel(calibration: Calibration | null | undefined, names: string[]): string | undefined {
  const known = calibration?.reported_models ?? [];
  return known.length > 0 ? names.find((name) => !known.includes(name)) : undefined;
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
export function correctedRate(k: number, n: number, confusion: Confusion | null, precision: Precision = {}): Rate {
  const { z = Z, size } = precision;
  if (!confusion) return refuse("uncalibrated");
  if (n === 0) return refuse("no_samples");
  // The wider interval of a stricter level must not hide a mismatch that shows at the usual one.
  const usual = z === Z ? null : correctedRate(k, n, confusion, { size });
  const fault = usual?.refused ?? judgeFault(confusion, z);
  if (fault) return refuse(fault);

  const { tp, fn, tn, fp } = confusion;
  const p = agrestiCoull(k, n, precision);
  const { tpr: s, tnr: t } = accuracies(agrestiCoull, confusion, z);
  const j = s.value + t.value - 1;
  const lower = lowerLimit(p.value + t.value - 1, j, square(below(p)), square(above(s)), square(below(t)));
  const upper = 1 - lowerLimit(s.value - p.value, j, square(above(p)), square(above(t)), square(below(s)));
  if (lower === 1 || upper === 0) return refuse("calibration_mismatch");

  // (p + t − 1) / J as one division of integers, so that a rate of exactly 0.8 is the double 0.8.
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
