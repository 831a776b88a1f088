import { createHash } from "node:crypto";
import { canonicalJson } from "../digest.ts";
import { InputError } from "../input.ts";
import { CaseIds } from "./case-ids.ts";
import { CaseField, type ColumnChoices, Columns } from "./columns.ts";
import { Faults, quoted } from "./faults.ts";
import { HEAD_LENGTH, openRows } from "./format.ts";
import { MAX_CASE_BYTES, MAX_CASES } from "./limits.ts";
import { Notes } from "./notes.ts";
import { CASE_TOO_LARGE, type Reading, type Row, type RowReader } from "./rows.ts";
import { decodeText } from "./text.ts";
import { type GivenCase, toCase } from "./to-case.ts";

/** Every case repeats its table's column names, so a little text could otherwise become more than memory holds. */
const MAX_BATCH_LENGTH = 16 * MAX_CASE_BYTES;

/** Reads one file of cases, in any of the accepted formats, in memory that does not grow with its text. */
export class CaseFile {
  readonly #filename: string;
  readonly #reading: Reading;
  readonly #ids = new CaseIds();
  readonly #hash = createHash("sha256");
  #count = 0;
  #batch: string[] = [];
  #canonical = "";
  #wrapperLine: number | undefined;

  constructor(filename: string, columns?: ColumnChoices) {
    this.#filename = filename;
    this.#reading = {
      columns: new Columns(columns),
      faults: new Faults(),
      notes: new Notes(),
      onRow: (row) => this.#add(row),
    };
  }

  /** Yields batches of cases, each case as JSON. Only at its end is the file known to be sound. */
  async *read(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string[]> {
    const { faults } = this.#reading;
    let reader: RowReader | undefined;
    let unread = "";
    const readRows = (isLast: boolean) => {
      if (!reader) ({ reader, rest: unread } = openRows(unread, this.#filename, this.#reading));
      unread = reader.read(unread, isLast);
      if (unread.length > MAX_CASE_BYTES) throw faults.tooLarge(reader.line, CASE_TOO_LARGE);
      this.#hash.update(this.#canonical);
      this.#canonical = "";
      return this.#batch.splice(0);
    };

    let wanted = HEAD_LENGTH;
    for await (const text of decodeText(chunks, faults)) {
      unread += text;
      if (unread.length < wanted) continue;
      yield readRows(false);
      // An unfinished row is read again from its start, so wait until there is twice as much of it.
      wanted = 2 * unread.length;
    }
    if (!unread.endsWith("\n")) unread += "\n";
    const last = readRows(true);
    this.#checkWhole();
    yield last;
  }

  /** Describes the file, once it has been read. */
  summary() {
    const { notes } = this.#reading;
    return {
      case_count: this.#count,
      digest: this.#hash.copy().digest("hex"),
      id_prefix: this.#ids.freePrefix(),
      fields: CaseField.options.filter((field) => notes.fields.has(field)),
      variables: [...notes.variables],
      ignored_fields: [...notes.ignored],
      warnings: notes.warnings(),
    };
  }

  #add(row: Row): void {
    const { faults } = this.#reading;
    if (++this.#count > MAX_CASES)
      throw faults.tooLarge(row.line, `There are over ${MAX_CASES.toLocaleString("en")} cases. Split the file.`);
    const given = toCase(row, this.#reading);
    const json = JSON.stringify(given);
    // A UTF-16 unit takes at most three bytes, which spares measuring most cases.
    if (3 * json.length > MAX_CASE_BYTES && Buffer.byteLength(json) > MAX_CASE_BYTES) {
      throw faults.tooLarge(row.line, CASE_TOO_LARGE);
    }
    if (given.id !== undefined) this.#ids.add(given.id, row.line);
    if (this.#count === 1 && this.#wrapsCases(given)) this.#wrapperLine = row.line;
    this.#batch.push(json);
    this.#canonical += `${canonicalJson(given)}\n`;
    if (this.#canonical.length > MAX_BATCH_LENGTH) {
      throw faults.tooLarge(row.line, "The column names are far longer than the cells. Shorten them.");
    }
  }

  /** Whether a row looks like `{"cases": [{…}]}`, or like the `{"input": {"0": …}}` that pandas writes by default. */
  #wrapsCases({ input }: GivenCase): boolean {
    if (typeof input === "string" || Array.isArray(input)) return false;
    const { columns, notes } = this.#reading;
    const isColumn = (value: unknown) => isRecord(value) && "0" in value;
    if (notes.named.has("input")) return isColumn(input);
    const values = Object.values(input);
    const holdsCases = (value: unknown) => {
      const first: unknown = Array.isArray(value) ? value[0] : undefined;
      return (
        isRecord(first) && (values.length === 1 || Object.keys(first).some((key) => columns.fieldOf(key) === "input"))
      );
    };
    return values.some(holdsCases) || values.every(isColumn);
  }

  #checkWhole(): void {
    const { columns, faults, notes } = this.#reading;
    faults.throwIfAny();
    if (this.#count === 0) throw new InputError("The file has no cases. Give it at least one row.", "file");
    if (this.#count === 1 && this.#wrapperLine) {
      const remedy =
        'Upload only the list of rows (in pandas, orient="records"). If this is one case, put its variables under "input".';
      throw faults.fatal(this.#wrapperLine, `The file is one object that seems to wrap the cases. ${remedy}`);
    }
    for (const field of CaseField.options) {
      const name = columns.chosen[field];
      if (!name || notes.named.has(field)) continue;
      const unused = [...notes.ignored, ...notes.variables].map(quoted).join(", ") || "none";
      throw new InputError(
        `columns takes ${field} from ${quoted(name)}, which the file lacks. Its other names are: ${unused}.`,
        "columns",
      );
    }
  }
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
