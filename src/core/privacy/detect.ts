import { findEmails } from "./emails.ts";
import type { Finding } from "./finding.ts";
import { findIbans } from "./ibans.ts";
import { isJson, placeInEscaped, readEscapes } from "./json-text.ts";
import { findNumbers } from "./numbers.ts";
import { findSecrets } from "./secrets.ts";
import type { TermFinder } from "./terms.ts";

/** JSON in a string of JSON in a string of JSON. */
const MAX_ESCAPE_LEVELS = 3;

/** The personal data in a text, in order and without overlaps. JSON escapes hide nothing from it. */
export function findPii(text: string, terms: TermFinder, escapeLevels = MAX_ESCAPE_LEVELS): Finding[] {
  const unescaped = escapeLevels > 0 ? readEscapes(text) : text;
  if (unescaped.length === text.length) {
    return merge(
      text,
      findSecrets(text).concat(findEmails(text), findIbans(text), findNumbers(text), terms.find(text)),
    );
  }
  const findings = placeInEscaped(text, findPii(unescaped, terms, escapeLevels - 1));
  // Outside JSON a backslash may be only that: C:\Users\tom.
  const literal = terms.find(text).filter(({ start, value }) => text[start - 1] === "\\" || value.includes("\\"));
  return literal.length === 0 || isJson(text) ? findings : merge(text, findings.concat(literal));
}

/** Findings that overlap become one, of the first one's kind, so that no part of either is left out. */
function merge(text: string, findings: Finding[]): Finding[] {
  const merged: Finding[] = [];
  for (const finding of findings.sort((a, b) => a.start - b.start || b.end - a.end)) {
    const last = merged.at(-1);
    if (!last || finding.start >= last.end) {
      merged.push(finding);
    } else if (finding.end > last.end) {
      last.end = finding.end;
      last.value = text.slice(last.start, last.end);
    }
  }
  return merged;
}
