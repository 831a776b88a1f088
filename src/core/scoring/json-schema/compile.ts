import type { Schema } from "@cfworker/json-schema";
import { InputError } from "../../input-error.ts";
import { sanitizeJson } from "../../json.ts";
import { parseJson } from "../answer-json.ts";
import { checkKeywords } from "./keywords.ts";
import { compilePatterns } from "./patterns.ts";
import { resolveReferences } from "./references.ts";
import { ownRules } from "./rules.ts";
import { Validation } from "./validation.ts";

const MAX_SCHEMA_LENGTH = 50_000;
/** Of the schema, and of an answer that is validated. */
const MAX_DEPTH = 64;

/** A private copy, since resolving its references writes to it. */
function readSchema(value: unknown): unknown {
  const text = typeof value === "string" ? value : JSON.stringify(value ?? null);
  if (text.length > MAX_SCHEMA_LENGTH) {
    throw new InputError(`The schema is longer than ${MAX_SCHEMA_LENGTH} characters. Shorten it.`);
  }
  const schema = parseJson(text);
  if (typeof schema === "boolean" || (typeof schema === "object" && schema)) return sanitizeJson(schema, MAX_DEPTH);
  throw new InputError("Give a JSON Schema, or its JSON text, as its value.");
}

/** A test of whether a text is JSON that the schema accepts. */
export function compileJsonSchema(value: unknown): (text: string) => boolean {
  const schema = readSchema(value);
  const paths = checkKeywords(schema);
  // Every draft's keywords apply, whichever one is declared, so that none is silently ignored.
  for (const subschema of paths.keys()) subschema.$schema = undefined;
  const compiled = {
    lookup: resolveReferences(schema, paths),
    patterns: compilePatterns(paths),
    rules: new Map(paths.keys().map((subschema) => [subschema, ownRules(subschema)])),
  };

  return (text) => {
    try {
      const answer = sanitizeJson(JSON.parse(text), MAX_DEPTH);
      return new Validation(compiled, text.length).accepts(schema as Schema | boolean, answer);
    } catch {
      // Not JSON, nested too deeply or out of steps: an answer that cannot be shown to be valid does not pass.
      return false;
    }
  };
}
