import type { Columns } from "./columns.ts";
import type { Faults } from "./faults.ts";
import type { Notes } from "./notes.ts";

/** A record of a file, before it is understood as a case. */
export interface Row {
  line: number;
  names: string[];
  values: unknown[];
  /** Whether the values are a table's cells: all text, with an empty one for a missing value. */
  isCells: boolean;
}

/** What the stages that read one file share. */
export interface Reading {
  columns: Columns;
  faults: Faults;
  notes: Notes;
  /** May throw an `InputError` about the row. */
  onRow(row: Row): void;
}

export interface RowReader {
  /** The line on which the unread text starts. */
  readonly line: number;
  /** Reads the whole rows at the start of `text`, and gives back the rest. The last text ends with a line feed. */
  read(text: string, isLast: boolean): string;
}

export const CASE_TOO_LARGE = "The case is over 1 MB. Shorten it, or look for a quote or bracket that is never closed.";

export function countLines(text: string, start = 0, end = text.length): number {
  // Searching a slice keeps a file without line feeds from being searched to its end for every row.
  const span = text.slice(start, end);
  let count = 0;
  for (let at = span.indexOf("\n"); at >= 0; at = span.indexOf("\n", at + 1)) count += 1;
  return count;
}
