import * as fc from "fast-check";
import { expect, it } from "vitest";
import { HEAD_LENGTH } from "../../src/core/cases/table-layout.ts";
import { InputError } from "../../src/core/input.ts";
import { readFile } from "../support/case-file.ts";

const RUNS = { seed: 7, numRuns: 150 };

const SYNTAX = [..."\"\\,;\t|\n {}[]:'#é😀", "\n{", '""', "input", "9007199254740993"];
const text = fc
  .array(fc.oneof(fc.constantFrom(...SYNTAX), fc.string({ maxLength: 3 })), { maxLength: 8 })
  .map((it) => it.join(""));
const filled = text.map((it) => `x${it}`);
// V8's JSON.parse can take an escaped key for one with a backslash that it parsed earlier, so keys have none.
const key = text.map((it) => it.replaceAll("\\", "/"));
const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1, maxLength: 6 });
const lineEnd = fc.constantFrom("\n", "\r\n", "\r");

/** A file's head is read in one piece, so a first case this long makes the readers meet every later cut. */
const FILLER = "x".repeat(HEAD_LENGTH);
const afterHead = (lengths) => [HEAD_LENGTH, ...Array(400).fill(lengths).flat()];

const STYLES = {
  lines: (rows) => rows.map((row) => JSON.stringify(row)).join("\n"),
  indented: (rows) => rows.map((row) => JSON.stringify(row, null, 1)).join(""),
  list: (rows) => JSON.stringify(rows),
  indentedList: (rows) => JSON.stringify(rows, null, 2),
};

function table(rows, delimiter, quotesAll) {
  const needsQuotes = (cell) => quotesAll || cell.includes(delimiter) || /["\n]/.test(cell);
  const written = (cell) => (needsQuotes(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  return [Object.keys(rows[0]), ...rows.map(Object.values)]
    .map((cells) => cells.map(written).join(delimiter))
    .join("\n");
}

it("reads back any JSON cases, in any style and chunks", async () => {
  const value = fc.oneof(
    text,
    fc.integer(),
    fc.array(text),
    fc.dictionary(key, fc.array(fc.dictionary(key, text, { maxKeys: 2 }), { maxLength: 2 }), { maxKeys: 2 }),
  );
  const row = fc.record({ input: fc.oneof(text, fc.dictionary(key, value, { maxKeys: 2 })), expected: value });
  const style = fc.constantFrom(...Object.values(STYLES));
  const property = fc.asyncProperty(
    fc.array(row, { maxLength: 4 }),
    style,
    lineEnd,
    cuts,
    async (rest, write, end, lengths) => {
      const rows = [{ input: FILLER }, ...rest];
      const { cases } = await readFile(write(rows).replaceAll("\n", end), { cuts: afterHead(lengths) });
      expect(JSON.stringify(cases.slice(1))).toBe(JSON.stringify(rest));
    },
  );
  await fc.assert(property, RUNS);
});

it("reads back any table, with the digest of the same cases in JSONL", async () => {
  const rows = fc.array(fc.record({ input: filled, expected: filled }), { minLength: 1, maxLength: 5 });
  const form = fc.record({
    delimiter: fc.constantFrom(...",;\t|"),
    quotesAll: fc.boolean(),
    end: lineEnd,
    isLong: fc.boolean(),
    isVariable: fc.boolean(),
  });
  const property = fc.asyncProperty(
    rows,
    form,
    cuts,
    async (short, { delimiter, quotesAll, end, isLong, isVariable }, lengths) => {
      const cases = isLong ? [{ input: FILLER, expected: "x" }, ...short] : short;
      const written = isVariable ? cases.map(({ input, expected }) => ({ a: input, b: expected })) : cases;
      const content = `\uFEFF${table(written, delimiter, quotesAll).replaceAll("\n", end)}`;
      const read = await readFile(content, { cuts: isLong ? afterHead(lengths) : lengths });
      expect(read.cases).toEqual(isVariable ? written.map((input) => ({ input })) : cases);
      expect(read.digest).toBe((await readFile(STYLES.lines(written))).digest);
    },
  );
  await fc.assert(property, RUNS);
});

it("gives damaged files the same cases or the same refusal in any chunks, and never crashes", async () => {
  const rows = [FILLER, "a, b", 'c "d"\ne', "f"].map((input) => ({ input, expected: "é" }));
  const file = fc.constantFrom(
    ...Object.values(STYLES).map((write) => write(rows)),
    table(rows, ",", false),
    table(rows, "\t", true),
  );
  const edits = fc.array(fc.tuple(fc.nat(150), fc.nat(3), fc.constantFrom("", ...SYNTAX)), {
    minLength: 1,
    maxLength: 4,
  });
  const outcome = (reading) =>
    reading.then(
      ({ digest }) => digest,
      (error) => (error instanceof InputError ? error.message : Promise.reject(error)),
    );
  const property = fc.asyncProperty(file, edits, cuts, async (sound, damage, lengths) => {
    const content = damage.reduce(
      (it, [back, cut, added]) => it.slice(0, it.length - back - cut) + added + it.slice(it.length - back),
      sound,
    );
    expect(await outcome(readFile(content, { cuts: afterHead(lengths) }))).toBe(await outcome(readFile(content)));
  });
  await fc.assert(property, RUNS);
});

it("never loses or merges the sound lines around a JSONL line that was cut short", async () => {
  const property = fc.asyncProperty(text, fc.nat(), async (input, cut) => {
    const line = JSON.stringify({ input, expected: [{ a: input }] });
    const content = [
      '{"input":"a"}',
      line.slice(0, 1 + (cut % (line.length - 1))),
      '{"input":"b"}',
      '{"input":4}',
    ].join("\n");
    const { details } = await readFile(content).catch((error) => error);
    expect(details.map((fault) => fault.line)).toEqual([2, 4]);
  });
  await fc.assert(property, RUNS);
});
