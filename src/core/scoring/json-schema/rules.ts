import { type Schema, validate } from "@cfworker/json-schema";
import { canonicalJson } from "../../digest.ts";
import type { SchemaObject } from "./keywords.ts";

/** The keywords that read one value without descending into it, in time linear in its size. The library checks these. */
const LOCAL_KEYWORDS =
  `type format required dependentRequired multipleOf minimum maximum exclusiveMinimum exclusiveMaximum
  minLength maxLength minItems maxItems minProperties maxProperties`.split(/\s+/);

/** What a subschema asks of a value itself, as opposed to its members. */
export interface OwnRules {
  accepts(value: unknown): boolean;
  /** For each of `const` and `enum` that it has, the canonical JSON of the values allowed. */
  choices: Set<string>[];
}

export function ownRules(schema: SchemaObject): OwnRules {
  const local = Object.fromEntries(LOCAL_KEYWORDS.map((keyword) => [keyword, schema[keyword]])) as Schema;
  const lists = [schema.const === undefined ? undefined : [schema.const], schema.enum as unknown[] | undefined];
  return {
    accepts: (value) => validate(value, local, undefined, {}).valid,
    choices: lists.flatMap((list) => (list ? new Set(list.map(canonicalJson)) : [])),
  };
}
