import * as fc from "fast-check";
import { expect, it } from "vitest";
import { canonicalJson } from "../../../src/core/digest.ts";
import { LineageHasher } from "../../../src/core/proof/bundle.ts";
import { splitBundle } from "../../../src/core/proof/verify/split.ts";
import { sourceOf } from "../../support/bundles.ts";
import { jcs, jcsDigest } from "../../support/rfc.ts";

const STRUCTURE = [...'"\\,:[]{} \n'];
const text = fc.string({
  unit: fc.constantFrom(...STRUCTURE, "a", "é", "😀", "\ufeff", "\ufb33", "\0", "9", "lineage"),
});
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(text, fc.double({ noNaN: true, noDefaultInfinity: true }), fc.boolean(), fc.constant(null)),
    fc.array(tie("json"), { maxLength: 3 }),
    fc.dictionary(text, tie("json"), { maxKeys: 3 }),
  ),
}));
const document = fc.record({
  before: json,
  samples: fc.record({ lineage: fc.array(json), count: json }),
  lineage: json,
});
const chunkSize = fc.integer({ min: 1, max: 40 });

async function reassembled(source) {
  const lineage = [];
  const outline = await splitBundle(source(), () => (entry) => lineage.push(entry));
  if (lineage.length > 0) outline.samples.lineage = lineage;
  return outline;
}

it("reads what JSON.parse reads, wherever the chunks end", async () => {
  const property = fc.asyncProperty(document, chunkSize, fc.nat(2), async (value, size, indent) => {
    const written = JSON.stringify(value, null, indent);
    expect(await reassembled(sourceOf(written, size))).toEqual(JSON.parse(written));
  });
  await fc.assert(property, { seed: 3 });
});

it("accepts no text that JSON.parse refuses or reads otherwise", async () => {
  const written = '{"a":[1],"samples":{"lineage":[{"b":"c\\""},[2],3],"d":{}},"e":[]}';
  for (let at = 0; at <= written.length; at++) {
    for (const [inserted, removed] of [
      ["", 1],
      ...STRUCTURE.flatMap((each) => [
        [each, 0],
        [each, 1],
      ]),
    ]) {
      const damaged = written.slice(0, at) + inserted + written.slice(at + removed);
      const outcomes = await Promise.allSettled([
        reassembled(sourceOf(damaged, 7)),
        (async () => JSON.parse(damaged))(),
      ]);
      expect(outcomes[0].value, damaged).toEqual(outcomes[1].value);
    }
  }
});

it("refuses bytes that are not UTF-8", async () => {
  await expect(splitBundle([Buffer.from('"\xff"', "latin1")], () => () => {})).rejects.toThrow(/JSON in UTF-8/);
});

it("hashes a lineage entry by entry as RFC 8785 hashes the whole list", () => {
  const property = fc.property(fc.array(json), (entries) => {
    const hasher = new LineageHasher();
    expect(entries.map((entry) => hasher.add(entry))).toEqual(entries.map(jcs));
    expect([canonicalJson(entries), hasher.digest()]).toEqual([jcs(entries), jcsDigest(entries)]);
  });
  fc.assert(property, { seed: 4 });
});

it("writes RFC 8785 at any width and depth, and refuses a number that it cannot write", () => {
  const key = fc.oneof(text, fc.nat().map(String), fc.constantFrom("__proto__", "toJSON", "length"));
  const wide = fc.dictionary(key, json, { maxKeys: 300, size: "max" });
  fc.assert(
    fc.property(wide, (value) => canonicalJson(value) === jcs(value)),
    { seed: 5 },
  );
  const deep = JSON.parse(`${'{"a":['.repeat(100)}-0${"]}".repeat(100)}`);
  const long = Array.from({ length: 200_000 }, (_, n) => n / 7);
  expect(canonicalJson([deep, long]) === jcs([deep, long])).toBe(true);
  expect(canonicalJson({ b: undefined, a: [undefined] })).toBe('{"a":[null]}');
  for (const number of ["1e999", "-1e999"]) expect(() => canonicalJson(JSON.parse(`{"a":[${number}]}`))).toThrow();
});

it("hashes a lineage that is longer than the pieces in which it is gathered", () => {
  const entries = Array.from({ length: 500 }, (_, index) => ({ index, text: "é😀".repeat(index) }));
  const hasher = new LineageHasher();
  for (const entry of entries) hasher.add(entry);
  expect([hasher.digest(), hasher.digest()]).toEqual([jcsDigest(entries), jcsDigest(entries)]);
});
