// The words in which a gate, a refusal to start and a report speak of figures and of judges.

import { RETRY_WINDOW_DAYS } from "../limits.ts";
import type { Calibration, CriterionSnapshot } from "../run/criterion.ts";
import type { Incomplete } from "../run/lineage.ts";
import { STORED } from "../run/model-pin.ts";
import type { GateParameters, RunSpec } from "../run/spec.ts";
import { judgeFault, labelsOf, MIN_LABELS_PER_CLASS, STALE_AFTER_DAYS } from "../stats/calibration.ts";
import type { Count } from "../stats/groups.ts";
import type { Estimate, Level } from "../stats/intervals.ts";
import type { CheckDecision, GateCheck, Measure } from "./schema.ts";

export const MEASURE_NAMES: Record<Measure, string> = {
  corrected_pass_rate: "corrected pass rate",
  observed_pass_rate: "observed pass rate",
  win_rate: "win rate",
  assertion_pass_rate: "assertion pass rate",
  pass_rate_difference: "true pass rate",
  assertion_pass_rate_difference: "assertion pass rate",
  score: "score",
  corrected_score: "corrected score",
  score_difference: "score",
};

export const THRESHOLD_NAMES: Record<keyof GateParameters, string> = {
  min_pass_rate: MEASURE_NAMES.corrected_pass_rate,
  min_observed_pass_rate: MEASURE_NAMES.observed_pass_rate,
  min_win_rate: MEASURE_NAMES.win_rate,
  min_assertion_pass_rate: MEASURE_NAMES.assertion_pass_rate,
  noninferiority_margin: "noninferiority margin",
};

export const GRAVEST_FIRST: CheckDecision[] = ["fail", "refused", "underpowered", "pass"];

/** The first of the checks with the gravest decision. Undefined when there is no check, which is never a pass. */
export function gravest<Each extends Pick<GateCheck, "decision">>(checks: Each[]): Each | undefined {
  return checks.toSorted((a, b) => GRAVEST_FIRST.indexOf(a.decision) - GRAVEST_FIRST.indexOf(b.decision))[0];
}

export const quoted = (name: string) => JSON.stringify(name);

/** A score or a slice's key as a sentence names it. Without quotes, a name such as `Tone 1.2` would run into the rest. */
export const inSentence = (name: string) => (/^\w+$/.test(name) ? name : quoted(name));

/** An arm as a sentence names it. */
export const armName = (label: string) => (label === STORED ? "the stored answers" : quoted(label));

/** The first call of `toLocaleString` takes 10 ms, which a short command would notice. */
const grouped = (count: number) => (/^\d{1,3}$/.test(`${count}`) ? `${count}` : count.toLocaleString("en-US"));

export const counted = (count: number, noun: string) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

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

export function intervalName({ confidence }: Pick<Level, "confidence">): string {
  return `${Number((confidence * 100).toFixed(1))}% interval`;
}

export function withInterval({ value, ci }: Estimate, threshold: number, level: Level): string {
  return `${figure(value, threshold)} (${intervalName(level)} ${span(ci, threshold)})`;
}

/** Says what repeated prompts cost an interval, if they cost anything. */
export function worthOf({ n, size }: Count): string {
  if (size > n - 1) return "";
  return `These ${grouped(n)} samples are worth ${grouped(Math.floor(size))}, because answers to the same prompt are not independent. Add different cases.`;
}

/** What a run left unknown, which the worst case counts against the model. */
export interface Gaps {
  unscored: number;
  incomplete: number;
  causes: Incomplete[];
}

const INCOMPLETE: Record<Incomplete, { noun: string; remedy: string }> = {
  truncated: { noun: "truncated answer", remedy: "raise max_output_tokens, or have the model answer more briefly" },
  empty: { noun: "empty answer", remedy: "find out why the answers are empty" },
  filtered: { noun: "filtered answer", remedy: "find out why the provider filters them" },
  fell_back: { noun: "fallback answer", remedy: "lower concurrency, or wait until the route's first model is up" },
};

export function gapsText({ unscored, incomplete, causes: [cause, ...others] }: Gaps): string {
  const noun = cause && others.length === 0 ? INCOMPLETE[cause].noun : "incomplete answer";
  return [unscored && counted(unscored, "unscored sample"), incomplete && counted(incomplete, noun)]
    .filter(Boolean)
    .join(" and ");
}

export function gapsRemedy({ unscored, incomplete, causes }: Gaps): string {
  const steps = incomplete ? causes.map((cause) => INCOMPLETE[cause].remedy) : [];
  if (unscored || steps.length === 0) steps.unshift("mend the errors that its samples list");
  return `Before the next run, ${steps.join(" and ")}.`;
}

/** Ends a sentence about a figure that met its threshold only over the scored samples. */
export function notInWorstCase(gaps: Gaps, worst: number | null, threshold: number): string {
  const result =
    worst === null ? "no true rate fits the calibration" : `the figure tested is ${figure(worst, threshold)}`;
  return `but not with ${gapsText(gaps)} counted against it: then ${result}. ${gapsRemedy(gaps)}`;
}

/** Why a pass may not rest on this criterion, and what to do about it. Null if it may. */
export function distrustOf({ name, calibration, trust }: CriterionSnapshot): string | null {
  const subject = `The criterion ${quoted(name)}`;
  if (!calibration || trust === "unmeasured") {
    return `${subject} is unmeasured: it is uncalibrated, so its judge's error is unknown. Label at least ${MIN_LABELS_PER_CLASS} passing and ${MIN_LABELS_PER_CLASS} failing answers, and calibrate it.`;
  }
  const fault = judgeFault(calibration);
  if (fault === "insufficient_labels") {
    const labels = labelsOf(calibration);
    const [pass, fail] = [Math.floor(labels.pass), Math.floor(labels.fail)];
    const missing = Object.entries({ pass, fail }).flatMap(([verdict, count]) =>
      count < MIN_LABELS_PER_CLASS ? `${MIN_LABELS_PER_CLASS - count} more ${verdict}` : [],
    );
    const worth = calibration.effective_labels ? "labels that share prompts, and so are worth " : "";
    return `${subject} is under_measured, with ${worth}${pass} pass and ${fail} fail labels, and needs ${MIN_LABELS_PER_CLASS} of each: add ${missing.join(" and ")}, and calibrate it.`;
  }
  if (fault === "no_signal") {
    return `${subject} has no_signal: its judge does no better than chance on its labels. Improve its prompt or model, or add labels, and calibrate it.`;
  }
  if (calibration.replaced_by) return `${subject} is stale. ${judgeChanged(calibration, calibration.replaced_by)}`;
  if (trust === "trusted") return null;
  return `${subject} is stale: its calibration is over ${STALE_AFTER_DAYS} days old. Label recent answers, and calibrate it.`;
}

export function judgeChanged({ reported_models = [] }: Calibration, name: string): string {
  return `Its judge answered as ${quoted(name)}, and was calibrated as ${reported_models.map(quoted).join(" and ")}. Calibrate it again.`;
}

export function howToSpotCheck({ id }: { id: string }): string {
  return `Draw a spot check with assay label ${id} --out sheet.csv, or POST /v1/evals/${id}/spot_checks.`;
}

/** Follows a pass that rests on a calibration. */
export const judgeUnchecked = (run: { id: string }) =>
  `Nobody checked the judge on these answers. ${howToSpotCheck(run)}`;

const SPOT_CHECK_RULE = `a spot check of the same candidate has not passed within the last ${RETRY_WINDOW_DAYS} days, so intervals are wider, and only people's labels can pass a judged score.`;
const PLAN_RULE = `the same plan did not pass within the last ${RETRY_WINDOW_DAYS} days, so intervals are wider, and a share must hold over all the tries. If what you test has changed, give the run a new revision.`;

export const retryRule = ({ retry }: RunSpec) => (retry?.spot_check ? SPOT_CHECK_RULE : PLAN_RULE);
