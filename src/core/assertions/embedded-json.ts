// Finds the JSON objects and arrays in a text that also holds prose.
import { parseJson } from "../answers/values.ts";
import type { Finding } from "../scorers/kind.ts";

/** What could open JSON, or an object in a looser syntax. A brace or a bracket of prose rarely does. */
const OPENING = /\{(?=\s*(?:["'{}/]|[\w$]+\s*:))|\[(?=\s*[-\d"[\]{tfn])/g;

/** The position after the bracket that closes the one at `start`, or the end of the text. */
function endOf(text: string, start: number): number {
  let [depth, isInString] = [0, false];
  for (let at = start; at < text.length; at++) {
    const character = text[at];
    if (character === '"') isInString = !isInString;
    else if (isInString) at += character === "\\" ? 1 : 0;
    else if (character === "{" || character === "[") depth++;
    else if ((character === "}" || character === "]") && --depth === 0) return at + 1;
  }
  return text.length;
}

/**
 * Whether the text holds an object or an array, which `accepts` if that is given. An item of an array counts. A member
 * of an object does not, since nearly any object that breaks a schema has some member that meets it.
 */
export function containsJson(text: string, accepts?: (json: string) => boolean): Finding {
  const opening = new RegExp(OPENING);
  // Each opening is followed to its end, which would take quadratic time in a text full of them.
  let budget = 1_000_000 + 32 * text.length;
  for (let found = opening.exec(text); found; found = opening.exec(text)) {
    const end = endOf(text, found.index);
    const part = text.slice(found.index, end);
    budget -= part.length;
    if (budget < 0) return { cause: "The answer has too many nested or unclosed brackets to search." };
    if (accepts ? accepts(part) : parseJson(part) !== undefined) return true;
    if (accepts && found[0] === "{") opening.lastIndex = end;
  }
  return false;
}
