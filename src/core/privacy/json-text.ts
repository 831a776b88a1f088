// Reading and changing JSON as text. Parsing and printing it again would round long numbers and move white space.

import { type Finding, matchAt } from "./finding.ts";

const ESCAPE = /\\(?:["\\/bfnrt]|u[\da-fA-F]{4})/g;
const CONTROLS: Record<string, string> = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t" };

export function readEscapes(text: string): string {
  if (!text.includes("\\")) return text;
  return text.replace(ESCAPE, (written) => {
    const letter = written.charAt(1);
    return letter === "u" ? String.fromCharCode(Number.parseInt(written.slice(2), 16)) : (CONTROLS[letter] ?? letter);
  });
}

/** Moves findings in `readEscapes(text)`, ordered and apart, to their places in `text`. */
export function placeInEscaped(text: string, findings: Finding[]): Finding[] {
  let shift = 0;
  let next = matchAt(ESCAPE, text, 0);
  const place = (index: number) => {
    for (; next && next.index < index + shift; next = ESCAPE.exec(text)) shift += next[0].length - 1;
    return index + shift;
  };
  return findings.map((finding) => ({ ...finding, start: place(finding.start), end: place(finding.end) }));
}

/** Whether the text is a JSON object, array or string. A bare number is taken for prose. */
export function isJson(text: string): boolean {
  if (!/^\s*["[{]/.test(text)) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

const STRING_OR_NUMBER = /"[^"]*"|-?\d[\d.eE+-]*/g;

/**
 * Fits ordered findings to valid JSON, so that replacing them leaves it valid: each becomes its parts inside strings,
 * and the whole of any number that it touches.
 */
export function fitToJson(json: string, findings: Finding[]): (Finding & { isNumber: boolean })[] {
  const masked = json.replace(/\\["\\]/g, "__");
  const fitted = [];
  let token = matchAt(STRING_OR_NUMBER, masked, 0);
  for (const finding of findings) {
    for (; token && token.index < finding.end; token = STRING_OR_NUMBER.exec(masked)) {
      const tokenEnd = token.index + token[0].length;
      if (tokenEnd <= finding.start) continue;
      const isNumber = masked[token.index] !== '"';
      const start = isNumber ? token.index : Math.max(finding.start, token.index + 1);
      const end = isNumber ? tokenEnd : Math.min(finding.end, tokenEnd - 1);
      if (start < end) fitted.push({ ...finding, start, end, isNumber });
      // The next finding may lie in the same string.
      if (!isNumber && tokenEnd > finding.end) break;
    }
  }
  return fitted;
}

/** Follows text as it arrives and tells whether it is inside a JSON string, also where the JSON stands in prose. */
export class JsonStringTracker {
  inString = false;
  #afterBackslash = false;
  #depth = 0;
  /** The last character outside a string that was not white space. */
  #last = "";

  read(text: string): void {
    for (let index = 0; index < text.length; index++) {
      const char = text.charAt(index);
      if (this.inString) {
        this.inString = char !== "\n" && (char !== '"' || this.#afterBackslash);
        this.#afterBackslash = char === "\\" && !this.#afterBackslash;
      } else if (char > " ") {
        if (char === '"') this.inString = this.#last === "" || (this.#depth > 0 && "{[,:".includes(this.#last));
        else if (char === "{" || char === "[") this.#depth += 1;
        else if ((char === "}" || char === "]") && this.#depth > 0) this.#depth -= 1;
        this.#last = char;
      }
    }
  }
}
