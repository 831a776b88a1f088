import { InputError } from "../../input-error.ts";
import { compilePattern, type Pattern } from "../pattern.ts";
import type { SchemaObject } from "./keywords.ts";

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
