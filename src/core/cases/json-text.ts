import { InputError, sanitizeJson } from "../input.ts";
import { quoted } from "./faults.ts";
import { MAX_CASE_DEPTH } from "./limits.ts";

const LINE_FEED = 0x0a;
const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_LIST = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_LIST = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
/** 2^53 has this many. */
const UNSAFE_DIGITS = 16;

export interface Extent {
  end: number;
  /** How many keys are written, at any depth. */
  keyCount: number;
  hasLongNumber: boolean;
}

/**
 * Finds where the object or list at `start` ends, without validating it: `JSON.parse` does that, ten times faster
 * than a streaming tokenizer. It is "broken" when a string spans lines or a new object starts inside an unclosed one.
 */
export function measureJson(text: string, start: number): Extent | "broken" | "incomplete" {
  let [depth, keyCount, digits, previous, hasLongNumber] = [0, 0, 0, COMMA, false];
  for (let at = start; at < text.length; at++) {
    const char = text.charCodeAt(at);
    digits = char >= 0x30 && char <= 0x39 ? digits + 1 : 0;
    if (digits === UNSAFE_DIGITS) hasLongNumber = true;
    if (char <= SPACE) continue;
    if (char === QUOTE) {
      at = endOfString(text, at);
      if (text.charCodeAt(at) === LINE_FEED) return "broken";
    } else if (char === COLON) {
      keyCount += 1;
    } else if (char === OPEN_OBJECT || char === OPEN_LIST) {
      if (previous !== COMMA && previous !== COLON && previous !== OPEN_LIST && text[at - 1] === "\n") return "broken";
      depth += 1;
    } else if ((char === CLOSE_OBJECT || char === CLOSE_LIST) && --depth === 0) {
      return { end: at + 1, keyCount, hasLongNumber };
    }
    previous = char;
  }
  return "incomplete";
}

/** The index of the quote that closes a string, or of the line feed or end that cuts it short. */
function endOfString(text: string, start: number): number {
  for (let at = start + 1; at < text.length; at++) {
    const char = text.charCodeAt(at);
    if (char === QUOTE || char === LINE_FEED) return at;
    if (char === BACKSLASH) at += 1;
  }
  return text.length;
}

/** Parses JSON that was measured to have `keyCount` keys. `JSON.parse` alone would let a repeated key win silently. */
export function parseMeasured(json: string, keyCount: number): unknown {
  const value = sanitizeJson(parse(json), MAX_CASE_DEPTH);
  const keys = collectKeys(value, []);
  if (keys.length === keyCount) return value;
  throw new InputError(`The key ${quoted(repeatedKey(json, keys))} is given twice in one object. Keep one.`);
}

/** Parses a cell that should hold a JSON list. */
export function parseJsonCell(cell: string): unknown {
  const extent = measureJson(cell, 0);
  return parseMeasured(cell, typeof extent === "object" ? extent.keyCount : 0);
}

/** Parses valid JSON, giving integers that a double would round as strings of their digits. Null if it has none. */
export function parseLongIntegers(json: string): unknown {
  let isChanged = false;
  const value = JSON.parse(json, (_key, parsed, context?: { source?: string }) => {
    if (typeof parsed !== "number" || Number.isSafeInteger(parsed) || !/^-?\d+$/.test(context?.source ?? ""))
      return parsed;
    isChanged = true;
    return context?.source;
  });
  return isChanged ? sanitizeJson(value, MAX_CASE_DEPTH) : null;
}

function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch (error) {
    // The engine's position counts from the start of this value, not of the file.
    const [cause = "", position] = (error as Error).message.split(/(?: in JSON)? at position (\d+)/);
    const near = position ? ` at ${quoted(json.slice(Number(position)))}` : "";
    throw new InputError(`Not valid JSON: ${cause.replace(/ is not valid JSON$/, "").replace(/\s+/g, " ")}${near}.`);
  }
}

function collectKeys(value: unknown, keys: string[]): string[] {
  if (typeof value !== "object" || value === null) return keys;
  if (!Array.isArray(value)) for (const key of Object.keys(value)) keys.push(key);
  for (const member of Object.values(value)) collectKeys(member, keys);
  return keys;
}

/** The first key that is written more often than it was parsed. */
function repeatedKey(json: string, parsedKeys: string[]): string {
  const unseen = new Map<string, number>();
  for (const key of parsedKeys) unseen.set(key, (unseen.get(key) ?? 0) + 1);
  let repeated = "";
  const colon = /\s*:/y;
  for (let start = json.indexOf('"'); start >= 0 && !repeated; ) {
    const end = endOfString(json, start) + 1;
    colon.lastIndex = end;
    if (colon.test(json)) {
      const key: string = JSON.parse(json.slice(start, end));
      const left = unseen.get(key);
      if (left === 0) repeated = key;
      else if (left) unseen.set(key, left - 1);
    }
    start = json.indexOf('"', end);
  }
  return repeated;
}
