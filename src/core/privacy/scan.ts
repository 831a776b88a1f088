export type PiiKind = "EMAIL" | "PHONE" | "CARD" | "IBAN" | "SSN" | "SECRET" | "TERM";

/** Personal data at `start` up to `end` of a text. */
export interface PiiMatch {
  kind: PiiKind;
  start: number;
  end: number;
  /** What the text there stands for, once any JSON escapes are read. */
  value: string;
}

export function piiAt(kind: PiiKind, start: number, value: string): PiiMatch {
  return { kind, start, end: start + value.length, value };
}

/** Runs a sticky or global pattern from `index`. */
export function matchAt(pattern: RegExp, text: string, index: number): RegExpExecArray | null {
  pattern.lastIndex = index;
  return pattern.exec(text);
}

/** As `matchAll`, which costs more than a short text's whole scan because it copies the pattern. */
export function matchesOf(pattern: RegExp, text: string): RegExpExecArray[] {
  const matches: RegExpExecArray[] = [];
  for (let match = matchAt(pattern, text, 0); match; match = pattern.exec(text)) matches.push(match);
  return matches;
}
