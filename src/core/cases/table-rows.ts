// Reads CSV and TSV: first the delimiter and which row is the header, then the rows below it.
import Papa from "papaparse";
import { InputError, quoted } from "../input.ts";
import { MAX_COLUMNS, MAX_EMPTY_ROWS } from "../limits.ts";
import { CASE_LIMIT, countLines, type Reading, type RowReader } from "./rows.ts";

const HOW_TO_QUOTE =
  'Put quotes around a cell that holds a separator, a quote or a line break, and double ("") each quote in it.';

/** Reads the rows below the header of a CSV or TSV file. */
export class TableRows implements RowReader {
  line: number;
  readonly #reading: Reading;
  readonly #layout: Layout;
  readonly #names: string[];
  /** The positions of the columns that have names. */
  readonly #named: number[];
  #firstRowWidth: number | undefined;
  #emptyRows = 0;
  #isPastHeader = false;

  constructor(reading: Reading, layout: Layout, head: string) {
    const { header, start, end, titleStart } = layout;
    this.#reading = reading;
    this.#layout = layout;
    this.#names = header.filter(Boolean);
    this.#named = header.flatMap((name, position) => (name ? position : []));
    this.line = 1 + countLines(head, 0, end);
    if (titleStart !== null) reading.onNote?.("lines_skipped", 1 + countLines(head, 0, titleStart));
    this.#checkHeader(1 + countLines(head, 0, start));
  }

  #checkHeader(line: number): void {
    const { checkNames, faults } = this.#reading;
    const names = this.#names;
    faults.check(line, () => {
      const seen = new Set<string>();
      const repeated = names.find((name) => seen.size === seen.add(name).size);
      if (repeated) throw new InputError(`Two columns are named ${quoted(repeated)}. Rename or remove one.`);
      checkNames?.(names);
    });
    faults.throwIfAny();
  }

  read(unread: string, isLast: boolean): string {
    const { faults } = this.#reading;
    const text = this.#isPastHeader ? unread : unread.slice(this.#layout.end);
    this.#isPastHeader = true;
    let start = 0;
    splitRows(text, this.#layout.delimiter, (row) => {
      if (row.end - start > CASE_LIMIT.length) throw faults.tooLarge(this.line, CASE_LIMIT.message);
      faults.check(this.line, () => this.#readRow(row));
      this.line += countLines(text, start, row.end);
      start = row.end;
    });
    if (isLast && start < text.length) throw faults.fatal(this.line, `A quote is never closed. ${HOW_TO_QUOTE}`);
    return text.slice(start);
  }

  #readRow({ cells, hasStrayQuote }: Cells): void {
    const { faults, onRow, onNote } = this.#reading;
    const { header, isPadded } = this.#layout;
    const { line } = this;
    if (hasStrayQuote) throw new InputError(`Text follows a cell's closing quote. ${HOW_TO_QUOTE}`);
    if (cells.length > MAX_COLUMNS)
      throw faults.tooLarge(line, `The row has over ${MAX_COLUMNS} cells. ${HOW_TO_QUOTE}`);
    if (cells.every(isBlank)) {
      if (++this.#emptyRows <= MAX_EMPTY_ROWS) return;
      throw faults.tooLarge(line, `There are over ${MAX_EMPTY_ROWS} empty rows. Remove them.`);
    }
    // Joining exports repeats the header. Under a header of one word, the same word may be a case.
    if (this.#names.length > 1 && header.every((name, position) => name === cells[position]?.trim())) {
      onNote?.("lines_skipped", line);
      return;
    }
    this.#checkShape(cells);
    const values = this.#named.map((position) => cells[position] ?? "");
    onRow({ line, names: this.#names, values: isPadded ? values.map(unpad) : values, isCells: true });
  }

  /** A row of another width has lost or gained a separator, and its cells may lie under the wrong names. */
  #checkShape(cells: string[]): void {
    const { header } = this.#layout;
    const isShort = cells.length <= (this.#named.at(-1) ?? 0);
    const hasSurplus = cells.length > header.length && !cells.slice(header.length).every(isBlank);
    if (isShort || hasSurplus) {
      const count = cells.length === 1 ? "1 cell" : `${cells.length} cells`;
      const surplusFix =
        header.length === 1 ? "If every line is one cell, name the file .tsv." : "The header must come first.";
      const otherFix = isShort ? "Remove notes and totals, and write out empty cells." : surplusFix;
      throw new InputError(`The row has ${count} but the header has ${header.length}. ${HOW_TO_QUOTE} ${otherFix}`);
    }
    // Empty cells past the header are a habit of the whole file, or else the trace of a separator inside a cell.
    this.#firstRowWidth ??= cells.length;
    if (cells.length !== this.#firstRowWidth && Math.max(cells.length, this.#firstRowWidth) > header.length) {
      throw new InputError(
        `The row has ${cells.length} cells but the first has ${this.#firstRowWidth}. ${HOW_TO_QUOTE}`,
      );
    }
    if (this.#names.length === header.length) return;
    for (const [position, name] of header.entries()) {
      const cell = cells[position] ?? "";
      if (name || isBlank(cell)) continue;
      // pandas and R write row numbers in a first column without a name.
      if (position === 0 && /^\d+$/.test(cell)) this.#reading.onNote?.("row_numbers", this.line);
      else throw new InputError(`Column ${position + 1} holds ${quoted(cell)} but has no name. Name it or remove it.`);
    }
  }
}

function unpad(cell: string): string {
  if (/^ +"/.test(cell)) throw new InputError(`A space comes before the quote in ${quoted(cell)}. Remove the space.`);
  return cell.trim();
}

interface Cells {
  cells: string[];
  /** The index after the row's line feed. */
  end: number;
  hasStrayQuote: boolean;
}

/** Visits each row of `text` that ends with a line feed, until `visit` gives false. */
function splitRows(text: string, delimiter: string, visit: (row: Cells) => unknown): void {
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

const isBlank = (cell: string) => cell.trim() === "";

interface Layout {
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
export function findLayout(head: string, filename: string, fieldOf: Reading["fieldOf"]): Layout | undefined {
  const [sepLine = "", named] = SEP_LINE.exec(head) ?? [];
  // A header of one column shows no delimiter, and then the first is used.
  const delimiters = named ? [named] : /\.(tsv|tab)$/i.test(filename) ? ["\t", ...DELIMITERS] : DELIMITERS;
  const rows = firstRows(head, sepLine.length, delimiters, fieldOf);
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
function firstRows(head: string, from: number, delimiters: string[], fieldOf: Reading["fieldOf"]): Candidate[] {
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
  let [seen, fits] = [0, true];
  splitRows(head.slice(from), delimiter, ({ cells, hasStrayQuote }) => {
    if (cells.every(isBlank)) return true;
    fits = !hasStrayQuote && cells.length === header.length;
    return fits && ++seen < ROWS_EXAMINED;
  });
  return fits && seen > 0;
}
