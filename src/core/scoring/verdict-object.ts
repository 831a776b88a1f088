import { parseJson } from "./answer-json.ts";

/** An object that starts a line, a sentence or a code fence, or follows a colon. Mid-sentence it is a quotation. */
const OBJECT_START = /(?<=(?:^|[.:!?]|```|```json)[ \t*]{0,8})\{(?=\s*")/gim;
const LINE_END = /[ \t]*(?:```|$(?!\s*\]))/my;
const COLON = /\s*:/y;

function matchesAt(pattern: RegExp, text: string, index: number): boolean {
  pattern.lastIndex = index;
  return pattern.test(text);
}

function closingQuote(text: string, opening: number): number {
  let index = opening + 1;
  while (index < text.length && text[index] !== '"') index += text[index] === "\\" ? 2 : 1;
  return index;
}

/** Finds an object's end and counts its own `verdict` keys, of which `JSON.parse` would keep only the last. */
function scanObject(text: string, start: number): { end: number; verdictKeys: number } | null {
  let depth = 0;
  let verdictKeys = 0;
  for (let index = start; index < text.length; index++) {
    const char = text[index];
    if (char === "{") depth++;
    else if (char === "}" && --depth === 0) return { end: index + 1, verdictKeys };
    else if (char === '"') {
      const opening = index;
      index = closingQuote(text, opening);
      if (depth > 1 || !matchesAt(COLON, text, index + 1)) continue;
      const key = parseJson(text.slice(opening, index + 1));
      if (typeof key !== "string") return null;
      if (key.toLowerCase() === "verdict") verdictKeys++;
    }
  }
  return null;
}

/**
 * The text of the last outermost object that has a `verdict` and ends its line.
 * Null if there is none, or if an object never closes, has a malformed key or has two verdicts.
 */
export function lastVerdictObject(text: string): string | null {
  let found: string | null = null;
  let position = 0;
  while (matchesAt(OBJECT_START, text, position)) {
    const start = OBJECT_START.lastIndex - 1;
    const object = scanObject(text, start);
    if (!object || object.verdictKeys > 1) return null;
    if (object.verdictKeys === 1 && matchesAt(LINE_END, text, object.end)) found = text.slice(start, object.end);
    position = object.end;
  }
  return found;
}
