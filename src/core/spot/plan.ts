// What a run's next spot check of a score covers, and how large it is.

import { checksOf, isPaired } from "../gate/checks.ts";
import { decidedArms, levelOf, ownGate } from "../gate/decide.ts";
import { sizeToPass } from "../gate/spot-check.ts";
import { InputError } from "../input.ts";
import { DEFAULT_SPOT_CHECK, MAX_SPOT_CHECK_ANSWERS } from "../limits.ts";
import type { Tally } from "../results/tally.ts";
import { type RunSpec, stoppedEarly } from "../run/spec.ts";
import type { Scorer } from "../scorers/scorers.ts";
import { STRICT } from "../stats/intervals.ts";
import { positionOf, type SpotSummary } from "./sample.ts";

/** The arms that the gate decides, and the baseline for a paired check. Without thresholds, any may be asked later. */
export function coveredArms(spec: RunSpec, scorer: Scorer): number[] {
  const checks = checksOf(spec).filter((check) => check.scorer?.name === scorer.name);
  return checks.length === 0 || checks.some(isPaired) ? [...spec.arms.keys()] : decidedArms(spec);
}

/** The most prompts that a score's spot checks may draw together. */
const mostPrompts = (spec: RunSpec, scorer: Scorer) =>
  Math.floor(MAX_SPOT_CHECK_ANSWERS / coveredArms(spec, scorer).length);

export function requireSpotCheckSize(spec: RunSpec, scorer: Scorer, size: number, drawn: number, param: string): void {
  const most = mostPrompts(spec, scorer) - drawn;
  if (Math.min(size, spec.sample_count - drawn) <= most) return;
  const message = `The spot checks of a score take ${MAX_SPOT_CHECK_ANSWERS} answers together, counting each arm. Draw ${most} prompts or fewer.`;
  throw new InputError(message, param);
}

export interface SizeRequest {
  scorer: Scorer;
  size: number | undefined;
  /** By earlier rounds. */
  drawn: number;
}

/** The size asked for, or else the default, but no more than there is left to draw. */
export function sizeOf(spec: RunSpec, tally: Tally, spotChecks: SpotSummary[], request: SizeRequest): number {
  const { scorer, size, drawn } = request;
  const leftOut = tally.per_model[0]?.scores[positionOf(spec, scorer.name)]?.left_out ?? 0;
  const room = Math.min(tally.sample_count - leftOut, mostPrompts(spec, scorer)) - drawn;
  if (size !== undefined) return Math.min(size, room);
  const arms = decidedArms(spec);
  const level = stoppedEarly(spec, tally) ? STRICT : levelOf(spec, arms);
  if (drawn === 0) return Math.min(sizeToPass(spec, tally, scorer, arms, level), room);
  const checks = ownGate(spec, tally, spotChecks)?.checks.filter(({ score }) => score === scorer.name) ?? [];
  return Math.min(Math.max(0, ...checks.map((check) => check.required_labels ?? 0)) || DEFAULT_SPOT_CHECK, room);
}
