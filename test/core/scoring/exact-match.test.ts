import * as fc from "fast-check";
import { expect, test } from "vitest";
import { exactMatch } from "../../../src/core/answers/exact-match.ts";

test.each([
  ["Paris", [" Paris\n"], ["paris", "Paris.", '"Paris"']],
  ["caf\u00e9 ", ["cafe\u0301"], ["cafe"]],
  ["00501", ["00501"], ["501"]],
  [8, ["8", " 8.0 ", "+8", "0.8e1", "80E-1"], ["48", "-8", "0x8", "8 apples", "8.", "8.0000000000000000001", "[8]"]],
  [1, ["1e0"], ["true", "1e", "1_0"]],
  [0, ["0", "-0.0", "0e9"], ["", " ", "false", "null", ".", "1e-999"]],
  [0.5, [".5", "0.50"], ["1/2", "0,5"]],
  [1e21, ["1000000000000000000000"], ["1000000000000000000001", "Infinity"]],
  [Number.MAX_SAFE_INTEGER, ["9007199254740991"], ["9007199254740991.2"]],
  [JSON.parse("9007199254740993"), [], ["9007199254740992"]],
  ["9007199254740993", ["9007199254740993"], ["9007199254740992"]],
  [
    { id: "9007199254740993" },
    ['{"id":9007199254740993}', '{"id":"9007199254740993"}'],
    ['{"id":9007199254740992}', '{"id":[9007199254740993]}'],
  ],
  [["1000000000000000000000"], ["[1000000000000000000000]", "[1e21]"], ["[1000000000000000000001]"]],
  [["501"], ['["501"]', "501"], ["[501]"]],
  [
    ["Season 3", "3"],
    ["3", " Season 3\n", '["Season 3", "3"]'],
    ["Season", "33", '["3"]', '["3", "Season 3"]', ""],
  ],
  [
    [8, true, "eight"],
    ["8.0", "True", "eight"],
    ["1", "8, true"],
  ],
  [[[1], [2]], ["[[1],[2]]"], ["1", "[1]"]],
  [["a", { b: 1 }], ['["a",{"b":1}]'], ["a", '{"b":1}']],
  [{ tags: ["a", "b"] }, ['{"tags":["a","b"]}'], ['{"tags":"a"}']],
  [[], ["[]"], [""]],
  [true, ["true", "True"], ["1", "yes", "false"]],
  [false, ["FALSE"], ["", "0"]],
  [
    { severity: "high" },
    [
      '{"note":1,"severity":"high"}',
      '```json\n{"severity": "high"}\n```',
      '```\r\n{"severity":"high"}\r\n```',
      '```{"severity":"high"}```',
    ],
    [
      '{"severity":"High"}',
      "{}",
      '[{"severity":"high"}]',
      'It is {"severity":"high"}',
      '```json\n{"severity":"high"}',
      "null",
    ],
  ],
  [
    { fee: { eur: 9 } },
    ['{"fee":{"eur":9.0,"usd":10}}'],
    ['{"fee":{"eur":"9"}}', '{"fee":9}', '{"fee":{"eur":9.00000000000000000001}}'],
  ],
  [{ due: null }, ['{"due":null}'], ["{}", '{"due":0}']],
  [{ length: 0 }, ['{"length":0}'], ["[]", '""']],
  [JSON.parse('{"__proto__":{}}'), ['{"__proto__":{}}'], ["{}"]],
  [[1, { a: 2 }], ['[1,{"a":2,"b":3}]'], ['[{"a":2},1]', '[1,{"a":2},3]', '{"0":1,"1":{"a":2},"length":2}']],
  [undefined, [], ["", "undefined"]],
])("expected %j", (expected, matches, misses) => {
  expect([...matches, ...misses].filter((answer) => exactMatch(answer, expected))).toEqual(matches);
});

test("an answer of any depth is a plain miss", () => {
  expect(exactMatch("[".repeat(100_000) + "]".repeat(100_000), [[]])).toBe(false);
});

test("a number matches its own spellings and no other number's", async () => {
  const number = fc.double({ min: -1e15, max: 1e15, noNaN: true });
  const property = fc.property(number, number, (expected, other) => {
    expect(exactMatch(expected.toExponential(), expected)).toBe(true);
    expect(exactMatch(`{"n": ${other.toExponential()}}`, { n: expected })).toBe(other === expected);
  });
  await fc.assert(property, { seed: 6 });
});
