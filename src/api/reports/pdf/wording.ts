import type { PromotionCheck } from "../../../core/gate/schema.ts";
import { figure } from "../../../core/gate/wording.ts";
import type { Report } from "../../../core/report/schema.ts";
import type { Interval } from "../../../core/run/criterion.ts";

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
