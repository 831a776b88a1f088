import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Validator } from "@cfworker/json-schema";
import { parse as parseCsv } from "csv-parse/sync";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { EvalFile } from "../../src/cli/eval/eval-file.ts";
import { evalJsonSchema } from "../../src/cli/eval/eval-spec.ts";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { printable } from "../../src/cli/terminal.ts";
import { brokenRule } from "../../src/simulator/support-desk.ts";

const START = "dataset: cases.csv\nbaseline_model: gpt\n";
const example = (name) => readFileSync(join(PACKAGE_ROOT, "examples/support-desk", name), "utf8");

test.each([
  ["", /:1: Expected fields/],
  ["baseline_model: gpt", /:1: dataset: Give a file of cases/],
  [`${START}asertions: []`, /:3: Unknown field asertions/],
  [`${START}dry_run: true`, /:3: Unknown field dry_run/],
  [`${START}gate:\n  min_win_rate: 0.5\n  min_pass_rate: 80`, /:5: gate.min_pass_rate: Too big/],
  [`${START}gate:\n  min_pas_rate: 0.8`, /:4: Unknown field gate.min_pas_rate/],
  [`${START}gate: {}\ngate: {}`, /:4: Map keys must be unique/],
  [`${START}gate:\n\tmin_pass_rate: 0.8`, /:4: Tabs/],
  [`${START}template:\n  prompt: {{ input }}`, /:4: .*needs quotes/],
  [`${START}---\nname: Second`, /:3: .*one YAML document/],
  [`${START}rubric: !include rubric.txt`, /:3: Unresolved tag/],
  [`${START}candidate_models:\n  - a\n  - model: b\n    sytem: Hi`, /:6: Unknown field candidate_models\[1\].sytem/],
  [`${START}sample_filters: {tag: a}`, /:3: .*Give dataset or this, not both/],
  [`${START}models:\n  gpt-4.1:\n    upstream_model: m\n    provider: opnai`, /:6: models.gpt-4.1.provider/],
  [`${START}models:\n  a b: {provider: openai, upstream_model: m}`, /:4: .*letters, digits/],
  [`${START}models:\n  gpt: {provider: openai, upstream_model: m, api_key: sk-1}`, /:4: .*api_key_env$/],
  [`${START}models:\n  gpt: {provider: openai, upstream_model: m, api_key_env: sk-1}`, /:4: .*not the key itself$/],
])("the mistake in %j is placed", (source, message) => {
  expect(() => new EvalFile("eval.yaml", source)).toThrow(message);
});

test("any damage to the example is read or placed, and nothing else is thrown", async () => {
  const source = example("eval.yaml");
  const place = fc.nat(source.length);
  const damage = fc.constantFrom("", ":", "- ", "\n", "{", '"', "*a", "&a ", "<<: ", "null", "[]", "? ");
  const property = fc.property(place, fc.nat(30), damage, (at, cut, text) => {
    try {
      new EvalFile("eval.yaml", source.slice(0, at) + text + source.slice(at + cut));
    } catch (error) {
      expect(error.message).toMatch(/^eval\.yaml:\d+: /);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test("the JSON Schema accepts the example, and refuses a misspelt field", () => {
  const validator = new Validator(evalJsonSchema(), "7");
  const spec = parse(example("eval.yaml"));
  expect(validator.validate(spec).errors).toEqual([]);
  expect(validator.validate({ ...spec, gate: { min_pas_rate: 1 } }).valid).toBe(false);
});

test("the example's labels are the simulation's truth", () => {
  const rows = parseCsv(example("labels.csv"), { columns: true });
  expect(rows.map(({ label }) => label)).toEqual(rows.map(({ output }) => (brokenRule(output) ? "fail" : "pass")));
});

test("printed text keeps its letters and loses what steers a terminal", () => {
  expect(printable("é 😀\u001b[2J\u009b\u202e\r\nb")).toBe("é 😀\uFFFD[2J\uFFFD\uFFFD  b");
});
