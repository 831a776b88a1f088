import { Validator } from "@cfworker/json-schema";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { compileJsonSchema } from "../../../src/core/assertions/schema-compiler.ts";
import { InputError } from "../../../src/core/input.ts";

const nested = (depth, core = "") => "[".repeat(depth) + core + "]".repeat(depth);
const range = (length, make = (index) => index) => Array.from({ length }, (_, index) => make(index));
const chain = (length, link) => ({
  $ref: "#/$defs/0",
  $defs: { ...range(length, (index) => link({ $ref: `#/$defs/${index + 1}` })), [length]: {} },
});

test.each([
  [{ properties: { a: {} }, additionalProperties: false }, '{"a":1}', '{"constructor":1}'],
  ['{"properties":{"__proto__":{"type":"string"}}}', '{"__proto__":"a"}', '{"__proto__":{}}'],
  [{ required: ["toString"] }, '{"toString":1}', "{}"],
  [
    { properties: { pattern: { type: "string" }, type: { const: { pattern: "(" } } } },
    '{"type":{"pattern":"("}}',
    '{"pattern":1}',
  ],
  [{ pattern: "^a", format: "email" }, '"a@example.com"', '"b@example.com"'],
  [{ pattern: "^a", format: "email" }, "3", '"a"'],
  [{ pattern: "^a", allOf: [{ pattern: "(?i)Z$" }] }, '"az"', '"ab"'],
  [{ propertyNames: { pattern: "^[a-z]+$" } }, '{"a":1}', '{"A":1}'],
  [{ patternProperties: { "^x": { type: "number" } }, additionalProperties: false }, '{"x.(\\n":1}', '{"x":1,"":1}'],
  [{ patternProperties: { "^x": { minimum: 1 }, x$: { maximum: 2 } } }, '{"x":2}', '{"x":0}'],
  [{ items: { $ref: "#" }, type: "array" }, nested(64), nested(3, "1")],
  [{ $id: "https://example.com/s", $defs: { n: { $anchor: "n", type: "null" } }, $ref: "s#n" }, "null", "0"],
  [
    { $schema: "http://json-schema.org/draft-07/schema#", items: [{ const: 1 }], additionalItems: false },
    "[1]",
    "[1,2]",
  ],
  [{ $schema: "http://json-schema.org/draft-04/schema#", const: 1 }, "1.0", "2"],
  [{ uniqueItems: true }, '[1,"1",[2,2]]', '[{"a":1,"b":2},{"b":2,"a":1.0}]'],
  [{ multipleOf: 0.01, format: "double", "x-unit": { type: "euro" } }, "19.99", "19.999"],
  [{ type: "integer" }, "1e3", "1e999"],
  [
    z.toJSONSchema(z.object({ id: z.uuid(), on: z.iso.date().nullable() }).partial()),
    '{"on":"2026-03-01"}',
    '{"id":"7"}',
  ],
])("schema %# accepts the one answer and rejects the other", (schema, good, bad) => {
  const accepts = compileJsonSchema(schema);
  expect([good, bad, good].map(accepts)).toEqual([true, false, true]);
});

test.each([
  [{ type: "strnig" }, "#/type must be one of"],
  [{ properties: { a: { requird: ["b"] } } }, "#/properties/a/requird is not a supported keyword"],
  [{ properties: { a: "string" } }, "#/properties/a must be a schema"],
  ['{"properties":{"__proto__":{"type":"x"}}}', "#/properties/__proto__/type"],
  [{ constructor: {} }, "not a supported keyword"],
  [{ required: "a" }, "list of property names"],
  [{ minLength: "3" }, "whole number"],
  [{ exclusiveMinimum: true }, "must be a number"],
  [{ anyOf: [] }, "one schema or more"],
  [{ format: "emial" }, "#/format must be"],
  [{ format: "url" }, "#/format must be"],
  [{ items: { pattern: "(?=a)" } }, "At #/items: The pattern is not valid"],
  [{ patternProperties: { "(": {} } }, "At #: The pattern is not valid"],
  [{ anyOf: range(101, (index) => ({ pattern: `a${index}` })) }, "different patterns"],
  [{ anyOf: range(5, (index) => ({ pattern: `${index}`.repeat(900) })) }, "characters of them"],
  [{ $ref: "#/$defs/missing" }, "not a part of this schema"],
  [{ $ref: "https://example.com/schema.json" }, "Nothing is fetched"],
  [{ $ref: "#/x-hidden", "x-hidden": { pattern: "(a+)+$" } }, "not a part of this schema"],
  [{ $ref: "http://[" }, "not a URI"],
  [{ $dynamicRef: "#a" }, "not a supported keyword"],
  [{ $ref: "#" }, "refers to itself"],
  [{ $defs: { a: { not: { $ref: "#/$defs/b" } }, b: { anyOf: [{ $ref: "#/$defs/a" }] } } }, "refers to itself"],
  [chain(40, (next) => ({ allOf: [next, next] })), "subschemas to one value"],
  [chain(1100, (next) => next), "subschemas to one value"],
  [`${'{"not":'.repeat(65)}{}${"}".repeat(65)}`, "nests more than"],
  [{ description: "a".repeat(50_000) }, "longer than"],
  [[], "must be a schema"],
])("bad schema %# is refused", (schema, message) => {
  expect(() => compileJsonSchema(schema)).toThrow(InputError);
  expect(() => compileJsonSchema(schema)).toThrow(message);
});

test("compiling changes neither the schema given nor another that is in use", () => {
  const schema = { pattern: "^a" };
  const [startsWithA, startsWithB] = [schema, { pattern: "^b" }].map(compileJsonSchema);
  expect([startsWithA('"a"'), startsWithB('"a"'), startsWithA('"b"')]).toEqual([true, false, false]);
  expect(Object.getOwnPropertyNames(schema)).toEqual(["pattern"]);
});

test("a long list of unique items passes, though another list repeats one", () => {
  const accepts = compileJsonSchema({ properties: { ids: { uniqueItems: true } } });
  const withIds = (ids) => JSON.stringify({ ids, votes: [1, 1] });
  expect([range(20_000), range(5000, (id) => ({ id })), [...range(20_000), 7]].map(withIds).map(accepts)).toEqual([
    true,
    true,
    false,
  ]);
});

test("answers that would stall the validator get their result", () => {
  const stall = `${"a".repeat(5000)}!`;
  expect(compileJsonSchema({ pattern: "^(a+)+$" })(`"${stall}"`)).toBe(false);
  expect(compileJsonSchema({ patternProperties: { "^(a+)+$": false } })(`{"${stall}":1}`)).toBe(true);
  expect(compileJsonSchema({ uniqueItems: true })(JSON.stringify(range(20_000)))).toBe(true);
  expect(compileJsonSchema({ uniqueItems: true })(JSON.stringify([...range(20_000), 19_999]))).toBe(false);
  const keys = Object.fromEntries(range(20_000, (index) => [`k${index}`, index]));
  expect(compileJsonSchema({ patternProperties: { "^k": { type: "integer" } } })(JSON.stringify(keys))).toBe(true);
});

test("an answer that is too deep or too costly to validate fails, even under `not`", () => {
  const branching = { allOf: range(2, () => ({ items: { $ref: "#/$defs/tree" } })) };
  const accepts = compileJsonSchema({ $defs: { tree: branching }, $ref: "#/$defs/tree" });
  expect([nested(5), nested(60), nested(100_000), nested(5)].map(accepts)).toEqual([true, false, false, true]);
  expect(compileJsonSchema({ $defs: { tree: branching }, not: { $ref: "#/$defs/tree" } })(nested(60))).toBe(false);
});

test("every keyword gives the result that the library's own walk does", async () => {
  const word = fc.string({ unit: fc.constantFrom(..."ab.|(\\😀"), maxLength: 2 });
  const pattern = fc.constantFrom("^a", "b$", "\\.", "^$", "^.$", "a|\\(");
  const each = (keywords, arbitrary) => Object.fromEntries(keywords.split(" ").map((name) => [name, arbitrary]));
  // With more than a few keywords, a schema would refuse nearly everything.
  const fewOf = (keywords) => {
    const entries = Object.keys(keywords).map((name) => fc.tuple(fc.constant(name), keywords[name]));
    return fc.array(fc.oneof(...entries), { minLength: 1, maxLength: 4 }).map(Object.fromEntries);
  };
  const { schema, value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 2 },
      fc.oneof(word, fc.nat(1)),
      fc.array(tie("value"), { maxLength: 3 }),
      fc.dictionary(word, tie("value"), { maxKeys: 3 }),
    ),
    schema: fc.oneof(
      { maxDepth: 2 },
      fc.oneof(fc.boolean(), fc.record({ pattern })),
      fewOf({
        pattern,
        uniqueItems: fc.boolean(),
        patternProperties: fc.dictionary(pattern, tie("schema"), { maxKeys: 2 }),
        additionalProperties: tie("schema"),
        unevaluatedProperties: tie("schema"),
        items: tie("schema"),
        not: tie("schema"),
        allOf: fc.tuple(tie("schema")),
        ...each("if then else contains propertyNames unevaluatedItems", tie("schema")),
        ...each("anyOf oneOf prefixItems", fc.array(tie("schema"), { minLength: 1, maxLength: 2 })),
        ...each("properties dependentSchemas", fc.dictionary(word, tie("schema"), { maxKeys: 2 })),
        ...each("minContains maxContains minItems maxLength minProperties maximum", fc.nat(2)),
        dependencies: fc.dictionary(word, fc.oneof(tie("schema"), fc.tuple(word)), { maxKeys: 1 }),
        type: fc.constantFrom("object", "array", "string", "integer"),
        required: fc.tuple(word),
        const: tie("value"),
        enum: fc.array(tie("value"), { minLength: 1, maxLength: 3 }),
      }),
    ),
  }));
  const property = fc.property(schema, fc.array(value, { minLength: 5 }), (generated, answers) => {
    const accepts = compileJsonSchema(generated);
    const plain = new Validator(structuredClone(generated));
    return answers.every((answer) => accepts(JSON.stringify(answer)) === plain.validate(answer).valid);
  });
  await fc.assert(property, { seed: 5, numRuns: 3000 });
});
