import Papa from "papaparse";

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
