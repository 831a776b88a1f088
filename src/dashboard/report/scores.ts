// Which figure stands for a score. The list, the chart and the report all ask here, so that they agree.

import type { GateCheck, Results, Run, Scorer } from "../../client/index.ts";
import { gravest, intervalName } from "../../core/gate/wording.ts";
import type { Estimate, Threshold } from "../ui/intervals.tsx";
import type { Tone } from "../ui/status.tsx";
import { DECISIONS, requirement, whyNull } from "./wording.ts";

export type Basis = GateCheck["basis"];
export type Slice = Results["slices"][number];

export interface ScoreFigure extends Estimate {
  basis: Basis;
  /** The run's own checks that test this figure. */
  checks: GateCheck[];
  unscored: number;
}

export const BASES: Record<Basis, string> = {
  exact: "exact",
  judge: "the judge's word",
  calibration: "corrected",
  spot_check: "people's labels",
};

/** A user names a score, and may call it `constructor`. */
export const scoreIn = <T>(scores: Record<string, T> | undefined, name: string) =>
  scores && Object.hasOwn(scores, name) ? scores[name] : undefined;

export const criterionOf = (scorer: Scorer) => (scorer.kind === "judge" ? scorer.criterion : null);

export const isJudged = ({ kind }: Scorer) => kind === "judge" || kind === "pairwise";

/** The arms that the gate decides for. */
export const decidedArms = ({ arms, suite }: Run) => arms.slice(suite || arms.length === 1 ? 0 : 1);

/** The checks of one score, over the whole run or in one slice. */
export const checksOn = (checks: GateCheck[], { name }: Scorer, slice?: Slice) =>
  checks.filter((each) => each.score === name && each.slice?.key === slice?.key && each.slice?.value === slice?.value);

/** Whether a check tests an arm's own rate. A pairwise score has no rate but its win rate. */
export const testsRate = ({ bound, measure }: GateCheck, { kind }: Scorer) =>
  bound !== "margin" && (measure !== "win_rate" || kind === "pairwise");

/**
 * An arm's rate on a score, on each basis that the run has, the plainest first. Where the gate tested a figure, its
 * own is given, because it may have a wider interval than the results, or count failed calls.
 */
export function figuresOf(run: Run, scorer: Scorer, model: string, slice?: Slice): ScoreFigure[] {
  const checks = checksOn(run.gate_result?.checks ?? [], scorer, slice).filter(
    (check) => check.model === model && testsRate(check, scorer),
  );
  const measured = measuredFigures(slice ?? run.results, scorer, model);
  const [plain] = measured;
  if (plain && checks.some(({ basis }) => basis === "spot_check"))
    measured.push({ basis: "spot_check", value: null, ci: null, missing: "Awaits labels", unscored: plain.unscored });
  return measured.map((figure) => {
    const own = checks.filter(({ basis }) => basis === figure.basis);
    const { actual: value = null, ci = null } = own.find(({ actual }) => actual !== null) ?? {};
    if (value === null) return { ...figure, checks: own };
    return { ...figure, checks: own, value, ci: ci ?? (value === figure.value ? figure.ci : null) };
  });
}

function measuredFigures(samples: Slice | Results | null, scorer: Scorer, model: string) {
  const figures: Omit<ScoreFigure, "checks">[] = [];
  const missing = whyNull("no_samples");
  const candidate = samples?.per_candidate.find((arm) => arm.model === model);
  if (scorer.kind === "pairwise" && candidate) {
    const { win_rate: value, win_rate_ci: ci, unscored } = candidate;
    figures.push({ basis: "judge", value, ci, missing, unscored });
  }
  const score = scoreIn(samples?.per_model.find((arm) => arm.model === model)?.scores, scorer.name);
  if (!score) return figures;
  const { rate, ci, corrected_rate: value, corrected_ci, correction_refused, unscored } = score;
  figures.push({ basis: isJudged(scorer) ? "judge" : "exact", value: rate, ci, missing, unscored });
  if (criterionOf(scorer))
    figures.push({ basis: "calibration", value, ci: corrected_ci, missing: whyNull(correction_refused), unscored });
  return figures;
}

/** The one figure to show where there is room for one: the best founded of those that were tested, or else of all. */
export function figureOf(run: Run, scorer: Scorer, model: string, slice?: Slice): ScoreFigure | undefined {
  const all = figuresOf(run, scorer, model, slice);
  const isTrusted = criterionOf(scorer)?.trust === "trusted";
  const known = all.filter(({ value, basis }) => value !== null && (basis !== "calibration" || isTrusted));
  return known.findLast(({ checks }) => checks.length > 0) ?? known.at(-1) ?? all[0];
}

/** The scores that had no part in the run's decision. */
export const untestedScores = ({ scorers, gate_result }: Run) =>
  gate_result
    ? scorers.map(({ name }) => name).filter((name) => !gate_result.checks.some(({ score }) => score === name))
    : [];

export const markOf = ({ bound, required }: Pick<GateCheck, "bound" | "required">) =>
  bound === "margin" ? -required : required;

/** A line on a plot for each distinct threshold of the checks. */
export function thresholdsOf(checks: GateCheck[]): Threshold[] {
  const lines = checks.map((check): [string, Threshold] => {
    const { source, measure, bound } = check;
    const rate = measure === "observed_pass_rate" ? "observed " : "";
    const label = `${source === "request" ? "Trial" : "Required"}: ${rate}${requirement(check)}`;
    return [label, { label, value: markOf(check), failing: bound === "max" ? "above" : "below" }];
  });
  return [...new Map(lines).values()];
}

/** The tone of the worst check. A trial has no colour, because it decides nothing. */
export function toneOf(checks: GateCheck[]): Tone | undefined {
  const worst = gravest(checks.filter(({ source }) => source !== "request"));
  return worst && DECISIONS[worst.decision].tone;
}

/** What a plot's lines mean. A retry, an early stop and a second round of labels are tested at a stricter level. */
export function intervalsNote(checks: GateCheck[]): string {
  const levels = checks.flatMap(({ ci, confidence }) => (ci && confidence > 0.95 ? intervalName({ confidence }) : []));
  const isShare = checks.some(({ reason }) => reason.includes("no allowance for sampling error"));
  const share = isShare ? " The threshold tests the score itself, not its interval." : "";
  if (levels.length === 0) return `Lines are 95% intervals.${share}`;
  return `A tested figure has a ${[...new Set(levels)].join(" or a ")}, and any other a 95% interval.${share}`;
}
