import { Columns } from "../../core/cases/columns.ts";
import { Faults } from "../../core/cases/faults.ts";
import { JsonRows } from "../../core/cases/json-rows.ts";
import { Notes } from "../../core/cases/notes.ts";
import type { Row } from "../../core/cases/rows.ts";
import { decodeText } from "../../core/cases/text.ts";
import { MAX_IMPORT_BODY_BYTES, MB } from "../../core/limits.ts";

export interface LogRow {
  line: number;
  row: Record<string, unknown>;
}

const ROW_LIMIT = {
  length: MAX_IMPORT_BODY_BYTES,
  message: `The row is over ${MAX_IMPORT_BODY_BYTES / MB} MB. Shorten it, or look for a bracket that is never closed.`,
};

/** The objects of a file, a few at a time, in memory that does not grow with the file. */
export async function* readLogRows(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<LogRow[]> {
  const faults = new Faults();
  const rows: LogRow[] = [];
  const onRow = ({ line, names, values }: Row) =>
    rows.push({ line, row: Object.fromEntries(names.map((name, at) => [name, values[at]])) });
  const reader = new JsonRows({ columns: new Columns(), faults, notes: new Notes(), onRow }, ROW_LIMIT);

  let [unread, wanted] = ["", 0];
  for await (const text of decodeText(chunks, faults)) {
    unread += text;
    if (unread.length < wanted) continue;
    unread = reader.read(unread, false);
    faults.throwIfAny();
    if (unread.length > ROW_LIMIT.length) throw faults.tooLarge(reader.line, ROW_LIMIT.message);
    wanted = 2 * unread.length;
    yield rows.splice(0);
  }
  reader.read(unread.endsWith("\n") ? unread : `${unread}\n`, true);
  faults.throwIfAny();
  yield rows;
}
