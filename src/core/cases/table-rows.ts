import { InputError, quoted } from "../input.ts";
import { MAX_COLUMNS, MAX_EMPTY_ROWS } from "../limits.ts";
import { fold } from "./columns.ts";
import { CASE_LIMIT, countLines, Faults, feedRows, type Reading, type RowReader } from "./rows.ts";
import { type Cells, findLayout, isBlank, isFigure, type Layout, splitRows } from "./table-layout.ts";

const HOW_TO_QUOTE =
  'Put quotes around a cell that holds a separator, a quote or a line break, and double ("") each quote in it.';

export const HOW_TO_NAME_COLUMNS =
  'Start a table with a line such as input,expected, or name its columns with columns {"header": ["input", "expected"]}.';

/**
 * Reads a whole CSV or TSV file of any kind, as a spreadsheet saves it. Gives each row's cells under the `required`
 * and `optional` names, which are in lower case. Throws an `InputError`, which is a `FileError` if it names lines.
 * The sound rows are then still in `rows`.
 */
export async function readTable<Name extends string>(
  chunks: AsyncIterable<Uint8Array>,
  filename: string,
  { required, optional = [] }: { required: Name[]; optional?: Name[] },
  rows: { line: number; cells: Record<Name, string> }[] = [],
): Promise<{ line: number; cells: Record<Name, string> }[]> {
  const wanted = [...required, ...optional];
  const noHeader = () => new InputError(`The header must name each of ${required.join(", ")} once.`);
  const reading: Reading = {
    faults: new Faults(),
    skipsUnnamed: true,
    fieldOf: (name) => wanted.find((it) => it === fold(name)),
    checkNames(names) {
      if (required.some((it) => names.filter((name) => fold(name) === it).length !== 1)) throw noHeader();
    },
    onRow({ line, names, values }) {
      const cells = wanted.map((it) => [it, values[names.findIndex((name) => fold(name) === it)] ?? ""]);
      rows.push({ line, cells: Object.fromEntries(cells) });
    },
  };
  const open = (head: string) => {
    const layout = findLayout(head, filename, reading);
    if (!layout || layout.seemsCase) throw noHeader();
    return new TableRows(reading, layout, head);
  };
  await Array.fromAsync(feedRows(chunks, reading.faults, open));
  return rows;
}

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
  /** The line of the latest row, if that looks like the sum of those above it. */
  #totalsLine: number | undefined;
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
      if (this.#layout.seemsCase) {
        throw new InputError(
          `The first row, ${quoted(names.join(this.#layout.delimiter))}, looks like a case and not like a header. ${HOW_TO_NAME_COLUMNS} If it is the header, send columns {"header": true}.`,
        );
      }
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
    if (isLast && this.#totalsLine) {
      faults.add(this.#totalsLine, "The last row looks like totals. Remove it or, if it is a case, move it up.");
    }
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
    const isFirst = this.#firstRowWidth === undefined;
    this.#totalsLine = undefined;
    this.#checkShape(cells);
    const values = this.#named.map((position) => cells[position] ?? "");
    onRow({ line, names: this.#names, values: isPadded ? values.map(unpad) : values, isCells: true });
    if (!isFirst && looksLikeTotals(values)) this.#totalsLine = line;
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
    if (this.#reading.skipsUnnamed || this.#names.length === header.length) return;
    for (const [position, name] of header.entries()) {
      const cell = cells[position] ?? "";
      if (name || isBlank(cell)) continue;
      // pandas and R write row numbers in a first column without a name.
      if (position === 0 && /^\d+$/.test(cell)) this.#reading.onNote?.("row_numbers", this.line);
      else throw new InputError(`Column ${position + 1} holds ${quoted(cell)} but has no name. Name it or remove it.`);
    }
  }
}

function looksLikeTotals(cells: string[]): boolean {
  const [title = "", ...figures] = cells.map((cell) => cell.trim()).filter(Boolean);
  return /^((grand )?totals?|sum|average):?$/i.test(title) && figures.length > 0 && figures.every(isFigure);
}

function unpad(cell: string): string {
  if (/^ +"/.test(cell)) throw new InputError(`A space comes before the quote in ${quoted(cell)}. Remove the space.`);
  return cell.trim();
}
