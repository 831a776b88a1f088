import { format } from "@cfworker/json-schema";
import { canonicalJson } from "../../digest.ts";
import { InputError } from "../../input-error.ts";
import { isJsonObject } from "../answer-json.ts";
import { compilePattern } from "../pattern.ts";
import type { SchemaObject } from "./keywords.ts";

// The validator gives patterns to the backtracking RegExp and compares every pair of items for `uniqueItems`.
// It has no hook for either, so these keywords are restated in terms that it checks quickly.

const MAX_PATTERNS = 100;

type Matcher = (text: string) => boolean;

function* containersIn(value: unknown): Generator<object> {
  const pending = [value];
  for (const member of pending) {
    if (typeof member !== "object" || member === null) continue;
    yield member;
    for (const child of Object.values(member)) pending.push(child);
  }
}

function keysIn(value: unknown): string[] {
  return [...new Set(containersIn(value).filter(isJsonObject).flatMap(Object.keys))];
}

function hasDuplicates(container: object): boolean {
  return Array.isArray(container) && new Set(container.map(canonicalJson)).size < container.length;
}

/** A native pattern for exactly these keys. `position` keeps two patterns that match the same keys apart. */
function anyKeyOf(keys: string[], position: number): string {
  const literals = keys.map((key) => key.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return `^(?:${literals.length > 0 ? literals.join("|") : "[]"})$|[]{${position + 1}}`;
}

/** Rewrites the subschemas in place. The function returned fits them to an answer, just before it is validated. */
export function restateSlowKeywords(paths: Map<SchemaObject, string>): (answer: unknown) => void {
  const matchers = new Map<string, Matcher>();
  const patternFormats: Record<string, Matcher> = {};
  const keyed: { schema: SchemaObject; rules: [Matcher, unknown][] }[] = [];
  const unique = [...paths.keys()].filter((schema) => schema.uniqueItems);

  function matcher(pattern: string, path: string): Matcher {
    try {
      const matches = matchers.get(pattern) ?? compilePattern(pattern);
      if (matchers.set(pattern, matches).size <= MAX_PATTERNS) return matches;
    } catch (error) {
      throw error instanceof InputError ? new InputError(`${path}: ${error.message}`) : error;
    }
    throw new InputError(`The schema has more than ${MAX_PATTERNS} different patterns. Remove some.`);
  }

  for (const [schema, path] of paths) {
    if (typeof schema.pattern === "string") {
      const name = `pattern ${Object.keys(patternFormats).length}`;
      patternFormats[name] = matcher(schema.pattern, `${path}/pattern`);
      schema.allOf = [schema.allOf ?? [], { format: name }].flat();
      schema.pattern = undefined;
    }
    if (isJsonObject(schema.patternProperties)) {
      const rules = Object.entries(schema.patternProperties).map(([pattern, subschema]): [Matcher, unknown] => [
        matcher(pattern, `${path}/patternProperties`),
        subschema,
      ]);
      keyed.push({ schema, rules });
    }
  }

  return (answer) => {
    // All schemas share the table of formats. Validation is synchronous, so no other can come in between.
    Object.assign(format, patternFormats);
    const keys = keyed.length > 0 ? keysIn(answer) : [];
    for (const { schema, rules } of keyed) {
      schema.patternProperties = Object.fromEntries(
        rules.map(([matches, subschema], position) => [anyKeyOf(keys.filter(matches), position), subschema]),
      );
    }
    const worthComparing = unique.length > 0 && containersIn(answer).some(hasDuplicates);
    for (const schema of unique) schema.uniqueItems = worthComparing;
  };
}
