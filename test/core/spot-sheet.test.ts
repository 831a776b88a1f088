import { parse } from "csv-parse/sync";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { CaseFile } from "../../src/core/cases/case-file.ts";
import { readSheet, sheetHeader, sheetRows } from "../../src/core/spot/sheet.ts";

async function* bytesOf(text) {
  yield Buffer.from(text);
}
const read = (text) => readSheet(bytesOf(text), "sheet.csv");
const user = (content) => [{ role: "user", content }];
const item = (n, fields = {}) => ({
  item_id: `itm_${n}`,
  criterion: "Right?",
  prompt: user("Q"),
  answer: "A",
  ...fields,
});

/** As a spreadsheet saves the sheet once its labels are filled in. */
function filled(items, labelOf, delimiter = ",") {
  const [header, ...rows] = parse(sheetHeader(false) + sheetRows(items), { bom: true });
  const lines = [header, ...rows.map((row, n) => row.with(header.indexOf("label"), labelOf(n)))];
  return `\uFEFF${lines.map((row) => row.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(delimiter)).join("\r\n")}`;
}

test("labels come back whatever the answers hold, and no cell is a formula", async () => {
  const text = fc.string({ unit: fc.constantFrom(...'=+-@\t\r\n",; é😀a1') });
  const rows = fc.array(fc.tuple(text, text, fc.constantFrom("Pass", " y", "TRUE", "n", "FAIL", "0", "")), {
    minLength: 1,
  });
  const property = fc.asyncProperty(rows, fc.constantFrom(",", ";", "\t"), async (given, delimiter) => {
    const items = given.map(([prompt, answer], n) => item(n, { prompt: user(prompt), answer, expected: answer }));
    const cells = parse(sheetRows(items), { record_delimiter: "\r\n" }).flat();
    expect(cells.filter((cell) => /^\s*[=+\-@]/.test(cell))).toEqual([]);
    const { labels, faults } = await read(filled(items, (n) => given[n][2], delimiter));
    const expected = given.flatMap(([, , word], n) =>
      word ? [[`itm_${n}`, /p|y|t/i.test(word) ? "pass" : "fail"]] : [],
    );
    expect([labels.map(({ item_id, verdict }) => [item_id, verdict]), faults]).toEqual([expected, []]);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("a faulty row is named, and the others are kept", async () => {
  const rows = [
    "itm_1,b,Too long",
    "itm_2,maybe,",
    ",pass,",
    "itm_3,pass",
    "itm_4,pass,",
    "itm_4,fail,",
    "itm_5,tie,",
    "itm_5,Tie,",
  ];
  const { labels, faults } = await read(["Item_ID,Label,critique", ...rows].join("\n"));
  expect(labels).toEqual([
    { line: 2, item_id: "itm_1", verdict: "B", critique: "Too long" },
    { line: 8, item_id: "itm_5", verdict: "tie" },
  ]);
  expect(faults.map(({ line, message }) => `${line} ${message}`).sort()).toEqual(
    [/^3 .*"maybe"/, /^4 .*item_id/, /^5 .*2 cells/, /^7 Line 6/].map((pattern) => expect.stringMatching(pattern)),
  );
  expect((await read("input,output\nQ,A")).faults).toEqual([
    { line: 1, message: expect.stringContaining("item_id, label") },
  ]);
});

test("notes in an unnamed column are ignored, and a sheet that is not read to its end says so", async () => {
  const sheet = (rowOf) => ["item_id,label,", ...Array.from({ length: 100 }, (_, n) => rowOf(n))].join("\n");
  const noted = await read(sheet((n) => `itm_${n},pass,${n % 4 === 0 ? "Unsure" : ""}`));
  expect([noted.labels.length, noted.faults]).toEqual([100, []]);

  const unread = { line: 21, message: expect.stringContaining("rest of the sheet was not read") };
  const short = (count) => read(sheet((n) => (n < count ? `itm_${n}` : `itm_${n},pass,`)));
  expect((await short(20)).faults.at(-1)).toEqual(unread);
  expect((await read(sheet((n) => `itm_${n},pass,${n === 19 ? '"' : ""}`))).faults.at(-1)).toEqual(unread);
  const { labels, faults } = await short(19);
  expect([labels.length, faults.length]).toEqual([81, 19]);
});

test("the critiques of rows that agree are joined", async () => {
  const { labels } = await read("item_id,label,critique\nitm_1,n,\nitm_1,n,Vague\nitm_1,n,Long\nitm_1,n,Vague");
  expect(labels).toEqual([{ line: 2, item_id: "itm_1", verdict: "fail", critique: "Vague\nLong" }]);
});

test("a filled sheet is a file of labelled cases", async () => {
  const conversation = [{ role: "system", content: "Be\nbrief." }, ...user("Q")];
  const lookalike = '{"answer": "4", "context": "x"}';
  const items = [
    item(1, { prompt: conversation, context: ["A passage"], rubric: "Cites it" }),
    item(2, { prompt: user(JSON.stringify(conversation)), answer: lookalike }),
  ];
  const batches = await Array.fromAsync(new CaseFile("sheet.csv").read(bytesOf(filled(items, (n) => ["y", "n"][n]))));
  expect(batches.flat().map((json) => JSON.parse(json))).toEqual([
    { input: conversation, output: { context: ["A passage"], answer: "A" }, rubric: "Cites it", label: "pass" },
    { input: items[1].prompt, output: { context: [], answer: lookalike }, label: "fail" },
  ]);
});
