import { dereference, type Schema, validate } from "@cfworker/json-schema";
import { isJsonObject, parseJson } from "../answers/values.ts";
import { canonicalJson } from "../digest.ts";
import { InputError, sanitizeJson } from "../input.ts";
import { compilePatterns } from "./patterns.ts";
import type { SchemaObject } from "./schema-keywords.ts";
import { checkKeywords } from "./schema-keywords.ts";
import { Validation } from "./schema-validation.ts";

/** How many subschemas may apply to one value once every `$ref` is followed. Each `$ref` can double the number. */
const MAX_EXPANSION = 1000;

export type Lookup = ReturnType<typeof dereference>;

function indexSchema(root: unknown): Lookup {
  try {
    return dereference(root as Schema);
  } catch {
    throw new InputError("The schema has an $id or $ref that is not a URI, or uses one $id twice. Correct it.");
  }
}

/** The subschemas that apply to the same value as the schema itself, leaving `$ref` aside. */
function inPlace(schema: SchemaObject): unknown[] {
  const dependent = [schema.dependentSchemas, schema.dependencies].flatMap((map) => Object.values(map ?? {}));
  return [schema.not, schema.if, schema.then, schema.else, schema.allOf, schema.anyOf, schema.oneOf, dependent].flat();
}

/** Resolves every `$ref`, refusing one that leaves the schema, loops without descending into the answer, or explodes. */
export function resolveReferences(root: unknown, paths: Map<SchemaObject, string>): Lookup {
  const lookup = indexSchema(root);
  const sizes = new Map<SchemaObject, number | "expanding">();

  function target(schema: SchemaObject): unknown {
    if (schema.$ref === undefined) return undefined;
    const found = lookup[String(schema.__absolute_ref__)];
    if (typeof found === "boolean" || (found && paths.has(found))) return found;
    throw new InputError(
      `${paths.get(schema)}/$ref points to "${schema.$ref}", which is not a part of this schema. Nothing is fetched: put it under $defs.`,
    );
  }

  function expandedSize(schema: SchemaObject): number {
    const known = sizes.get(schema);
    if (known === "expanding") {
      throw new InputError(
        `${paths.get(schema)} refers to itself without end. Recurse only under properties or items.`,
      );
    }
    if (known) return known;
    sizes.set(schema, "expanding");
    const parts = [target(schema), ...inPlace(schema)].filter(isJsonObject);
    const size = parts.reduce((sum, part) => sum + expandedSize(part), 1);
    if (size > MAX_EXPANSION) {
      throw new InputError(`${paths.get(schema)} applies over ${MAX_EXPANSION} subschemas to one value. Simplify it.`);
    }
    sizes.set(schema, size);
    return size;
  }

  for (const schema of paths.keys()) expandedSize(schema);
  return lookup;
}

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

/** A test of whether a text is JSON that the schema accepts. It gives `ifUnknown` for JSON past the limits. */
export function compileJsonSchema(value: unknown, { ifUnknown = false } = {}): (text: string) => boolean {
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
    const json = parseJson(text);
    if (json === undefined) return false;
    try {
      const answer = sanitizeJson(json, MAX_DEPTH);
      return new Validation(compiled, text.length).accepts(schema as Schema | boolean, answer);
    } catch {
      // Nested too deeply, or out of steps.
      return ifUnknown;
    }
  };
}
