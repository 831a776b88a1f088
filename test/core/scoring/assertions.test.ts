import * as fc from "fast-check";
import { expect, test } from "vitest";
import { InputError, validate } from "../../../src/core/input.ts";
import { Assertions } from "../../../src/core/schemas/runs.ts";
import { assertionsScorer, checkAssertions, compileAssertion } from "../../../src/core/scorers/assertions.ts";

const passes = (type, value, answer) => {
  const fields = typeof answer === "string" ? { text: answer } : answer;
  return compileAssertion({ type, value })({ text: "", toolNames: [], completed: true, ...fields });
};

test.each([
  ["contains", "Paris", "In Paris.", true],
  ["contains", "paris", "In Paris.", false],
  ["contains", "caf\u00e9", "cafe\u0301", true],
  ["contains", "cafe\u0301", "caf\u00e9", true],
  ["contains", "a.c", "abc", false],
  ["not_contains", "Lyon", "Paris", true],
  ["not_contains", "caf\u00e9", "cafe\u0301", false],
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
  ["tool_called", 3.5, /string/],
  ...[undefined, -1, 1.5, "", "ten", "1e3", "0x10", true, [3]].map((value) => ["min_length", value, /whole number/]),
])("%s refuses a bad value (%#) and says where it is", (type, value, message) => {
  const compile = () => checkAssertions([{ type: "completed" }, { type, value }]);
  expect(compile).toThrow(InputError);
  expect(compile).toThrow(
    expect.objectContaining({ param: "assertions[1].value", message: expect.stringMatching(message) }),
  );
});

test("ten assertions are checked in order, and an eleventh is refused", () => {
  const assertions = Array.from({ length: 11 }, (_, value) => ({ type: "min_length", value }));
  const scored = assertionsScorer.score({ assertions: assertions.slice(1) }, { final: { text: "ab" }, sample: {} });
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
