import { type Schema, validate } from "@cfworker/json-schema";
import { canonicalJson } from "../../digest.ts";
import { InputError } from "../../input-error.ts";
import { sanitizeJson } from "../../json.ts";
import { parseJson } from "../answer-json.ts";
import { checkKeywords } from "./keywords.ts";
import { compilePatterns, withPatterns } from "./patterns.ts";
import { resolveReferences } from "./references.ts";
import { WorkMeter } from "./work-meter.ts";

const MAX_SCHEMA_LENGTH = 50_000;
/** Of the schema, and of an answer that is validated. */
const MAX_DEPTH = 64;

/** A private copy, since compiling rewrites it. */
function readSchema(value: unknown): unknown {
  const text = typeof value === "string" ? value : JSON.stringify(value ?? null);
  if (text.length > MAX_SCHEMA_LENGTH) {
    throw new InputError(`The schema is longer than ${MAX_SCHEMA_LENGTH} characters. Shorten it.`);
  }
  const schema = parseJson(text);
  if (typeof schema === "boolean" || (typeof schema === "object" && schema)) return sanitizeJson(schema, MAX_DEPTH);
  throw new InputError("Give a JSON Schema, or its JSON text, as its value.");
}

function repeatsAnItem(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (Array.isArray(value) && new Set(value.map(canonicalJson)).size < value.length) return true;
  return Object.values(value).some(repeatsAnItem);
}

/** A test of whether a text is JSON that the schema accepts. */
export function compileJsonSchema(value: unknown): (text: string) => boolean {
  const schema = readSchema(value);
  const paths = checkKeywords(schema);
  // With no draft declared the validator applies every draft's keywords, so none is silently ignored.
  for (const subschema of paths.keys()) subschema.$schema = undefined;
  const lookup = resolveReferences(schema, paths);
  const patterns = compilePatterns(paths);
  const wantingUniqueItems = [...paths.keys()].filter((subschema) => subschema.uniqueItems);
  const hasReferences = paths.keys().some((subschema) => subschema.$ref);
  const meter = new WorkMeter();
  for (const subschema of paths.keys()) meter.chargeUses(subschema);

  return (text) => {
    try {
      const answer = sanitizeJson(JSON.parse(text), MAX_DEPTH);
      // The validator compares every pair of items, which is needless when no list repeats one.
      const mustCompare = wantingUniqueItems.length > 0 && repeatsAnItem(answer);
      for (const subschema of wantingUniqueItems) subschema.uniqueItems = mustCompare;
      meter.start(text.length);
      // Otherwise each subschema reads each value at most once.
      const metered = hasReferences || mustCompare ? meter.watch(answer) : answer;
      return withPatterns(patterns, () => validate(metered, schema as Schema, undefined, lookup).valid);
    } catch {
      // Not JSON, nested too deeply or out of steps: an answer that cannot be shown to be valid does not pass.
      return false;
    }
  };
}
