// Splits a table's text into cells, and works out its delimiter and which row is its header.
import Papa from "papaparse";

/** How much of a file's start decides its format and its header. */
export const HEAD_LENGTH = 64 * 1024;

/** What is known of a table before it is read. */
export interface HeaderHints {
  /** The names of a table that has no header, or true if its first row is the header whatever it looks like. */
  header?: string[] | true;
  /** The field that a column or key stands for, if any. A table's header is found by these. */
  fieldOf(name: string): string | undefined;
}

export interface Cells {
  cells: string[];
  /** The index after the row's line feed. */
  end: number;
  hasStrayQuote: boolean;
}

/** Visits each row of `text` that ends with a line feed, until `visit` gives false. */
export function splitRows(text: string, delimiter: string, visit: (row: Cells) => unknown): void {
  const parser: Papa.Parser = new Papa.Parser({
    delimiter,
    newline: "\n",
    fastMode: false,
    step({ data, errors, meta }: Papa.ParseStepResult<string[][]>) {
      if (visit({ cells: data[0] ?? [], end: meta.cursor, hasStrayQuote: errors.length > 0 }) === false) parser.abort();
    },
  });
  parser.parse(text, 0, true);
}

export const isBlank = (cell: string) => cell.trim() === "";

export interface Layout {
  delimiter: string;
  /** Where the header starts and ends in the text. */
  start: number;
  end: number;
  header: string[];
  /** Where a title above the header starts. */
  titleStart: number | null;
  /** Whether spaces around the cells only lay the table out. */
  isPadded: boolean;
  /** Whether the row in the header's place looks like one of the cases. */
  seemsCase: boolean;
}

interface Candidate extends Pick<Layout, "delimiter" | "start" | "end" | "header"> {
  filled: string[];
  /** How many of its cells name a field. */
  known: number;
}

const DELIMITERS = [",", "\t", ";", "|"];
const ROWS_EXAMINED = 20;
/** Excel's way of naming the delimiter. */
const SEP_LINE = /^\s*"?sep=([^"\n])[^\n]*\n/i;
const NAME = /^[\p{L}_][\p{L}\p{N}_ .-]{0,59}$/u;
const IDENTIFIER = /^[\p{L}\p{N}_]+$/u;

/** Finds the header and the delimiter in the start of a file. */
export function findLayout(
  head: string,
  filename: string,
  { fieldOf, header: given }: HeaderHints,
): Layout | undefined {
  const [sepLine = "", named] = SEP_LINE.exec(head) ?? [];
  // A header of one column shows no delimiter, and then the first is used.
  const delimiters = named ? [named] : /\.(tsv|tab)$/i.test(filename) ? ["\t", ...DELIMITERS] : DELIMITERS;
  if (Array.isArray(given)) return layoutWithNames(head, sepLine.length, delimiters, given);
  const rows = firstRows(head, sepLine.length, delimiters, fieldOf);
  const [first] = rows;
  if (!first) return undefined;
  const isSure = first.known > 0 || given === true;
  const below = isSure ? undefined : headerBelowTitle(head, first, rows);
  const seemsCase = !isSure && !below && looksLikeCase(head, first);
  const chosen = below ?? first;
  const { delimiter, start, end, header } = chosen;

  const spaced = `${delimiter} `;
  const isSpaced = header.length > 1 && fitsRowsBelow(head, { ...chosen, delimiter: spaced }, start);
  return {
    // `a, "b, c"` is two cells only if the space is part of the delimiter.
    delimiter: isSpaced && head.includes(`${spaced}"`) ? spaced : delimiter,
    start,
    end,
    header: header.map((name) => name.trim().replace(/^"(.*)"$/, "$1")),
    titleStart: chosen === first ? null : first.start,
    seemsCase,
    isPadded: header.some((name) => !isBlank(name) && name !== name.trim()),
  };
}

/** Takes the delimiter that gives the most rows a cell for each name. A tab wins a tie, as prose seldom has one. */
function layoutWithNames(head: string, start: number, delimiters: string[], header: string[]): Layout {
  const fitting = (delimiter: string) =>
    rowsFrom(head, start, delimiter).filter(({ cells }) => cells.length === header.length).length;
  const ranked = delimiters.toSorted((a, b) => fitting(b) - fitting(a) || Number(b === "\t") - Number(a === "\t"));
  const [delimiter = ","] = header.length > 1 ? ranked : delimiters;
  return { delimiter, start, end: start, header, titleStart: null, isPadded: false, seemsCase: false };
}

/** The first rows that hold anything, each split by the delimiter that makes it most like a header. */
function firstRows(head: string, from: number, delimiters: string[], fieldOf: HeaderHints["fieldOf"]): Candidate[] {
  const rows: Candidate[] = [];
  const emptyRows = /(?:(?:[ \t,;|]|"")*\n)*/y;
  for (let start = from; rows.length < ROWS_EXAMINED; ) {
    emptyRows.lastIndex = start;
    emptyRows.test(head);
    start = emptyRows.lastIndex;
    const readings: Candidate[] = [];
    for (const delimiter of delimiters) {
      splitRows(head.slice(start), delimiter, ({ cells, end, hasStrayQuote }) => {
        const filled = cells.map((cell) => cell.trim()).filter(Boolean);
        const known = filled.filter((name) => fieldOf(name)).length;
        if (!hasStrayQuote) readings.push({ delimiter, start, end: start + end, header: cells, filled, known });
        return false;
      });
    }
    const [best] = readings.sort((a, b) => b.known - a.known || b.filled.length - a.filled.length);
    if (!best) break;
    rows.push(best);
    start = best.end;
  }
  return rows;
}

/** A later row that is the header beyond reasonable doubt, when the first row names no field. */
function headerBelowTitle(head: string, first: Candidate, rows: Candidate[]): Candidate | undefined {
  const isAllNames = ({ filled }: Candidate) => filled.every((name) => NAME.test(name));
  const isHeaderItself = first.filled.length > 1 && isAllNames(first) && fitsRowsBelow(head, first);
  if (isHeaderItself) return undefined;
  const withFields = rows.find(({ known }) => known > 1);
  if (withFields) return withFields;

  const next = rows.find(({ filled, known }) => filled.length > 1 || known > 0);
  if (!next || !isAllNames(next) || !fitsRowsBelow(head, next)) return undefined;
  const couldNameOnlyColumn = IDENTIFIER.test(first.filled[0] ?? "") && (next.known === 0 || next.filled.length === 1);
  return couldNameOnlyColumn ? undefined : next;
}

/** Whether the next rows are as wide as this one. */
function fitsRowsBelow(head: string, { delimiter, header, end }: Candidate, from = end): boolean {
  const rows = rowsFrom(head, from, delimiter);
  return rows.length > 0 && rows.every(({ cells, hasStrayQuote }) => !hasStrayQuote && cells.length === header.length);
}

export function rowsFrom(head: string, from: number, delimiter: string): Cells[] {
  const rows: Cells[] = [];
  splitRows(head.slice(from), delimiter, (row) => row.cells.every(isBlank) || rows.push(row) < ROWS_EXAMINED);
  return rows;
}

const wordsIn = (cell: string) => cell.split(/\s+/).length;
const isName = (cell: string) => NAME.test(cell) && wordsIn(cell) < 5 && !cell.endsWith(".");
const isSentence = (cell: string) => cell.length > 60 || wordsIn(cell) >= 5 || /\s.*[?.!]$|[？。！]$/.test(cell);
export const isFigure = (cell: string) => /^[-+$€£]?\d[\d.,:/ -]*%?$/.test(cell);
const isYear = (cell: string) => /^(19|20)\d\d$/.test(cell);

/** Whether a row that names no field holds the same kinds of value as the rows below it, and so is no header. */
function looksLikeCase(head: string, { header, filled, delimiter, end }: Candidate): boolean {
  // pandas numbers the columns of a frame that has no names.
  if (filled.every(isName) || filled.every((cell, position) => cell === String(position))) return false;
  const rows = rowsFrom(head, end, delimiter).filter(({ cells }) => cells.join() !== header.join());
  const columns = header.map((cell, position) => ({
    top: cell.trim(),
    rest: rows.map(({ cells }) => cells[position]?.trim() ?? "").filter(Boolean),
  }));
  if (columns.some(({ top, rest }) => isName(top) && rest.length >= 3 && rest.every(isFigure))) return false;
  if (filled.some(isSentence) && (rows.length === 0 || filled.some(isFigure))) return true;
  return columns.some(({ top, rest }) => {
    if (isSentence(top))
      return (
        2 * rest.filter((cell) => wordsIn(cell) >= 3 || isSentence(cell) || cell.endsWith("?")).length >=
        Math.max(rest.length, 1)
      );
    if (isFigure(top)) return rest.some((cell) => isFigure(cell) && isYear(cell) === isYear(top));
    return rest.includes(top);
  });
}
