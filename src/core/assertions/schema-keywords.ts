import { format } from "@cfworker/json-schema";
import { z } from "zod";
import { isJsonObject } from "../answers/values.ts";
import { InputError } from "../input.ts";

export type SchemaObject = Record<string, unknown>;

interface Rule {
  shape: z.ZodType;
  expects: string;
  /** The subschemas in a value of the right shape, each with its path from the keyword. */
  children?: (value: unknown) => [string, unknown][];
}

const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"];
/** The validator takes exponential time over `url`, which is not standard, and compiles the answer for `regex`. */
const CHECKED_FORMATS = Object.keys(format).filter((name) => name !== "url" && name !== "regex");
const OPENAPI_FORMATS = ["int32", "int64", "float", "double", "byte", "binary", "password"];

const Names = z.array(z.string());
const isNames = (value: unknown) => Names.safeParse(value).success;
const mapOf = (test: (member: unknown) => boolean) =>
  z.custom((value) => isJsonObject(value) && Object.values(value).every(test));
const itself = (value: unknown): [string, unknown][] => [["", value]];
const members = (value: unknown) =>
  Object.entries(value as object).map(([key, member]): [string, unknown] => [`/${key}`, member]);

const RULES_BY_KEYWORDS: Record<string, Rule> = {
  type: {
    shape: z.union([z.enum(TYPES), z.array(z.enum(TYPES)).min(1)]),
    expects: `one of ${TYPES.join(", ")}, or a list of them`,
  },
  format: { shape: z.enum([...CHECKED_FORMATS, ...OPENAPI_FORMATS]), expects: `one of ${CHECKED_FORMATS.join(", ")}` },
  enum: { shape: z.array(z.unknown()).min(1), expects: "a list of one value or more" },
  required: { shape: Names, expects: "a list of property names" },
  dependentRequired: { shape: mapOf(isNames), expects: "an object of lists of property names" },
  multipleOf: { shape: z.number().positive(), expects: "a number above 0" },
  "minimum maximum exclusiveMinimum exclusiveMaximum": { shape: z.number(), expects: "a number" },
  "minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties": {
    shape: z.int().min(0),
    expects: "a whole number, 0 or more",
  },
  "uniqueItems deprecated readOnly writeOnly": { shape: z.boolean(), expects: "true or false" },
  $ref: { shape: z.string().min(1), expects: 'a reference such as "#/$defs/name"' },
  "pattern $schema $id id $anchor $comment title description contentEncoding contentMediaType": {
    shape: z.string(),
    expects: "a string",
  },
  "const default examples example discriminator propertyOrdering": { shape: z.unknown(), expects: "a value" },
  "not if then else contains propertyNames contentSchema additionalItems additionalProperties unevaluatedItems unevaluatedProperties":
    { shape: z.unknown(), expects: "a schema", children: itself },
  items: {
    shape: z.unknown(),
    expects: "a schema",
    children: (value) => (Array.isArray(value) ? members : itself)(value),
  },
  "allOf anyOf oneOf prefixItems": {
    shape: z.array(z.unknown()).min(1),
    expects: "a list of one schema or more",
    children: members,
  },
  "properties patternProperties dependentSchemas $defs definitions": {
    shape: z.custom(isJsonObject),
    expects: "an object of schemas",
    children: members,
  },
  dependencies: {
    shape: z.custom(isJsonObject),
    expects: "an object of schemas or lists of property names",
    children: (value) => members(value).filter(([, member]) => !isNames(member)),
  },
};

const RULES = new Map(
  Object.entries(RULES_BY_KEYWORDS).flatMap(([keywords, rule]) =>
    keywords.split(" ").map((keyword) => [keyword, rule] as const),
  ),
);

/**
 * Checks every keyword, which the validator never does, and returns each object subschema with its path.
 * An unknown keyword is refused, though the standard ignores it, so that a typo never weakens a check.
 */
export function checkKeywords(
  schema: unknown,
  path = "#",
  paths = new Map<SchemaObject, string>(),
): Map<SchemaObject, string> {
  if (typeof schema === "boolean") return paths;
  if (!isJsonObject(schema)) throw new InputError(`${path} must be a schema: an object, true or false.`);
  paths.set(schema, path);
  for (const [keyword, value] of Object.entries(schema)) {
    if (keyword.startsWith("x-")) continue;
    const rule = RULES.get(keyword);
    if (!rule)
      throw new InputError(`${path}/${keyword} is not a supported keyword. Correct it, or prefix it with "x-".`);
    if (!rule.shape.safeParse(value).success) throw new InputError(`${path}/${keyword} must be ${rule.expects}.`);
    for (const [step, child] of rule.children?.(value) ?? []) checkKeywords(child, `${path}/${keyword}${step}`, paths);
  }
  return paths;
}
