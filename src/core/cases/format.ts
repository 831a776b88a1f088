import { JsonRows } from "./json-rows.ts";
import type { Reading, RowReader } from "./rows.ts";
import { findLayout } from "./table-layout.ts";
import { TableRows } from "./table-rows.ts";

/** How much of a file decides its format. */
export const HEAD_LENGTH = 64 * 1024;

const STARTS_AS_JSON = /^\s*(\{\s*["'}]|\[\s*[{["\]])/;

/** Chooses the reader for a file from its start, and from its name where the start could be anything. */
export function openRows(text: string, filename: string, reading: Reading): { reader: RowReader; rest: string } {
  const head = text.slice(0, HEAD_LENGTH);
  if (head.startsWith("```"))
    throw reading.faults.fatal(1, "The file is inside a Markdown fence. Remove the lines of ```.");
  const isBlank = head.trim() === "";
  const layout = isBlank || STARTS_AS_JSON.test(head) ? undefined : findLayout(head, filename, reading.columns);
  const isNamedTable = /\.(csv|tsv|tab)$/i.test(filename);
  const isNamedJson = /\.(jsonl?|ndjson)$/i.test(filename) || /^\s*[{[]/.test(head);
  const names = layout?.header.filter(Boolean) ?? [];
  const namesField = names.some((name) => reading.columns.fieldOf(name));
  if (layout && (namesField || isNamedTable || (names.length > 1 && !isNamedJson))) {
    return { reader: new TableRows(reading, layout, head), rest: text.slice(layout.end) };
  }
  if (isBlank || isNamedJson) return { reader: new JsonRows(reading), rest: text };
  throw reading.faults.fatal(
    1,
    "This is neither JSON nor a table with a header. Start a table with a line such as input,expected.",
  );
}
