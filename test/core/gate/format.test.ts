import * as fc from "fast-check";
import { XMLParser, XMLValidator } from "fast-xml-parser";
import { marked } from "marked";
import { expect, test } from "vitest";
import { decideGate } from "../../../src/core/gate/decide.ts";
import { gateJUnit, gateMarkdown } from "../../../src/core/gate/format.ts";
import { FAIL, finishedRun, PASS } from "../../support/runs.ts";

const SEEDED = { seed: 7, numRuns: 150 };

const PIECES = [
  ..."\\`*_~|[]()<>&\"'#!-\n\r a",
  "https://example.com",
  "www.example.com",
  "a@example.com",
  "<b>",
  "&lt;",
  "]]>",
];
const markup = fc.array(fc.constantFrom(...PIECES), { maxLength: 8 }).map((pieces) => `x${pieces.join("")}x`);

function rendered(label, format) {
  const { run, gate } = finishedRun(
    [
      [80, PASS],
      [20, FAIL],
    ],
    { labels: [label], name: label },
  );
  return format(run, gate({ min_pass_rate: 0.5, min_observed_pass_rate: 0.9, min_win_rate: 0.5 }));
}

function suiteOf(xml) {
  expect(XMLValidator.validate(xml)).toBe(true);
  const options = { ignoreAttributes: false, attributeNamePrefix: "", htmlEntities: true };
  return new XMLParser(options).parse(xml).testsuites.testsuite;
}

test("Markdown has the decision, a row for each check, and each unmet check's reason once", () => {
  const markdown = rendered("gpt", gateMarkdown);
  expect(markdown).toMatch(/^## Assay gate: fail\n/);
  expect(markdown).toContain("| min_observed_pass_rate | gpt | at least 0.9 | 0.800 | 0.711 to 0.867 | fail |");
  expect(markdown).toContain("| min_win_rate | gpt | at least 0.5 | none | none | refused |");
  for (const words of ["below the required 0.9", "no candidate"]) expect(markdown.split(words)).toHaveLength(2);
});

test("no name changes the structure of the Markdown", async () => {
  const tagsOf = (label) => marked.parse(rendered(label, gateMarkdown)).match(/<[^>]*>/g);
  const plain = tagsOf("plain");
  await fc.assert(
    fc.property(markup, (label) => void expect(tagsOf(label)).toEqual(plain)),
    SEEDED,
  );
});

test("JUnit has a case for each check, and all but a pass is a failure", () => {
  const suite = suiteOf(rendered("gpt", gateJUnit));
  expect(suite).toMatchObject({ tests: "3", failures: "2" });
  expect(suite.testcase.map(({ name, failure }) => [name, failure?.type])).toEqual([
    ["min_pass_rate at least 0.5", undefined],
    ["min_observed_pass_rate at least 0.9", "fail"],
    ["min_win_rate at least 0.5", "refused"],
  ]);
});

test.each([
  ["RUNNING", "pending"],
  ["CANCELLED", "refused"],
  ["DONE", "refused"],
])("a %s run without checks is a failure in JUnit", (status, type) => {
  const { run, tally } = finishedRun([[1, PASS]]);
  const suite = suiteOf(gateJUnit(run, decideGate({ spec: run, status, tally }, {})));
  expect(suite).toMatchObject({ tests: "1", failures: "1", testcase: { failure: { type } } });
});

test("every name survives JUnit unchanged, but for what XML cannot carry", async () => {
  const nameOf = (label) => suiteOf(rendered(label, gateJUnit)).testcase[0].classname;
  await fc.assert(
    fc.property(markup, (label) => nameOf(label) === label),
    SEEDED,
  );
  expect(nameOf("é😀\u0000\u001b\ud800\uffff")).toBe(`é😀${"\uFFFD".repeat(4)}`);
});
