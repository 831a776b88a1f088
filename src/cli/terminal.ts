// The CLI prints through this file, because names, answers and messages come from users, models and servers.
import type { Criterion, Interval } from "../client/index.ts";

/** Controls start escape sequences, and the rest reorder or break a line. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Text as one line that a terminal shows and does not act on. */
export function printable(text: string): string {
  return text.replace(/[\t\n\r]/g, " ").replace(UNPRINTABLE, "\uFFFD");
}

/** A command's result, on stdout. */
export function print(...lines: string[]): void {
  console.log(lines.map(printable).join("\n"));
}

/** Progress and warnings, on stderr. */
export function note(line: string): void {
  console.error(printable(line));
}

export function printJson(value: unknown): void {
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const lines = JSON.stringify(value, null, 2).split("\n");
  console.log(lines.map((line) => line.replace(UNPRINTABLE, escaped)).join("\n"));
}

/** Lines with the cells in columns. */
export function table(rows: string[][]): string[] {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  const aligned = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0));
  return rows.map((row) => aligned(row).join("   ").trimEnd());
}

export const percent = (rate: number) => `${(100 * rate).toFixed(1)}%`;

export function withInterval(rate: number | null, ci: Interval | null): string | null {
  if (rate === null) return null;
  return ci ? `${percent(rate)} (${ci.map((end) => (100 * end).toFixed(1)).join(" to ")})` : percent(rate);
}

const TRUST: Record<Criterion["trust"], string> = {
  trusted: "is trusted",
  stale: "is NOT trusted, because its calibration is stale",
  unmeasured: "is NOT trusted, because it has not been measured",
  under_measured: "is NOT trusted, because it has too few labels",
  no_signal: "is NOT trusted, because it does not tell good answers from bad ones",
};

export function judgeRecord(
  { trust, calibration }: Pick<Criterion, "trust" | "calibration">,
  who = "The judge",
): string {
  if (calibration?.tpr == null || calibration.tnr === null) return `${who} ${TRUST[trust]}.`;
  const { tp, fn, tn, fp, tpr, tnr } = calibration;
  return `${who} ${TRUST[trust]}: it passes ${percent(tpr)} of ${tp + fn} good answers, and ${percent(1 - tnr)} of ${tn + fp} bad ones.`;
}
