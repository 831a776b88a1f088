// Turns an Excel workbook into the CSV that Excel would save. The CLI and the dashboard do this before an upload,
// because a workbook is read whole, in more memory than a Worker has.
import type { Workbook } from "@borgar/xlsx-convert";
import { InputError, quoted } from "../input.ts";
import { MAX_DATASET_BYTES, MAX_WORKBOOK_BYTES, MB } from "../limits.ts";

type Sheet = Workbook["sheets"][number];
type Cell = Sheet["cells"][string];

/** Gives a file as the API takes it: a workbook's sheet as CSV, and any other file as it is. */
export async function asTextFile(file: Blob, filename: string, sheetName?: string) {
  if (!/\.xls[xm]$/i.test(filename)) {
    if (sheetName === undefined) return { file, filename };
    throw new InputError("Only an .xlsx workbook has sheets. Leave out the sheet.", "sheet");
  }
  if (file.size > MAX_WORKBOOK_BYTES) {
    throw new InputError(`The workbook is over ${MAX_WORKBOOK_BYTES / MB} MB. Save its sheet as "CSV UTF-8".`, "file");
  }
  const [{ convertBinary }, { format }] = await Promise.all([import("@borgar/xlsx-convert"), import("numfmt")]);
  const workbook = await convertBinary(await file.arrayBuffer(), filename, { reportUnsupported: false }).catch(() => {
    throw new InputError("The file cannot be read as a workbook. Save it again as .xlsx, without a password.", "file");
  });
  const { cells } = chooseSheet(workbook, sheetName);
  const texts = Object.entries(cells).map(
    ([address, cell]) => [address, textOf(address, cell, workbook, format)] as const,
  );
  return { file: new Blob([toCsv(texts)]), filename: `${filename}.csv` };
}

function chooseSheet({ sheets }: Workbook, name: string | undefined): Sheet {
  const filled = sheets.filter(({ cells }) => Object.values(cells).some(({ v, f }) => (v ?? f ?? "") !== ""));
  const matches = filled.filter((sheet) => (name === undefined ? !sheet.hidden : sheet.name === name));
  if (matches[0] && matches.length === 1) return matches[0];
  if (filled.length === 0) throw new InputError("The workbook is empty. Give it a header and a row.", "file");
  throw new SheetUnclear(filled.map((sheet) => sheet.name));
}

export class SheetUnclear extends InputError {
  readonly sheets: string[];

  constructor(sheets: string[]) {
    const names = sheets.map(quoted).join(", ");
    super(`The workbook's sheets with data are ${names}. Name one as the sheet to read.`, "sheet");
    this.sheets = sheets;
  }
}

/** Excel shows its default date formats in the reader's own order of day and month, which the file does not hold. */
const DEFAULT_DATE = /^(m\/d\/yy(yy)?|mm-dd-yy)(?= h:mm$|$)/;
const DAYS_FROM_1900_TO_1904 = 1462;

function textOf(address: string, cell: Cell, workbook: Workbook, format: typeof import("numfmt").format): string {
  const { v: value } = cell;
  const refuse = (fault: string) => new InputError(`Cell ${address} ${fault}`, "file");
  if (cell.t === "e") throw refuse(`holds the error ${value}. Mend its formula, or clear it.`);
  if (value == null && cell.f != null) {
    throw refuse("holds a formula that was never calculated. Open the workbook in a spreadsheet, and save it.");
  }
  if (typeof value === "boolean") return value ? "TRUE" : "FALSE";
  if (typeof value !== "number") return value ?? "";

  const pattern = workbook.styles?.[cell.s ?? 0]?.numberFormat ?? "General";
  // Excel keeps 15 digits. More would show the rounding in 0.1 + 0.2.
  if (/^(general|@)$/i.test(pattern)) return String(Number(value.toPrecision(15)));
  const isDay = /[yd]|mmm/i.test(pattern.replace(/"[^"]*"|\[[^\]]*\]|\\./g, ""));
  const shift = isDay && workbook.calculationProperties?.epoch === 1904 ? DAYS_FROM_1900_TO_1904 : 0;
  return format(pattern.replace(DEFAULT_DATE, "yyyy-mm-dd"), value + shift, { throws: false, nbsp: false }).trim();
}

/** An empty row becomes an empty line, so that a fault's line is its row unless a cell above holds a line break. */
function toCsv(texts: (readonly [address: string, text: string])[]): string {
  const rows: string[][] = [];
  let [width, filledRows] = [0, 0];
  for (const [address, text] of texts) {
    if (text === "") continue;
    const [, letters = "", number] = /^([A-Z]+)(\d+)$/.exec(address) ?? [];
    const column = [...letters].reduce((sum, letter) => 26 * sum + letter.charCodeAt(0) - 64, 0);
    const row = rows[Number(number) - 1] ?? [];
    if (row.length === 0) filledRows += 1;
    row[column - 1] = `"${text.replaceAll('"', '""')}"`;
    rows[Number(number) - 1] = row;
    width = Math.max(width, column);
  }
  if (width * filledRows > MAX_DATASET_BYTES) {
    throw new InputError(`The sheet reaches to column ${width}. Clear the cells beside the table.`, "file");
  }
  return rows.map((row) => Object.assign(row, { length: width }).join(",")).join("\n");
}
