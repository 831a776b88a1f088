import * as fc from "fast-check";
import { expect, it } from "vitest";
import { InputError } from "../../src/core/input.ts";
import { compileTemplate, variablesOf } from "../../src/core/templates.ts";

const render = (content, variables = {}) => compileTemplate([{ role: "user", content }])(variables)[0].content;

it.each([
  ["Check {{x}}", { x: 'a<b & "c"' }, 'Check a<b & "c"'],
  ["Check {{x}}", { x: { fee: { eur: 9 } } }, 'Check {"fee":{"eur":9}}'],
  ["{{ a }} {{ b }} {{ c }} [{{ d }}]", { a: [1, "x"], b: 0, c: false, d: null }, '[1,"x"] 0 false []'],
  ["{{ x }}", { x: "{{ y }} {% if y %} $& $1", y: "no" }, "{{ y }} {% if y %} $& $1"],
  ['Reply {"a": {"b": {{ n }}}} or {}', { n: 1 }, 'Reply {"a": {"b": 1}} or {}'],
  ["{% raw %}{{ x }}{% endraw %}", {}, "{{ x }}"],
  ["{{ Focus Area }} {{ größe }} {{ 2024 }}", { "Focus Area": "a", größe: "b", 2024: "c" }, "a b c"],
  ["{{ empty }} {{ size }} {{ first }} {{ last }}", { empty: "a", size: "b", first: "c", last: "d" }, "a b c d"],
  ['{{ a.b[1] }} {{ ["Price (EUR)"] }}', { a: { b: [1, { c: 2 }] }, "Price (EUR)": 9 }, '{"c":2} 9'],
  ["{% for d in docs %}{{ forloop.index }}:{{ d }} {% endfor %}", { docs: ["a", { b: 1 }] }, '1:a 2:{"b":1} '],
  ["{% if a %}A{% endif %}{% if b %}B{% endif %}{% if c %}C{% endif %}", { a: "", c: "x" }, "C"],
  ['{{ tone | default: "plain" }} {{ x | json }}', { x: 'a"b' }, 'plain "a\\"b"'],
  ["{{ __proto__ }} {{ constructor }}", JSON.parse('{"__proto__": "a", "constructor": "b"}'), "a b"],
])("renders %s", (template, variables, expected) => {
  expect(render(template, variables)).toBe(expected);
});

it.each([
  [
    "{% if x %}yes{% else %}no{% endif %}",
    { FALSE: "no", " false": "no", 0: "no", "0.0": "no", TRUE: "yes", "007": "yes", NO: "yes" },
  ],
  [
    "{% unless x %}{{ x }} {{ x | default: 1 }} {{ x | json }}{% endunless %}",
    { FALSE: 'FALSE FALSE "FALSE"', "0.0": '0.0 0.0 "0.0"' },
  ],
  [
    "{% if x and true %}{{ x }}{% elsif not x %}not {{ x }}{% endif %}",
    { "00501": "00501", "1.50": "1.50", FALSE: "not FALSE" },
  ],
  [
    "{% if x == true %}a{% endif %}{% if x == 'FALSE' %}b{% endif %}{% if 3 == x %}c{% endif %}",
    { TRUE: "a", FALSE: "b", 3: "c" },
  ],
  ["{% if x != blank %}filled{% endif %}", { FALSE: "filled", 0: "filled", "": "", "[]": "" }],
  ["{% if x > nine %}more{% elsif x == nine %}same{% endif %}", { 10: "more", 9: "same", 8: "" }],
  [
    "{% case x %}{% when 0 %}a{% when '1' %}b{% when false %}c{% else %}d{% endcase %}",
    { 0: "a", 1: "b", FALSE: "c", 2: "d" },
  ],
  ["{% if x contains '0' %}yes{% endif %}", { 0: "yes", 105: "yes", '["0"]': "yes", '["10"]': "", '{"a":10}': "yes" }],
  ["{% if 'a0' contains x %}yes{% endif %}", { 0: "yes", 1: "" }],
  [
    "{% for it in x %}<{{ it }}>{% endfor %}",
    { '["a","b"]': "<a><b>", "[]": "", "a, b": "<a, b>", 0: "<0>", "[note]": "<[note]>" },
  ],
  [
    "{% for it in x %}{{ it.n }}{% endfor %} {{ x }}",
    { '[ {"n": 12345678901234567890} ]': '12345678901234567890 [ {"n": 12345678901234567890} ]' },
  ],
  ["{% for n in (1..x) %}{{ n }}{% endfor %}", { 3: "123" }],
  ["{{ x.size }} {% if x.size > 1 %}many{% endif %}", { '["a"]': "1 ", 123: "3 many" }],
  ["{{ x.a[0] }}", { '{"a": ["007"]}': "007" }],
])("reads what a cell spells, and prints it as typed, in %s", (template, expected) => {
  const rendered = Object.keys(expected).map((x) => [x, render(template, { x, nine: "9" })]);
  expect(Object.fromEntries(rendered)).toEqual(expected);
});

it("refuses to loop once over a list that Python printed", () => {
  expect(() => render("{% for it in x %}{% endfor %}", { x: "['a', 'b']" })).toThrow(/not a JSON list.*json.dumps/);
});

it("tells which variables a template reads", () => {
  const text =
    '{{ Focus Area }} {% for d in docs %}{{ d }}{{ a.b | default: c }}{% endfor %}{% if ["P (€)"] %}{input}{% endif %}';
  const messages = [
    { role: "user", content: text },
    { role: "user", content: [{ type: "text", text: "{{ 2024 }}" }] },
  ];
  expect([...variablesOf(messages)].sort()).toEqual(["2024", "Focus Area", "P (€)", "a", "c", "docs"]);
});

it("renders the parts of a message, and keeps its other keys", () => {
  const parts = (x) => [
    { type: "text", text: x },
    { type: "image_url", image_url: { url: `${x}.png` } },
  ];
  const call = { role: "assistant", content: null, tool_calls: [{ function: { name: "f", arguments: "{}" } }] };
  const rendered = compileTemplate([{ role: "user", name: "n", content: parts("{{x}}") }, call])({ x: "a" });
  expect(rendered).toEqual([{ role: "user", name: "n", content: parts("a") }, call]);
});

it("inserts any text as it is", async () => {
  const text = fc.array(fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("{{", "}}", "{%", "%}", "x")));
  const property = fc.property(
    text,
    (pieces) => render("<{{ x }}>", { x: pieces.join("") }) === `<${pieces.join("")}>`,
  );
  await fc.assert(property, { seed: 1 });
});

it.each([
  "nmae",
  "size",
  "first",
  "last",
  "empty",
  "nil",
  "a b",
  "constructor",
  "__proto__",
  "a.c",
  "a.constructor",
  "a.toString",
])("names the missing variable %s", (name) => {
  expect(() => render(`{{ ${name} }}`, { a: { b: 1 } })).toThrow(`variable ${name} is missing`);
});

it.each([
  ["{{ x", /not closed/],
  ['{{"a": 1}}', /raw/],
  ["{% if x %}", /not closed/],
  ["{% include 'package.json' %}", /"include" not found/],
  ["{% render x %}", /"render" not found/],
  ["{% layout x %}", /"layout" not found/],
  ["{% constructor %}", /"constructor" not found/],
  ["{{ x | where_exp: 'a', x }}", /undefined filter/],
  ["{{ x | constructor }}", /undefined filter/],
  ["{{ big }}{{ big }}{{ big }}", /over 2000000 characters/],
  ["{% for a in (1..3) %}{{ big }}{% endfor %}", /over 2000000 characters/],
  ["{% for a in (1..9999999999) %}{% endfor %}", /over 2000000 characters/],
  [`{{ x ${"| json ".repeat(40)}}}`, /over 2000000 characters/],
  ["{% for a in list %}{% for b in list %}{% for c in list %}{% endfor %}{% endfor %}{% endfor %}", /20000 steps/],
  [`${"{% if x %}".repeat(10_000)}${"{% endif %}".repeat(10_000)}`, /nest/],
])("refuses a bad or boundless template (%#)", (template, message) => {
  const attempt = () => render(template, { x: '"', big: "x".repeat(1e6), list: Array(1000).fill(0) });
  expect(attempt).toThrow(InputError);
  expect(attempt).toThrow(message);
});

it("shares the limit on length among a prompt's messages, but not among prompts", () => {
  const message = { role: "user", content: "{{ x }}" };
  const renderTwice = compileTemplate([message, message]);
  expect(() => renderTwice({ x: "x".repeat(1_000_001) })).toThrow("over 2000000");
  for (const _ of [1, 2]) expect(renderTwice({ x: "x".repeat(1_000_000) })).toHaveLength(2);
});
