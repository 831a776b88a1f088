import { RE2JS, RE2JSException } from "re2js";
import { InputError } from "../input.ts";
import type { SchemaObject } from "./schema-keywords.ts";

const MAX_PATTERN_LENGTH = 1000;
/** Matching takes at most this many steps for each character. `.{1,1000}` is about 2,000. */
const MAX_PROGRAM_SIZE = 2500;

export type Pattern = Pick<RegExp, "test">;

/** A linear-time test for a match anywhere in a text. JavaScript's spellings, such as `\u00e9`, work beside RE2's. */
export function compilePattern(pattern: string, ignoreCase = false): Pattern {
  if (pattern.length > MAX_PATTERN_LENGTH) {
    throw new InputError(`The pattern is longer than ${MAX_PATTERN_LENGTH} characters. Shorten or split it.`);
  }
  try {
    const regex = RE2JS.compile(RE2JS.translateRegExp(pattern), ignoreCase ? RE2JS.CASE_INSENSITIVE : 0);
    if (regex.programSize() <= MAX_PROGRAM_SIZE) return regex;
  } catch (error) {
    if (!(error instanceof RE2JSException)) throw error;
    throw new InputError(
      `The pattern is not valid (${error.message}). Use RE2 syntax, which has no lookaround or backreferences.`,
    );
  }
  throw new InputError("The pattern repeats too much to be matched quickly. Lower the counts in its {n,m}.");
}

const MAX_PATTERNS = 100;
/** Compiling a wide range without regard to case takes milliseconds, so the total is bounded too. */
const MAX_TOTAL_LENGTH = 4000;

/** Every `pattern`, and every key of `patternProperties`, by its source. */
export function compilePatterns(paths: Map<SchemaObject, string>): Map<string, Pattern> {
  const patterns = new Map<string, Pattern>();
  let totalLength = 0;
  for (const [schema, path] of paths) {
    for (const source of [schema.pattern, ...Object.keys(schema.patternProperties ?? {})]) {
      if (typeof source !== "string" || patterns.has(source)) continue;
      totalLength += source.length;
      if (patterns.size === MAX_PATTERNS || totalLength > MAX_TOTAL_LENGTH) {
        throw new InputError(
          `The schema has more than ${MAX_PATTERNS} different patterns, or ${MAX_TOTAL_LENGTH} characters of them. Remove some.`,
        );
      }
      try {
        patterns.set(source, compilePattern(source));
      } catch (error) {
        throw error instanceof InputError ? new InputError(`At ${path}: ${error.message}`) : error;
      }
    }
  }
  return patterns;
}
