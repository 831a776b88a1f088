import * as fc from "fast-check";
import { expect, it } from "vitest";
import {
  consistencyPath,
  inclusionPath,
  provesConsistency,
  provesInclusion,
  subtreesOver,
  treeHead,
} from "../../../src/core/proof/merkle.ts";
import { jcsDigest, MTH, PATH, PROOF } from "../../support/rfc.ts";

const entries = Array.from({ length: 200 }, (_, index) => jcsDigest(index));
const subtrees = subtreesOver(entries);
const head = (size) => treeHead(subtrees, size);
const STRANGER = jcsDigest("stranger");

const sizeAndIndex = fc.integer({ min: 1, max: 199 }).chain((size) => fc.tuple(fc.constant(size), fc.nat(size - 1)));

/** The path with each hash replaced or dropped in turn, and with one more at either end. */
const spoiled = (path) => [
  ...path.flatMap((_, at) => [path.with(at, STRANGER), path.toSpliced(at, 1), path.with(at, `${path[at]}zz`)]),
  [...path, STRANGER],
  [STRANGER, ...path],
];

it("gives the roots and proofs that RFC 9162 defines, for every tree of up to 33 entries", () => {
  expect(head(0).root).toBe(MTH([]));
  for (let size = 1; size <= 33; size++) {
    const D = entries.slice(0, size);
    expect(head(size).root).toBe(MTH(D));
    for (let index = 0; index < size; index++) {
      const [path, proof] = [PATH(index, D), PROOF(index + 1, D)];
      expect(inclusionPath(subtrees, index, size)).toEqual(path);
      expect(consistencyPath(subtrees, index + 1, size)).toEqual(proof);
      expect(provesInclusion(path, D[index], index, head(size))).toBe(true);
      expect(provesConsistency(proof, head(index + 1), head(size))).toBe(true);
    }
  }
});

it("accepts an inclusion proof for its own entry, position and root alone", () => {
  const property = fc.property(sizeAndIndex, ([size, index]) => {
    const [path, entry, tree] = [inclusionPath(subtrees, index, size), entries[index], head(size)];
    expect(provesInclusion(path, entry, index, tree)).toBe(true);
    expect(provesInclusion(path, STRANGER, index, tree)).toBe(false);
    expect(provesInclusion(path, entry, index, head(size + 1))).toBe(false);
    for (const other of [index - 1, index + 1, size]) expect(provesInclusion(path, entry, other, tree)).toBe(false);
    for (const other of spoiled(path)) expect(provesInclusion(other, entry, index, tree)).toBe(false);
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});

it("accepts a consistency proof only when the earlier tree is a prefix of the later", () => {
  const property = fc.property(sizeAndIndex, fc.nat(), ([size, index], pick) => {
    const [earlier, later] = [head(index + 1), head(size)];
    const path = consistencyPath(subtrees, earlier.size, size);
    expect(provesConsistency(path, earlier, later)).toBe(true);
    for (const other of spoiled(path)) expect(provesConsistency(other, earlier, later)).toBe(false);
    expect(provesConsistency(path, head(size + 1), later)).toBe(false);
    const fork = subtreesOver(entries.with(pick % earlier.size, STRANGER));
    expect(provesConsistency(consistencyPath(fork, earlier.size, size), earlier, treeHead(fork, size))).toBe(false);
  });
  fc.assert(property, { seed: 2, numRuns: 30 });
});
