import type { Schema } from "@cfworker/json-schema";
import { isJsonObject } from "../answers/values.ts";
import { canonicalJson } from "../digest.ts";
import type { Pattern } from "./patterns.ts";
import type { Lookup, OwnRules } from "./schema-compiler.ts";

const BASE_STEPS = 200_000;
const STEPS_PER_CHARACTER = 16;
const CHARACTERS_PER_STEP = 32;

type Subschema = Schema | boolean;
/** The keys or positions of a value that a schema has applied a subschema to. `unevaluated…` applies to the rest. */
type Evaluated = Set<string | number>;

export interface CompiledSchema {
  lookup: Lookup;
  patterns: Map<string, Pattern>;
  rules: Map<object, OwnRules>;
}

/**
 * Applies subschemas to one answer. The library's own walk cannot be bounded: its patterns backtrack, its `uniqueItems`
 * is quadratic, and a recursive `anyOf` is exponential. A Worker's clock stands still meanwhile, so this counts steps.
 */
export class Validation {
  readonly #compiled: CompiledSchema;
  readonly #canonical = new Map<unknown, string>();
  #stepsLeft: number;

  constructor(compiled: CompiledSchema, answerLength: number) {
    this.#compiled = compiled;
    this.#stepsLeft = BASE_STEPS + STEPS_PER_CHARACTER * answerLength;
  }

  /** Throws when it runs out of steps. If the value is valid, what the schema evaluated is added to `outer`. */
  accepts(schema: Subschema | undefined, value: unknown, outer?: Evaluated): boolean {
    this.#stepsLeft -= 1 + sizeOf(value);
    if (this.#stepsLeft < 0) throw new RangeError("Validation ran out of steps.");
    if (typeof schema !== "object") return schema ?? true;
    const evaluated: Evaluated = new Set();
    const isValid =
      this.#meetsOwnRules(schema, value) &&
      this.#meetsCombinations(schema, value, evaluated) &&
      (Array.isArray(value)
        ? this.#itemsFit(schema, value, evaluated)
        : !isJsonObject(value) || this.#propertiesFit(schema, value, evaluated));
    if (isValid && outer) for (const key of evaluated) outer.add(key);
    return isValid;
  }

  #meetsOwnRules(schema: Schema, value: unknown): boolean {
    const rules = this.#compiled.rules.get(schema);
    if (!rules?.accepts(value) || !rules.choices.every((allowed) => allowed.has(this.#jsonOf(value)))) return false;
    return typeof value !== "string" || schema.pattern === undefined || this.#matches(schema.pattern, value);
  }

  #meetsCombinations(schema: Schema, value: unknown, evaluated: Evaluated): boolean {
    const holds = (subschema: Subschema | undefined) => this.accepts(subschema, value, evaluated);
    const { $ref, allOf = [], anyOf, oneOf, not } = schema;
    return (
      ($ref === undefined || holds(this.#compiled.lookup[String(schema.__absolute_ref__)] ?? false)) &&
      allOf.every(holds) &&
      // Every branch is tried, because each one that holds adds to what was evaluated.
      (anyOf === undefined || anyOf.filter(holds).length > 0) &&
      (oneOf === undefined || oneOf.filter(holds).length === 1) &&
      (not === undefined || !this.accepts(not, value)) &&
      (schema.if === undefined || holds(holds(schema.if) ? schema.then : schema.else))
    );
  }

  #propertiesFit(schema: Schema, object: Record<string, unknown>, evaluated: Evaluated): boolean {
    const { properties = {}, patternProperties = {}, additionalProperties, unevaluatedProperties } = schema;
    const has = (key: string) => Object.hasOwn(object, key);
    for (const [key, needed] of [schema.dependentSchemas, schema.dependencies].flatMap((map) =>
      Object.entries(map ?? {}),
    )) {
      if (!has(key)) continue;
      if (!(Array.isArray(needed) ? needed.every(has) : this.accepts(needed, object, evaluated))) return false;
    }
    const patterned = Object.entries(patternProperties);
    return Object.keys(object).every((key) => {
      const named = patterned.filter(([pattern]) => this.#matches(pattern, key)).map(([, subschema]) => subschema);
      if (Object.hasOwn(properties, key)) named.push(properties[key] as Subschema);
      const rest = additionalProperties ?? (evaluated.has(key) ? undefined : unevaluatedProperties);
      const applying = named.length > 0 || rest === undefined ? named : [rest];
      if (applying.length > 0) evaluated.add(key);
      return this.accepts(schema.propertyNames, key) && applying.every((each) => this.accepts(each, object[key]));
    });
  }

  #itemsFit(schema: Schema, list: unknown[], evaluated: Evaluated): boolean {
    const { prefixItems, items, additionalItems, contains, unevaluatedItems } = schema;
    if (schema.uniqueItems && new Set(list.map((item) => this.#jsonOf(item))).size < list.length) return false;
    if (contains !== undefined) {
      const { minContains = 1, maxContains = list.length } = schema;
      const found = [...list.keys()].filter((position) => this.accepts(contains, list[position]));
      if (found.length < minContains || found.length > maxContains) return false;
      for (const position of found) evaluated.add(position);
    }
    // Before draft 2020-12, a list under `items` did the work of `prefixItems`, and `additionalItems` took the rest.
    const [tuple, rest] = Array.isArray(items) ? [items, additionalItems] : [undefined, items];
    return list.every((item, position) => {
      const unevaluated = evaluated.has(position) ? undefined : unevaluatedItems;
      const subschema = prefixItems?.[position] ?? tuple?.[position] ?? rest ?? unevaluated;
      if (subschema === undefined) return true;
      evaluated.add(position);
      return this.accepts(subschema, item);
    });
  }

  #matches(source: string, text: string): boolean {
    this.#stepsLeft -= sizeOf(text);
    return this.#compiled.patterns.get(source)?.test(text) ?? false;
  }

  #jsonOf(value: unknown): string {
    const json = this.#canonical.get(value) ?? canonicalJson(value);
    this.#canonical.set(value, json);
    return json;
  }
}

/** The steps that one pass over a value costs, leaving aside what is inside its members. */
function sizeOf(value: unknown): number {
  if (typeof value === "string") return value.length / CHARACTERS_PER_STEP;
  if (Array.isArray(value)) return value.length;
  return isJsonObject(value) ? Object.keys(value).length : 0;
}
