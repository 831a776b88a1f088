import { RE2JS, RE2JSException } from "re2js";
import { InputError } from "../input-error.ts";

const MAX_PATTERN_LENGTH = 1000;
/** Matching takes at most this many steps for each character. `.{1,1000}` is about 2,000. */
const MAX_PROGRAM_SIZE = 2500;

export type Pattern = Pick<RegExp, "test">;

/** A linear-time test for a match anywhere in a text. JavaScript's spellings, such as `\u00e9`, work beside RE2's. */
export function compilePattern(pattern: string): Pattern {
  if (pattern.length > MAX_PATTERN_LENGTH) {
    throw new InputError(`The pattern is longer than ${MAX_PATTERN_LENGTH} characters. Shorten or split it.`);
  }
  try {
    const regex = RE2JS.compile(RE2JS.translateRegExp(pattern));
    if (regex.programSize() <= MAX_PROGRAM_SIZE) return regex;
  } catch (error) {
    if (!(error instanceof RE2JSException)) throw error;
    throw new InputError(
      `The pattern is not valid (${error.message}). Use RE2 syntax, which has no lookaround or backreferences.`,
    );
  }
  throw new InputError("The pattern repeats too much to be matched quickly. Lower the counts in its {n,m}.");
}
