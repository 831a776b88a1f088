import Papa from "papaparse";

/** A spreadsheet runs a cell that starts so as a formula, unless an apostrophe goes first. */
const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r])/;

/** Rows as CSV that is safe to open in a spreadsheet. */
export function csvLines(rows: unknown[][]): string {
  return rows.length === 0 ? "" : `${Papa.unparse(rows, { escapeFormulae: FORMULA })}\r\n`;
}
