import { expect, it } from "vitest";
import { CaseFile } from "../../src/core/cases/case-file.ts";
import { choicesOf, previewOf, withUse } from "../../src/dashboard/datasets/columns.ts";

/** The first case, as the server reads the file under the upload form's choices. */
async function firstCase(filename, text, uses) {
  const file = new Blob([text]);
  const preview = await previewOf(file, filename);
  for (const [name, use] of Object.entries(uses)) {
    const position = preview.columns.findIndex((column) => column.name === name);
    expect(position, name).not.toBe(-1);
    preview.columns = withUse(preview.columns, position, use);
  }
  const batches = await Array.fromAsync(new CaseFile(filename, choicesOf(preview)).read(file.stream()));
  return JSON.parse(batches.flat()[0]);
}

it.each([
  ["a.csv", "input,output\nq,a", {}, { input: "q", output: "a" }],
  ["a.csv", "\uFEFFsep=;\r\nQuestion;Answer\r\nq;a\r\n", {}, { input: "q" }],
  ["a.csv", "Title\n\ninput,expected\nq,a", {}, { input: "q", expected: "a" }],
  ["a.csv", "input,output\nq,a", { output: "expected" }, { input: "q", expected: "a" }],
  ["a.csv", "input,label\nq,maybe", { label: "" }, { input: "q" }],
  ["a.csv", "input,text\nx,q", { text: "input" }, { input: "q" }],
  ["a.csv", "input,output,new\nq,a,b", { new: "output" }, { input: "q", outputs: { output: "a", new: "b" } }],
  ["a.csv", "input,label\nq,billing", { label: "slice" }, { input: "q", metadata: { label: "billing" } }],
  ["a.csv", "input,metadata\nq,billing", { metadata: "slice" }, { input: "q", metadata: { metadata: "billing" } }],
  ["a.csv", "question,context\nq,c", { question: "" }, { input: { question: "q", context: "c" } }],
  [
    "a.tsv",
    "What is 1 + 1?\t2\nWhat is 2 + 2?\t4",
    { column_2: "expected" },
    { input: "What is 1 + 1?", expected: "2" },
  ],
  [
    "a.json",
    '[\n {"prompt": "a } b", "x": {"y": 1}, "gold": 1}\n]',
    { gold: "expected" },
    { input: "a } b", expected: 1 },
  ],
  ["a.jsonl", '{"input": "q", "outputs": {"v": "a"}}\n{"input": "r"}', {}, { input: "q", outputs: { v: "a" } }],
])("the upload form's choices for %s %j, with %j, give the case that it showed", async (name, text, uses, expected) => {
  expect(await firstCase(name, text, uses)).toEqual(expected);
});
