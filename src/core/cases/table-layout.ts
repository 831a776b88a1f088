import type { Columns } from "./columns.ts";
import { isBlank, splitRows } from "./table-cells.ts";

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
export function findLayout(head: string, filename: string, columns: Columns): Layout | undefined {
  const [sepLine = "", named] = SEP_LINE.exec(head) ?? [];
  // A header of one column shows no delimiter, and then the first is used.
  const delimiters = named ? [named] : /\.(tsv|tab)$/i.test(filename) ? ["\t", ...DELIMITERS] : DELIMITERS;
  const rows = firstRows(head, sepLine.length, delimiters, columns);
  const [first] = rows;
  if (!first) return undefined;
  const chosen = first.known > 0 ? first : (headerBelowTitle(head, first, rows) ?? first);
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
    isPadded: header.some((name) => !isBlank(name) && name !== name.trim()),
  };
}

/** The first rows that hold anything, each split by the delimiter that makes it most like a header. */
function firstRows(head: string, from: number, delimiters: string[], columns: Columns): Candidate[] {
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
        const known = filled.filter((name) => columns.fieldOf(name)).length;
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
  let [seen, fits] = [0, true];
  splitRows(head.slice(from), delimiter, ({ cells, hasStrayQuote }) => {
    if (cells.every(isBlank)) return true;
    fits = !hasStrayQuote && cells.length === header.length;
    return fits && ++seen < ROWS_EXAMINED;
  });
  return fits && seen > 0;
}
