import { quoted, tooDeep } from "../input.ts";
import { type Extent, measureJson, parseLongIntegers, parseStrictly } from "../json-text.ts";
import { MAX_JSON_DEPTH } from "../limits.ts";
import { CASE_LIMIT, countLines, type Reading, type RowReader } from "./rows.ts";

/** Spaces and commas may lie between rows. `\s` includes the byte-order mark, which joining files leaves there. */
const NOT_GAP = /[^\s,]/g;

const NEVER_CLOSED = "Not valid JSON: a quote or bracket is never closed. Inside a string, write a line break as \\n.";

/** Reads JSONL, objects printed one after another, and a JSON array of objects. */
export class JsonRows implements RowReader {
  line = 1;
  readonly #reading: Reading;
  readonly #limit: typeof CASE_LIMIT;
  #place: "start" | "rows" | "list" | "after_list" = "start";
  /** After a broken row, until a line starts with a brace. */
  #isSkipping = false;

  constructor(reading: Reading, limit = CASE_LIMIT) {
    this.#reading = reading;
    this.#limit = limit;
  }

  read(text: string, isLast: boolean): string {
    let at = 0;
    for (let next = this.#step(text, at, isLast); next > at; next = this.#step(text, at, isLast)) {
      this.line += countLines(text, at, next);
      at = next;
    }
    if (isLast && this.#place === "list") {
      throw this.#reading.faults.fatal(this.line - 1, "The list is never closed. The file may have been cut short.");
    }
    return text.slice(at);
  }

  /** Takes one row or one piece of what lies between rows. Gives the index after it, or `at` if more text is needed. */
  #step(text: string, at: number, isLast: boolean): number {
    if (this.#isSkipping) {
      const nextRow = text.indexOf("\n{", at);
      this.#isSkipping = nextRow < 0;
      return nextRow < 0 ? text.length - 1 : nextRow + 1;
    }
    NOT_GAP.lastIndex = at;
    const start = NOT_GAP.test(text) ? NOT_GAP.lastIndex - 1 : text.length;
    if (start > at || start === text.length) return start;

    const char = text[at];
    if (this.#place === "after_list") {
      throw this.#reading.faults.fatal(this.line, "Text follows the list. A file is one list, or one object a line.");
    }
    if (this.#place === "start" && (char === "[" || char === "{")) {
      this.#place = char === "[" ? "list" : "rows";
      if (char === "[") return at + 1;
    }
    if (char === "]" && this.#place === "list") {
      this.#place = "after_list";
      return at + 1;
    }
    if (char !== "{") return this.#skipStrayLine(text, at);

    const extent = measureJson(text, at);
    if (typeof extent === "object") {
      this.#readRow(text.slice(at, extent.end), extent);
      return extent.end;
    }
    if (extent === "incomplete" && !isLast) return at;
    this.#refuse(extent === "too_deep" ? tooDeep(MAX_JSON_DEPTH).message : NEVER_CLOSED);
    this.#isSkipping = true;
    return at + 1;
  }

  #skipStrayLine(text: string, at: number): number {
    const lineEnd = text.indexOf("\n", at);
    if (lineEnd < 0 && text.length - at < 100) return at;
    const found = quoted(text.slice(at, lineEnd < 0 ? undefined : lineEnd));
    this.#refuse(`Expected a JSON object, in braces, but found ${found}.`);
    this.#isSkipping = lineEnd < 0;
    return lineEnd < 0 ? at + 1 : lineEnd;
  }

  /** Inside a list there is no telling where the next row starts. */
  #refuse(message: string): void {
    if (this.#place === "list") throw this.#reading.faults.fatal(this.line, message);
    this.#reading.faults.add(this.line, message);
  }

  #readRow(json: string, extent: Extent): void {
    const { faults, fieldOf, checkNames, onRow, onNote } = this.#reading;
    const { line } = this;
    if (json.length > this.#limit.length) throw faults.tooLarge(line, this.#limit.message);
    faults.check(line, () => {
      const record = parseStrictly(json, extent) as Record<string, unknown>;
      const names = Object.keys(record);
      checkNames?.(names);
      const exact = parseLongIntegers(json) as typeof record | null;
      if (exact) onNote?.("long_integers", line);
      // A bound in a JSON schema has to stay a number.
      const holdsSchemas = (name: string) => fieldOf(name) === "tools" || fieldOf(name) === "assertions";
      const values = names.map((name) => (exact && !holdsSchemas(name) ? exact : record)[name]);
      onRow({ line, names, values, isCells: false });
    });
  }
}
