import type { Calibration, Confusion, Trust } from "../run/criterion.ts";
import { judgeFault, kappa, youden } from "./judge.ts";
import { observedRate } from "./proportion.ts";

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
