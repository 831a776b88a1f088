// JSON as text: what `JSON.parse` cannot tell, or tells too late. That is where a value ends, how deep it nests, and
// whether it repeats a key. Nothing here validates: `JSON.parse` does, ten times faster than a streaming tokenizer.
import { InputError, quoted, sanitizeJson, tooDeep } from "./input.ts";
import { MAX_JSON_DEPTH, MAX_JSON_VALUES } from "./limits.ts";

/** A bracket, comma or colon, or a quote, which stands for a whole string. */
type Mark = "{" | "}" | "[" | "]" | "," | ":" | '"';

/**
 * Visits each mark from `start` on, with the indexes at which it starts and ends, until `visit` gives true.
 * Gives where it stopped: at that mark, at a string that is never closed, or at the end of the text.
 */
export function scanJson(text: string, start: number, visit: (mark: Mark, at: number, end: number) => unknown): number {
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (char === '"') {
      const close = closingQuote(text, at);
      if (close < 0 || visit(char, at, close + 1) === true) return at;
      at = close;
    } else if (char === "," || char === ":" || char === "{" || char === "}" || char === "[" || char === "]") {
      if (visit(char, at, at + 1) === true) return at;
    }
  }
  return text.length;
}

function closingQuote(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text[end - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return end;
  }
  return -1;
}

/** Follows a scan's marks, and knows which objects and lists are open and which keys they have. */
export class Nesting {
  /** Outermost first. */
  readonly open: { keys?: Set<string>; lastKey?: string }[] = [];
  /** The first key that an object gave twice. Parsers differ on which of the two counts. */
  repeatedKey: string | undefined;
  #lastString = "";

  follow(mark: Mark, text: string, at: number, end: number): void {
    if (mark === '"') this.#lastString = text.slice(at, end);
    else if (mark === "{" || mark === "[") this.open.push({});
    else if (mark === "}" || mark === "]") this.open.pop();
    else if (mark === ":") this.#addKey(readKey(this.#lastString));
  }

  #addKey(key: string): void {
    const container = this.open.at(-1) ?? {};
    container.keys ??= new Set();
    if (container.keys.has(key)) this.repeatedKey ??= key;
    container.keys.add(key);
    container.lastKey = key;
  }
}

function readKey(written: string): string {
  try {
    return written.includes("\\") ? JSON.parse(written) : written.slice(1, -1);
  } catch {
    // Parsing the whole text will report the bad escape.
    return written;
  }
}

/** The limit that JSON passes, if any. Parsing would find out only after it had taken a hundred times the text's size. */
export function limitPassed(json: string): "depth" | "values" | undefined {
  const { isTooDeep, values } = measureSize(json);
  return isTooDeep ? "depth" : values > MAX_JSON_VALUES ? "values" : undefined;
}

/** It stops counting at either limit. */
export function measureSize(json: string): { isTooDeep: boolean; values: number } {
  let [depth, values] = [0, 0];
  scanJson(json, 0, (mark) => {
    if (mark === "{" || mark === "[") depth += 1;
    else if (mark === "}" || mark === "]") depth -= 1;
    // A container's first member follows its bracket, and each other one a comma.
    if (mark === "," || mark === "{" || mark === "[") values += 1;
    return depth > MAX_JSON_DEPTH || values > MAX_JSON_VALUES;
  });
  return { isTooDeep: depth > MAX_JSON_DEPTH, values };
}

export interface Extent {
  end: number;
  repeatedKey: string | undefined;
}

/**
 * Finds where the object or list at `start` ends. It is "broken" when a string spans lines, or when a line starts
 * a new value inside an unclosed one, as after a JSONL row that was cut short.
 */
export function measureJson(text: string, start: number): Extent | "broken" | "too_deep" | "incomplete" {
  const nesting = new Nesting();
  let outcome: Extent | "broken" | "too_deep" | undefined;
  const stop = scanJson(text, start, (mark, at, end) => {
    const startsRow = (mark === "{" || mark === "[") && at > start && text[at - 1] === "\n" && !awaitsValue(text, at);
    const spansLines = mark === '"' && text.slice(at, end).includes("\n");
    nesting.follow(mark, text, at, end);
    if (startsRow || spansLines) outcome = "broken";
    else if (nesting.open.length > MAX_JSON_DEPTH) outcome = "too_deep";
    else if (nesting.open.length === 0) outcome = { end, repeatedKey: nesting.repeatedKey };
    return outcome !== undefined;
  });
  return outcome ?? (text.includes("\n", stop) ? "broken" : "incomplete");
}

function awaitsValue(text: string, at: number): boolean {
  let last = at - 1;
  while (text.charCodeAt(last) <= 0x20) last--;
  return ",:[".includes(text.charAt(last));
}

/** Parses JSON that a user wrote, or throws an `InputError`. A repeated key is refused, since one value would be lost. */
export function parseStrictly(json: string, extent = measureJson(json, 0)): unknown {
  if (extent === "too_deep") throw tooDeep(MAX_JSON_DEPTH);
  const value = sanitizeJson(parse(json), MAX_JSON_DEPTH);
  if (typeof extent === "string" || extent.repeatedKey === undefined) return value;
  throw new InputError(`The key ${quoted(extent.repeatedKey)} is given twice in one object. Keep one.`);
}

/** What Python writes in place of JSON. */
const HINTS = [
  {
    pattern: /[:,[]\s*(NaN|-?Infinity)\s*[,}\]]/,
    hint: ' JSON has no NaN or Infinity. Write null, as pandas does with to_json(orient="records", lines=True).',
  },
  {
    pattern: /^[\s[{]*'|[:,[]\s*(None|True|False)\s*[,}\]]/,
    hint: " This looks like a printed Python value. Write it with json.dumps.",
  },
];

function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch (error) {
    // The engine's position counts from the start of this value, not of the file.
    const [cause = "", position] = (error as Error).message.split(/(?: in JSON)? at position (\d+)/);
    const near = position ? ` at ${quoted(json.slice(Number(position)))}` : "";
    const hint = HINTS.find(({ pattern }) => pattern.test(json))?.hint ?? "";
    throw new InputError(
      `Not valid JSON: ${cause.replace(/ is not valid JSON$/, "").replace(/\s+/g, " ")}${near}.${hint}`,
    );
  }
}

/** As `parseStrictly`, keeping every digit of a long integer. */
export function parseKeepingDigits(json: string): unknown {
  const value = parseStrictly(json);
  return parseLongIntegers(json) ?? value;
}

/** 2^53 has 16 digits. */
export const LONG_INTEGER = /[:,[]\s*-?\d{16}/;

/** Parses valid JSON, giving integers that a double would round as strings of their digits. Null if it has none. */
export function parseLongIntegers(json: string): unknown {
  if (!LONG_INTEGER.test(json)) return null;
  let isChanged = false;
  const value = JSON.parse(json, (_key, parsed, context?: { source?: string }) => {
    if (typeof parsed !== "number" || Number.isSafeInteger(parsed) || !/^-?\d+$/.test(context?.source ?? ""))
      return parsed;
    isChanged = true;
    return context?.source;
  });
  return isChanged ? sanitizeJson(value, MAX_JSON_DEPTH) : null;
}
