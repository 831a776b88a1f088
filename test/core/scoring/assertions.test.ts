import * as fc from "fast-check";
import { expect, test } from "vitest";
import { assertionTemplate } from "../../../src/core/assertions/templated.ts";
import { InputError, validate } from "../../../src/core/input.ts";
import { Assertions } from "../../../src/core/schemas/runs.ts";
import { assertionsScorer, checkAssertions, compileAssertion } from "../../../src/core/scorers/assertions.ts";

const passes = (type, value, answer) => {
  const fields = typeof answer === "string" ? { text: answer } : answer;
  return compileAssertion({ type, value })({ final: { text: "", toolNames: [], completed: true, ...fields } });
};

test.each([
  ["contains", "Paris", "In Paris.", true],
  ["contains", "paris", "In Paris.", false],
  ["contains", "caf\u00e9", "cafe\u0301", true],
  ["contains", "cafe\u0301", "caf\u00e9", true],
  ["contains", "a.c", "abc", false],
  ["not_contains", "Lyon", "Paris", true],
  ["not_contains", "caf\u00e9", "cafe\u0301", false],
  ["equals", "Paris", " Paris\n", true],
  ["equals", "Paris\n", "Paris", true],
  ["equals", "Paris", "Paris.", false],
  ["equals", 72, "72", true],
  ["starts_with", "Dear ", "\nDear Ann", true],
  ["starts_with", "Dear ", "Dearest Ann", false],
  ["contains_any", ["Lyon", "Paris"], "In Paris.", true],
  ["contains_any", ["Lyon", "Nice"], "In Paris.", false],
  ["contains_all", ["In", 75], "In Paris 75.", true],
  ["contains_all", ["In", "Lyon"], "In Paris.", false],
  ["contains_json", undefined, 'Here:\n```json\n{"a": "}"}\n```', true],
  ["contains_json", undefined, "[see below] and {this}: [1, 2]", true],
  ["contains_json", undefined, '{"cut": {"a": 1}', true],
  ["contains_json", undefined, '"a" 12 {a: 1} {"b": 1,} [x]', false],
  ["contains_json", { required: ["b"], type: "object" }, '{"a": 1} or {"b": "\\""}', true],
  ["contains_json", { required: ["b"], type: "object" }, '[{"b": 1}]', true],
  ["contains_json", { properties: { a: { type: "number" } } }, '{"a": "x", "more": {}}', false],
  ["contains_json", { properties: { a: { type: "number" } } }, '{"a": "x", "more": {}', false],
  ["regex_match", "\\d{3}", "order 123.", true],
  ["regex_match", "(?i)^PARIS$", "paris", true],
  ["regex_match", "^b$", "a\nb", false],
  ["regex_match", "(?m)^b$", "a\nb", true],
  ["regex_match", "(?s)a.b", "a\nb", true],
  ["regex_match", "^\\p{L}\\u00e9.$", "жé😀", true],
  ["regex_match", "^.{1,1000}$", "a", true],
  ["json_valid", undefined, ' {"a": [1]}\n', true],
  ["json_valid", null, "null", true],
  ["json_valid", undefined, "```json\n{}\n```", false],
  ["json_valid", undefined, "{} and more", false],
  ["json_valid", undefined, "", false],
  ["json_schema", { type: "integer" }, "3", true],
  ["json_schema", '{"type": "integer"}', "3.5", false],
  ["json_schema", {}, "prose", false],
  ["min_length", 2, "😀", false],
  ["min_length", "2", "😀a", true],
  ["max_length", 1, "😀", true],
  ["max_length", 1, "e\u0301", false],
  ["max_length", 0, "", true],
  ["completed", undefined, { completed: true }, true],
  ["completed", undefined, { completed: false }, false],
  ["tool_called", "find", { toolNames: ["log", "find"] }, true],
  ["tool_called", "find", { toolNames: ["find_order"] }, false],
  ["tool_called", "find", "[tool call] find({})", false],
  ["no_tool_call", undefined, "[tool call] find({})", true],
  ["no_tool_call", undefined, { toolNames: ["find"] }, false],
])("%s %j on %j is %s", (type, value, answer, expected) => {
  expect(passes(type, value, answer)).toBe(expected);
});

test.each([
  ["contains", undefined, /string/],
  ["contains", "", /not empty/],
  ["not_contains", ["a", "b"], /string/],
  ["not_contains", "a".repeat(2001), /longer/],
  ["regex_match", "(", /not valid/],
  ["regex_match", "a(?=b)", /lookaround/],
  ["regex_match", "(?<!a)b", /lookaround/],
  ["regex_match", "(a)\\1", /backreferences/],
  ["regex_match", "a".repeat(1001), /longer/],
  ["regex_match", "[ab]{1000}[bc]{1000}[cd]{1000}", /repeats too much/],
  ["json_valid", { type: "object" }, /no value/],
  ["json_schema", undefined, /JSON Schema/],
  ["json_schema", "{type: object}", /JSON Schema/],
  ["completed", false, /no value/],
  ["no_tool_call", "find", /no value/],
  ["equals", " ", /not empty/],
  ["contains_any", "a, b", /list/],
  ["contains_all", [], /list/],
  ["contains_all", ["a", ""], /not empty/],
  ["contains_json", { tpye: "object" }, /tpye/],
  ["max_latency_ms", "fast", /milliseconds/],
  ["javascript", undefined, /string/],
  ["tool_called", 3.5, /string/],
  ...[undefined, -1, 1.5, "", "ten", "1e3", "0x10", true, [3]].map((value) => ["min_length", value, /whole number/]),
])("%s refuses a bad value (%#) and says where it is", (type, value, message) => {
  const compile = () => checkAssertions([{ type: "completed" }, { type, value }]);
  expect(compile).toThrow(InputError);
  expect(compile).toThrow(
    expect.objectContaining({ param: "assertions[1].value", message: expect.stringMatching(message) }),
  );
});

test("ten assertions are checked in order, and an eleventh is refused", async () => {
  const assertions = Array.from({ length: 11 }, (_, value) => ({ type: "min_length", value }));
  const scored = await assertionsScorer.score(
    { assertions: assertions.slice(1) },
    { final: { text: "ab" }, sample: {} },
  );
  expect(scored).toEqual({ value: false, assertions: [true, true, ...Array(8).fill(false)] });
  expect(() => validate(Assertions, assertions)).toThrow(/up to 10/);
});

test("answers that would stall a naive check get their result", () => {
  expect(passes("regex_match", "^(a+)+$", `${"a".repeat(10_000)}!`)).toBe(false);
  expect(passes("contains", "end", `a${"\u0301\u0323".repeat(200_000)} end`)).toBe(true);
  expect(passes("json_valid", undefined, "[".repeat(100_000) + "]".repeat(100_000))).toBe(true);
});

test("any pattern either works or is refused as input", async () => {
  const unit = fc.constantFrom(..."ab19()[]{}|*+?^$\\.,-:<>=!PpuxkcQEi");
  const property = fc.property(fc.string({ unit, minLength: 1 }), (pattern) => {
    try {
      return typeof passes("regex_match", pattern, "ab") === "boolean";
    } catch (error) {
      return error instanceof InputError;
    }
  });
  await fc.assert(property, { seed: 3, numRuns: 1000 });
});

test("lengths count code points", async () => {
  const property = fc.property(fc.string({ unit: "binary" }), fc.nat(12), (text, bound) => {
    expect(passes("min_length", bound, text)).toBe([...text].length >= bound);
    expect(passes("max_length", bound, text)).toBe([...text].length <= bound);
  });
  await fc.assert(property, { seed: 4 });
});

test.each([null, ""])("a type that takes no value allows %j, which a form sends for none", (value) => {
  expect(passes("json_valid", value, "{}")).toBe(true);
});

const scoreOf = (assertion, text, latency_ms = null) =>
  assertionsScorer.score({ assertions: [assertion] }, { final: { text }, sample: {}, latency_ms });

test.each([
  [{ type: "contains", value: "ÉTÉ", ignore_case: true }, "un été", true],
  [{ type: "not_contains", value: "sorry", ignore_case: true }, "Sorry", false],
  [{ type: "equals", value: "yes", ignore_case: true, not: true }, "YES", false],
  [{ type: "contains_any", value: ["a", "b"], not: true }, "c", true],
  [{ type: "contains", value: "a", not: false, ignore_case: false }, "A", false],
  [{ type: "regex_match", value: "^PARIS$", ignore_case: true }, "paris", true],
  [{ type: "json_schema", value: { type: "array" }, not: true }, "prose", true],
  // What is past a limit is not known to break the assertion.
  [{ type: "json_schema", value: { type: "array" }, not: true }, "[".repeat(99) + "]".repeat(99), false],
  [{ type: "contains_json", not: true }, `${"[".repeat(100_000)}{}`, false],
])("%j, with its options (%#)", async (assertion, text, value) => {
  expect((await scoreOf(assertion, text)).value).toBe(value);
});

test("ignore_case is refused where it would do nothing", () => {
  expect(() => checkAssertions([{ type: "json_valid", ignore_case: true }])).toThrow(
    expect.objectContaining({ param: "assertions[0].ignore_case" }),
  );
});

test.each([
  [100, false, true],
  [101, false, false],
  [101, true, true],
  [null, false, false],
  [null, true, false],
])("a latency of %s against max_latency_ms 100, with not: %s", async (latency, not, value) => {
  const reason = latency === null ? "assertions[0] (max_latency_ms): The answer has no latency_ms." : undefined;
  expect(await scoreOf({ type: "max_latency_ms", value: 100, not }, "a", latency)).toMatchObject({ value, reason });
});

test("each item of a list is rendered, and a script or a schema never is", () => {
  const list = assertionTemplate({ type: "contains_all", value: ["{{ city }}", "{{", 7], not: true });
  expect(list({ city: "Oslo" })).toEqual({ type: "contains_all", value: ["Oslo", "{{", 7], not: true });
  expect(assertionTemplate({ type: "javascript", value: 'output === "{{ city }}"' })).toBeNull();
  expect(assertionTemplate({ type: "contains_json", value: '{"const": "{{ city }}"}' })).toBeNull();
});

test("contains_json finds any object or array between prose", async () => {
  const json = fc.oneof(fc.dictionary(fc.string(), fc.jsonValue()), fc.array(fc.jsonValue()));
  const property = fc.property(fc.string(), json, fc.string(), (before, value, after) =>
    passes("contains_json", undefined, `${before} ${JSON.stringify(value, null, 1)} ${after}`),
  );
  await fc.assert(property, { seed: 5 });
});
