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

/** With hints closer together than this, a plain scan is quicker. */
const CHARS_PER_HINT = 32;

/** Where each match of `hints` starts, or undefined if they are too many to be of use. They may overlap. */
export function placesOf(hints: RegExp, text: string): number[] | undefined {
  const places: number[] = [];
  for (let hint = matchAt(hints, text, 0); hint; hint = matchAt(hints, text, hint.index + 1)) {
    if (places.push(hint.index) * CHARS_PER_HINT > text.length) return undefined;
  }
  return places;
}

/**
 * As `matchesOf`, for a pattern that is slow to try at every character. Each of its matches must hold one of the
 * `places`, at most `reach` characters in.
 */
export function searchNear(pattern: RegExp, reach: number) {
  const upToMatch = new RegExp(`[^]{0,${reach}}?(?=${pattern.source})`, pattern.flags.replace("g", "y"));
  return (text: string, places: number[] | undefined): RegExpExecArray[] => {
    if (!places) return matchesOf(pattern, text);
    const matches: RegExpExecArray[] = [];
    let end = 0;
    for (const at of places) {
      if (at < end || !matchAt(upToMatch, text, Math.max(end, at - reach))) continue;
      matches.push(matchAt(pattern, text, upToMatch.lastIndex) as RegExpExecArray);
      end = pattern.lastIndex;
    }
    return matches;
  };
}
