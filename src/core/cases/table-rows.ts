import { InputError } from "../input.ts";
import { quoted } from "./faults.ts";
import { MAX_CASE_BYTES, MAX_COLUMNS, MAX_EMPTY_ROWS } from "./limits.ts";
import { CASE_TOO_LARGE, countLines, type Reading, type RowReader } from "./rows.ts";
import { type Cells, isBlank, splitRows } from "./table-cells.ts";
import type { Layout } from "./table-layout.ts";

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

  constructor(reading: Reading, layout: Layout, head: string) {
    const { header, start, end, titleStart } = layout;
    this.#reading = reading;
    this.#layout = layout;
    this.#names = header.filter(Boolean);
    this.#named = header.flatMap((name, position) => (name ? position : []));
    this.line = 1 + countLines(head, 0, end);
    if (titleStart !== null) reading.notes.warn("lines_skipped", 1 + countLines(head, 0, titleStart));
    this.#checkHeader(1 + countLines(head, 0, start));
  }

  #checkHeader(line: number): void {
    const { columns, faults } = this.#reading;
    const names = this.#names;
    faults.check(line, () => {
      const seen = new Set<string>();
      const repeated = names.find((name) => seen.size === seen.add(name).size);
      if (repeated) throw new InputError(`Two columns are named ${quoted(repeated)}. Rename or remove one.`);
      columns.checkNames(names);
    });
    faults.throwIfAny();
  }

  read(text: string, isLast: boolean): string {
    const { faults } = this.#reading;
    let start = 0;
    splitRows(text, this.#layout.delimiter, (row) => {
      if (row.end - start > MAX_CASE_BYTES) throw faults.tooLarge(this.line, CASE_TOO_LARGE);
      faults.check(this.line, () => this.#readRow(row));
      this.line += countLines(text, start, row.end);
      start = row.end;
    });
    if (isLast && start < text.length) throw faults.fatal(this.line, `A quote is never closed. ${HOW_TO_QUOTE}`);
    return text.slice(start);
  }

  #readRow({ cells, hasStrayQuote }: Cells): void {
    const { faults, notes, onRow } = this.#reading;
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
      notes.warn("lines_skipped", line);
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
      if (position === 0 && /^\d+$/.test(cell)) this.#reading.notes.addName("ignored", "(row numbers)");
      else throw new InputError(`Column ${position + 1} holds ${quoted(cell)} but has no name. Name it or remove it.`);
    }
  }
}

function unpad(cell: string): string {
  if (/^ +"/.test(cell)) throw new InputError(`A space comes before the quote in ${quoted(cell)}. Remove the space.`);
  return cell.trim();
}
