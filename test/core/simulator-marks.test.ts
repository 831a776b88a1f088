import * as fc from "fast-check";
import { expect, test } from "vitest";
import { marksIn, raw, rawText } from "../../src/simulator/marks.ts";

test("a raw mark carries any text, in letters alone", () => {
  const roundTrips = (text) => {
    const [mark] = marksIn(`before ${raw(text)} after`);
    expect(rawText(mark.value)).toBe(text);
  };
  fc.assert(fc.property(fc.string({ unit: "grapheme", minLength: 1 }), roundTrips), { seed: 1 });
});
