import { STORED } from "../run/spec.ts";
import type { Estimate } from "../stats/intervals.ts";
import type { Measure } from "./schema.ts";

const JUDGE_ERRS_ALIKE = "that the judge errs on each arm as it did on its labels";
const ONLY_THESE_CASES = "The threshold tests these cases alone, with no allowance for sampling error.";

export const ASSUMPTIONS: Record<Measure, string> = {
  corrected_pass_rate: `The correction assumes independent samples, and ${JUDGE_ERRS_ALIKE}.`,
  observed_pass_rate: "The observed rate assumes independent samples, and a judge that makes no mistakes.",
  win_rate: "The win rate assumes independent samples, and takes the judge's verdicts as right.",
  assertion_pass_rate: ONLY_THESE_CASES,
  pass_rate_difference: `The paired test assumes independent samples, and ${JUDGE_ERRS_ALIKE}.`,
  assertion_pass_rate_difference: "The paired test of the assertions assumes independent samples.",
  score: ONLY_THESE_CASES,
  corrected_score: `The corrected score assumes ${JUDGE_ERRS_ALIKE}, and makes no allowance for sampling error.`,
};

export const MEASURE_NAMES: Record<Measure, string> = {
  corrected_pass_rate: "corrected pass rate",
  observed_pass_rate: "observed pass rate",
  win_rate: "win rate",
  assertion_pass_rate: "assertion pass rate",
  pass_rate_difference: "true pass rate",
  assertion_pass_rate_difference: "assertion pass rate",
  score: "score",
  corrected_score: "corrected score",
};

export const quoted = (name: string) => JSON.stringify(name);

/** An arm as a sentence names it. */
export const armName = (label: string) => (label === STORED ? "the stored answers" : quoted(label));

export const counted = (count: number, noun: string) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Three decimals, or as many more as keep the figure on its own side of the threshold. */
export function figure(value: number, threshold: number): string {
  for (let digits = 3; digits < 17; digits++) {
    const text = value.toFixed(digits);
    if (Math.sign(Number(text) - threshold) === Math.sign(value - threshold)) return text;
  }
  return String(value);
}

export function span([lower, upper]: Estimate["ci"], threshold: number): string {
  return `${figure(lower, threshold)} to ${figure(upper, threshold)}`;
}

export function withInterval({ value, ci }: Estimate, threshold: number): string {
  return `${figure(value, threshold)} (95% interval ${span(ci, threshold)})`;
}

/** What a run left unknown, which the worst case counts against the model. */
export interface Gaps {
  unscored: number;
  truncated: number;
}

export function gapsText({ unscored, truncated }: Gaps): string {
  const gaps = [unscored && counted(unscored, "unscored sample"), truncated && counted(truncated, "truncated answer")];
  return gaps.filter(Boolean).join(" and ");
}

export function gapsRemedy({ unscored, truncated }: Gaps): string {
  const steps = [unscored && "mend the errors that its samples list", truncated && "raise max_output_tokens"];
  return `Before the next run, ${steps.filter(Boolean).join(" and ")}.`;
}

/** Ends a sentence about a figure that met its threshold only over the scored samples. */
export function notInWorstCase(gaps: Gaps, worst: number | null, threshold: number): string {
  const result =
    worst === null ? "no true rate fits the calibration" : `the figure tested is ${figure(worst, threshold)}`;
  return `but not with ${gapsText(gaps)} counted against it: then ${result}. ${gapsRemedy(gaps)}`;
}
