import type { PromotionCheck } from "../../core/gate/schema.ts";
import { counted, figure } from "../../core/gate/wording.ts";
import type { Report } from "../../core/report/report.ts";
import type { Interval } from "../../core/run/criterion.ts";
import { BODY, COLORS, type Sheet, SMALL, STRONG } from "./sheet.ts";

export type Bounds = Pick<PromotionCheck, "min" | "max">;

const MEANINGS = new Map([
  ["exact_match", "The share of cases in which the answer equals the expected one."],
  [
    "pii_leak",
    "The share of cases in which the answer holds personal data that the expected one does not. Lower is better.",
  ],
  ["assertions", "The share of cases in which the answer passes every one of the suite's fixed checks."],
]);

export function meaningOf(metric: string): string {
  return MEANINGS.get(metric) ?? "The share of cases in which a judging model finds that the answer meets the rubric.";
}

/** One decimal, or as many more as keep the figure on its own side of each bound. */
export function percent(value: number, { min, max }: Bounds = { min: null, max: null }): string {
  const digits = Math.max(...[min, max].map((bound) => (bound === null ? 3 : figure(value, bound).length - 2)));
  return `${(Number(value.toFixed(digits)) * 100).toFixed(digits - 2)}%`;
}

export const range = ([lower, upper]: Interval) => `${percent(lower)} to ${percent(upper)}`;

export function requirement({ min, max }: Bounds): string {
  const exact = (bound: number) => `${Number((bound * 100).toPrecision(12))}%`;
  const parts = [min !== null && `at least ${exact(min)}`, max !== null && `at most ${exact(max)}`];
  return parts.filter(Boolean).join(" and ");
}

export const listed = (names: string[]) => new Intl.ListFormat("en-GB").format(names);

export const moment = (time: string) => `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;

export function subjectOf({ template_id, template_version }: Report): string {
  return template_id ? `Version ${template_version} of template ${template_id}` : "The set of prompts";
}

/** The opening, which is all that some readers will read. */
export function writeDecision(sheet: Sheet, report: Report): void {
  const { passed, checks } = report;
  sheet.paragraph("MODEL EVALUATION REPORT", { ...SMALL, bold: true });
  sheet.paragraph(report.suite_name, { ...STRONG, size: 18 });
  sheet.paragraph(
    `Project ${report.project_id} · run by ${report.actor} · finished ${moment(report.finished_at)}`,
    SMALL,
  );
  sheet.space(6);

  const [color, fill] = passed ? [COLORS.pass, COLORS.passWash] : [COLORS.fail, COLORS.failWash];
  const band = (text: string, style = BODY, padding = 3) => sheet.row([{ text, style }], { fill, padding });
  band(`Decision: ${passed ? "PASSED" : "NOT PASSED"}`, { size: 15, bold: true, color }, 7);
  band(summaryOf(report), { ...BODY, size: 10 });
  const missed = Map.groupBy(
    checks.filter(({ pass }) => !pass),
    ({ metric }) => metric,
  );
  for (const [metric, [first, ...others]] of missed) {
    if (first) band(`${metric} must be ${requirement(first)}: ${[first, ...others].map(missOf).join("; ")}.`, STRONG);
  }
  band(
    passed ? "This is evidence for an approval. It is not itself one." : "This report gives no grounds to publish.",
    SMALL,
    5,
  );

  const cautions = cautionsOf(report);
  if (cautions.length === 0) return;
  sheet.space(10);
  sheet.paragraph("Points to weigh", STRONG);
  for (const caution of cautions) sheet.bullet(caution);
}

function summaryOf(report: Report): string {
  const { checks, models, case_count } = report;
  const tested = `${subjectOf(report)} was tested on ${counted(case_count, "case")} with ${listed(models.map(({ model }) => model))}.`;
  if (checks.length === 0) return `${tested} The suite sets no threshold, so there is nothing that it could pass.`;
  const missed = checks.filter(({ pass }) => !pass).length;
  if (missed === 0) return `${tested} Every model met every threshold.`;
  return `${tested} It did not pass ${missed} of its ${counted(checks.length, "check")}, and a pass needs them all.`;
}

function missOf(check: PromotionCheck): string {
  const { model, actual, decision, ci, min, max } = check;
  if (actual === null || decision === "refused") return `${model} has no score that can be relied on`;
  const scored = `${model} scored ${percent(actual, check)}`;
  if (decision === "fail") return scored;
  const reachesPast = check.calibrated && ci && (ci[0] < (min ?? 0) || ci[1] > (max ?? 1));
  const doubt = reachesPast
    ? "its interval reaches past the threshold"
    : "not with its unscored or incomplete answers counted against it";
  return `${scored}, but ${doubt}`;
}

function cautionsOf({ attempt, staged, checks, metrics, warnings }: Report): string[] {
  const metricsOf = (some: PromotionCheck[]) => listed([...new Set(some.map(({ metric }) => metric))]);
  const narrow = checks.filter(({ pass, ci, min, max }) => pass && ci && (ci[0] < (min ?? 0) || ci[1] > (max ?? 1)));
  const spotChecked = checks.filter(({ spot_checked }) => spot_checked);
  const uncalibrated = metrics.filter(
    ({ name, judge_model, criterion }) =>
      judge_model && criterion?.trust !== "trusted" && !spotChecked.some(({ metric }) => metric === name),
  );
  const unbounded = metrics.filter(({ name }) => checks.length > 0 && !checks.some(({ metric }) => metric === name));
  const cautions = [
    staged !== undefined &&
      `This run tried a change to ${listed(staged)} before it went live. It does not describe what served at the time.`,
    attempt > 1 &&
      `This is attempt ${attempt} at the same ${staged ? "change" : "version"}. Repeating a test until it passes makes a lucky pass more likely, so ask what the earlier attempts showed.`,
    narrow.length > 0 &&
      `A threshold on ${metricsOf(narrow)} was met on these cases, but the interval reaches past it. On other cases of the same kind it might be missed.`,
    spotChecked.length > 0 &&
      `The decision on ${metricsOf(spotChecked)} rests on people's labels of a random sample of these answers, and not on the judge's scores.`,
    uncalibrated.length > 0 &&
      `The judge of ${listed(uncalibrated.map(({ name }) => name))} has no trusted calibration against people's labels, so how often it errs is not known.`,
    unbounded.length > 0 &&
      `No threshold was set for ${listed(unbounded.map(({ name }) => name))}, which played no part in the decision.`,
    ...warnings.map(({ code, message }) => code !== "content_not_kept" && message),
  ];
  return cautions.filter((caution) => caution !== false);
}
