import type { Confusion } from "../run/criterion.ts";
import { above, below, type Estimate, hyp } from "./estimate.ts";
import { wilson } from "./proportion.ts";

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
