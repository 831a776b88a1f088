import type { Confusion } from "../run/criterion.ts";
import { below, type Estimate, root, square, Z2 } from "./estimate.ts";
import { judgeFault, youden } from "./judge.ts";
import { MIN_PAIRS } from "./noninferiority.ts";
import { varianceAt } from "./paired.ts";

/** The normal quantile of 80% power. */
const Z_POWER = 0.8416212335729143;

/**
 * The samples with which a fresh noninferiority test passes four times in five, if wins and losses come in these
 * shares. Null when no number is enough: the candidate's room inside the margin is less than the doubt about `j`.
 */
export function requiredSamples(winShare: number, lossShare: number, j: Estimate, margin: number): number | null {
  const d = winShare - lossShare;
  const gap = d + margin * j.value;
  const doubt = margin * below(j);
  if (gap <= doubt) return null;
  const room = gap * gap - doubt * doubt;
  const variance = winShare + lossShare - d * d;
  const varianceAtMargin = varianceAt(-margin * j.value, winShare, lossShare);
  const spread = root(square(Z_POWER * doubt) * variance + Z2 * varianceAtMargin * room);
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
