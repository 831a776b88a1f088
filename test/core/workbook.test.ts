import { openAsBlob } from "node:fs";
import { expect, it } from "vitest";
import { asTextFile } from "../../src/core/cases/workbook.ts";
import { readFile } from "../support/case-file.ts";

// XlsxWriter wrote cases.xlsx and cases-1904.xlsx, and openpyxl wrote two-sheets.xlsx.
async function read(fixture, sheet?) {
  const { file, filename } = await asTextFile(await openAsBlob(`test/fixtures/${fixture}`), fixture, sheet);
  return readFile(await file.text(), { name: filename });
}

const AS_CSV = `input,expected
text,"say ""é"", then\nstop"
zip,00501
sum,0.3
share,15%
price,"1,234.50"
card,123456789012
flag,FALSE
default date,2026-03-01
own date,1 Mar 2026
time,09:30
,
formula,4
rich text,`;

it.each(["cases.xlsx", "cases-1904.xlsx"])("reads the one visible sheet of %s as its CSV", async (fixture) => {
  expect(await read(fixture)).toEqual(await readFile(AS_CSV));
});

it("reads one of several sheets only when it is named", async () => {
  await expect(read("two-sheets.xlsx")).rejects.toThrow('"Cases", "Labels". Name one');
  await expect(read("two-sheets.xlsx", "Lables")).rejects.toThrow('"Cases", "Labels". Name one');
  expect((await read("two-sheets.xlsx", "Labels")).cases).toEqual([
    { input: "a", output: "4", label: "pass" },
    { input: "b", output: "2026-03-01 9:30:00", label: "fail" },
  ]);
});

it("names a cell that has no value to give", async () => {
  await expect(read("cases.xlsx", "Broken")).rejects.toThrow("A2 holds the error #DIV/0!");
  await expect(read("two-sheets.xlsx", "Cases")).rejects.toThrow("B2 holds a formula that was never calculated");
});

it("refuses what is not a workbook that it can hold, and leaves other files alone", async () => {
  const file = new Blob(["input\na"]);
  expect((await asTextFile(file, "a.csv")).file).toBe(file);
  await expect(asTextFile(file, "a.csv", "Cases")).rejects.toThrow("Leave out the sheet");
  await expect(asTextFile(file, "a.XLSX")).rejects.toThrow("cannot be read as a workbook");
  await expect(asTextFile(new Blob([new Uint8Array(5 * 2 ** 20)]), "a.xlsx")).rejects.toThrow("over 4 MB");
});
