import { createHash } from "node:crypto";
import { isJsonObject } from "../answers/values.ts";
import { canonicalJson, sha256Hex } from "../digest.ts";
import { InputError, quoted } from "../input.ts";
import { MAX_CASE_BYTES, MAX_CASES } from "../limits.ts";
import { Columns, GATHERED_FIELDS, Notes } from "./columns.ts";
import { JsonRows } from "./json-rows.ts";
import { CASE_LIMIT, Faults, feedRows, type Reading, type Row, type RowReader } from "./rows.ts";
import { CaseField, type ColumnChoices, type GivenCase } from "./schema.ts";
import { findLayout } from "./table-layout.ts";
import { HOW_TO_NAME_COLUMNS, TableRows } from "./table-rows.ts";
import { toCase } from "./to-case.ts";

/** Every case repeats its table's column names, so a little text could otherwise become more than memory holds. */
const MAX_BATCH_LENGTH = 16 * MAX_CASE_BYTES;

/** Reads one file of cases, in any of the accepted formats, in memory that does not grow with its text. */
export class CaseFile {
  readonly #filename: string;
  readonly #columns: Columns;
  readonly #faults = new Faults();
  readonly #notes = new Notes();
  readonly #ids = new CaseIds();
  readonly #hash = createHash("sha256");
  #count = 0;
  #batch: string[] = [];
  #canonical = "";
  #wrapperLine: number | undefined;

  constructor(filename: string, columns?: ColumnChoices) {
    this.#filename = filename;
    this.#columns = new Columns(columns);
  }

  /** Yields batches of cases, each case as JSON. Only at its end is the file known to be sound. */
  async *read(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string[]> {
    const reading: Reading = {
      faults: this.#faults,
      header: this.#columns.chosen.header,
      fieldOf: (name) => this.#columns.fieldOf(name) ?? this.#columns.gathererOf(name),
      checkNames: (names) => this.#columns.checkNames(names),
      onRow: (row) => this.#add(row),
      onNote: (code, line) =>
        code === "row_numbers" ? this.#notes.addName("ignored", "(row numbers)") : this.#notes.warn(code, line),
    };
    for await (const _ of feedRows(chunks, this.#faults, (head) => openRows(head, this.#filename, reading))) {
      this.#hash.update(this.#canonical);
      this.#canonical = "";
      yield this.#batch.splice(0);
    }
    this.#checkWhole();
  }

  /** Describes the file, once it has been read. */
  summary() {
    const notes = this.#notes;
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
    const faults = this.#faults;
    if (++this.#count > MAX_CASES)
      throw faults.tooLarge(row.line, `There are over ${MAX_CASES.toLocaleString("en")} cases. Split the file.`);
    const given = toCase(row, this.#columns, this.#notes);
    const json = JSON.stringify(given);
    // A UTF-16 unit takes at most three bytes, which spares measuring most cases.
    if (3 * json.length > MAX_CASE_BYTES && Buffer.byteLength(json) > MAX_CASE_BYTES) {
      throw faults.tooLarge(row.line, CASE_LIMIT.message);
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
    const [columns, notes] = [this.#columns, this.#notes];
    const isColumn = (value: unknown) => isJsonObject(value) && "0" in value;
    if (notes.named.has("input")) return isColumn(input);
    const values = Object.values(input);
    const holdsCases = (value: unknown) => {
      const first: unknown = Array.isArray(value) ? value[0] : undefined;
      return (
        isJsonObject(first) &&
        (values.length === 1 || Object.keys(first).some((key) => columns.fieldOf(key) === "input"))
      );
    };
    return values.some(holdsCases) || values.every(isColumn);
  }

  #checkWhole(): void {
    const [columns, faults, notes] = [this.#columns, this.#faults, this.#notes];
    if (this.#count === 0) throw new InputError("The file has no cases. Give it at least one row.", "file");
    if (this.#count === 1 && this.#wrapperLine) {
      const remedy =
        'Upload only the list of rows (in pandas, orient="records"). If this is one case, put its variables under "input".';
      throw faults.fatal(this.#wrapperLine, `The file is one object that seems to wrap the cases. ${remedy}`);
    }
    const lacking = (field: CaseField, name: string) => {
      const unused = [...notes.ignored, ...notes.variables].map(quoted).join(", ") || "none";
      const message = `columns takes ${field} from ${quoted(name)}, which the file lacks. Its other names are: ${unused}.`;
      return new InputError(message, "columns");
    };
    for (const field of CaseField.options) {
      const name = columns.chosen[field];
      if (typeof name === "string" && !notes.named.has(field)) throw lacking(field, name);
    }
    for (const field of GATHERED_FIELDS) {
      for (const name of columns.gathered(field)) if (!notes.gathered[field].has(name)) throw lacking(field, name);
    }
  }
}

const STARTS_AS_JSON = /^\s*(\{\s*["'}]|\[\s*[{["\]])/;

/** Chooses the reader for a file from its start, and from its name where the start could be anything. */
export function openRows(head: string, filename: string, reading: Reading): RowReader {
  if (head.startsWith("```"))
    throw reading.faults.fatal(1, "The file is inside a Markdown fence. Remove the lines of ```.");
  const isBlank = head.trim() === "";
  const hasJsonName = /\.(jsonl?|ndjson)$/i.test(filename);
  if (reading.header && hasJsonName)
    throw new InputError("columns.header is for tables, and this is JSON. Remove it.", "columns");
  const isJson = isBlank || (!reading.header && STARTS_AS_JSON.test(head));
  const layout = isJson ? undefined : findLayout(head, filename, reading);
  const isNamedTable = reading.header !== undefined || /\.(csv|tsv|tab)$/i.test(filename);
  const seemsJson = hasJsonName || /^\s*[{[]/.test(head);
  const names = layout?.header.filter(Boolean) ?? [];
  const namesField = names.some((name) => reading.fieldOf(name));
  if (layout && (namesField || isNamedTable || (names.length > 1 && !seemsJson))) {
    return new TableRows(reading, layout, head);
  }
  if (isBlank || seemsJson) return new JsonRows(reading);
  throw reading.faults.fatal(1, `This is neither JSON nor a table with a header. ${HOW_TO_NAME_COLUMNS}`);
}

/** The ids that a file gives. */
class CaseIds {
  readonly #lineByKey = new Map<string, number>();
  readonly #takenPrefixes = new Set<string>();

  add(id: string, line: number): void {
    // Either key is short and a new string. The id itself may be a slice that keeps a whole chunk of the file alive.
    const key = id.length > 60 ? sha256Hex(id) : JSON.stringify(id);
    const earlier = this.#lineByKey.get(key);
    if (earlier) throw new InputError(`The id ${quoted(id)} is also on line ${earlier}. Ids must be unique.`);
    this.#lineByKey.set(key, line);
    const prefix = /^(case_+)[1-9]\d*$/.exec(id)?.[1];
    if (prefix) this.#takenPrefixes.add(prefix);
  }

  /** Followed by its position from 1, this names a case that has no id, and no other case. */
  freePrefix(): string {
    let prefix = "case_";
    while (this.#takenPrefixes.has(prefix)) prefix += "_";
    return prefix;
  }
}
