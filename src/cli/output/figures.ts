import type { Criterion, Interval, ModelResults, Results } from "../../client/index.ts";

export const percent = (rate: number) => `${(100 * rate).toFixed(1)}%`;

export function withInterval(rate: number | null, ci: Interval | null): string | null {
  if (rate === null) return null;
  return ci ? `${percent(rate)} (${ci.map((end) => (100 * end).toFixed(1)).join(" to ")})` : percent(rate);
}

export function judgeRecord({ trust, calibration }: Pick<Criterion, "trust" | "calibration">): string {
  if (calibration?.tpr == null || calibration.tnr === null) return `The judge is ${trust}.`;
  const { tp, fn, tn, fp, tpr, tnr } = calibration;
  return `The judge is ${trust}: it passes ${percent(tpr)} of ${tp + fn} good answers, and ${percent(1 - tnr)} of ${tn + fp} bad ones.`;
}

type Column = [title: string, cell: (arm: ModelResults, results: Results) => string | null];

const COLUMNS: Column[] = [
  ["Model", ({ model }) => model],
  ["Observed", (arm) => withInterval(arm.observed_pass_rate, arm.observed_ci)],
  [
    "Corrected",
    (arm) =>
      withInterval(arm.corrected_pass_rate, arm.corrected_ci) ??
      (arm.observed_pass_rate === null ? null : arm.correction_refused),
  ],
  [
    "Win rate",
    ({ model }, { per_candidate }) => {
      const pairs = per_candidate.find((candidate) => candidate.model === model);
      return pairs ? withInterval(pairs.win_rate, pairs.win_rate_ci) : null;
    },
  ],
  ["Assertions", (arm) => withInterval(arm.assertion_pass_rate, null)],
  ["Unscored", ({ unscored }) => (unscored > 0 ? String(unscored) : null)],
  ["Truncated", ({ truncated }) => (truncated > 0 ? String(truncated) : null)],
  ["Cost", ({ cost_usd }) => (cost_usd === null ? null : `$${cost_usd.toFixed(4)}`)],
];

/** A heading and a row for each arm, without the columns in which no arm has a figure. */
export function resultRows(results: Results): string[][] {
  const columns = COLUMNS.filter(([, cell]) => results.per_model.some((arm) => cell(arm, results) !== null));
  const rows = results.per_model.map((arm) => columns.map(([, cell]) => cell(arm, results) ?? "-"));
  return [columns.map(([title]) => title), ...rows];
}
