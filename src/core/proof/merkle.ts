// The Merkle tree of RFC 9162, section 2.1. Entries and nodes are 32 bytes in lowercase hex.
import { sha256Hex } from "../digest.ts";

export const HASH_PATTERN = /^[0-9a-f]{64}$/;

export interface TreeHead {
  size: number;
  root: string;
}

/** Gives the hash of the complete subtree over the `width` entries from `start`. `width` is a power of two. */
export type Subtrees = (start: number, width: number) => string;

function leafHash(entry: string): string {
  return sha256Hex(Buffer.from(`00${entry}`, "hex"));
}

export function parentHash(left: string, right: string): string {
  return sha256Hex(Buffer.from(`01${left}${right}`, "hex"));
}

/** Subtrees hashed from the entries themselves. */
export function subtreesOver(entries: string[]): Subtrees {
  return function subtree(start, width): string {
    if (width === 1) return leafHash(entries[start] ?? "");
    return parentHash(subtree(start, width / 2), subtree(start + width / 2, width / 2));
  };
}

/** The largest power of two below `size`, or 1. */
function leftWidth(size: number): number {
  let width = 1;
  while (width * 2 < size) width *= 2;
  return width;
}

function isPowerOfTwo(size: number): boolean {
  return size === leftWidth(size + 1);
}

/** MTH(D[start:end]). */
function rangeHash(subtrees: Subtrees, start: number, end: number): string {
  if (isPowerOfTwo(end - start)) return subtrees(start, end - start);
  const width = leftWidth(end - start);
  return parentHash(subtrees(start, width), rangeHash(subtrees, start + width, end));
}

export function treeHead(subtrees: Subtrees, size: number): TreeHead {
  return { size, root: size === 0 ? sha256Hex("") : rangeHash(subtrees, 0, size) };
}

/** PATH of section 2.1.3.1, for the entry at `index`, from 0. */
export function inclusionPath(subtrees: Subtrees, index: number, size: number): string[] {
  const path: string[] = [];
  for (let start = 0, end = size; end - start > 1; ) {
    const split = start + leftWidth(end - start);
    path.unshift(index < split ? rangeHash(subtrees, split, end) : rangeHash(subtrees, start, split));
    [start, end] = index < split ? [start, split] : [split, end];
  }
  return path;
}

/** PROOF of section 2.1.4.1, for 0 < `oldSize` ≤ `size`. */
export function consistencyPath(subtrees: Subtrees, oldSize: number, size: number): string[] {
  const path: string[] = [];
  let [start, end] = [0, size];
  while (oldSize < end) {
    const split = start + leftWidth(end - start);
    path.unshift(oldSize <= split ? rangeHash(subtrees, split, end) : rangeHash(subtrees, start, split));
    [start, end] = oldSize <= split ? [start, split] : [split, end];
  }
  return start === 0 ? path : [rangeHash(subtrees, start, end), ...path];
}

const half = (index: number) => Math.floor(index / 2);

/**
 * The loop that sections 2.1.3.2 and 2.1.4.2 share. It climbs from node `index` of a level whose last node is `last`,
 * and gives the root, and the root of the tree that ends with that node. Undefined if the path has the wrong length.
 */
function climb(node: string, index: number, last: number, path: string[]) {
  let [root, prefixRoot] = [node, node];
  for (const sibling of path) {
    if (last === 0 || !HASH_PATTERN.test(sibling)) return undefined;
    if (index % 2 === 1 || index === last) {
      [root, prefixRoot] = [parentHash(sibling, root), parentHash(sibling, prefixRoot)];
      while (index % 2 === 0) [index, last] = [half(index), half(last)];
    } else {
      root = parentHash(root, sibling);
    }
    [index, last] = [half(index), half(last)];
  }
  return last === 0 ? { root, prefixRoot } : undefined;
}

export function provesInclusion(path: string[], entry: string, index: number, { size, root }: TreeHead): boolean {
  if (index < 0 || index >= size || !HASH_PATTERN.test(entry)) return false;
  return climb(leafHash(entry), index, size - 1, path)?.root === root;
}

/** Whether the tree `later` starts with every entry of the tree `earlier`. */
export function provesConsistency(path: string[], earlier: TreeHead, later: TreeHead): boolean {
  if (earlier.size < 1 || earlier.size > later.size) return false;
  if (earlier.size === later.size) return path.length === 0 && earlier.root === later.root;
  const [node = "", ...siblings] = isPowerOfTwo(earlier.size) ? [earlier.root, ...path] : path;
  let [index, last] = [earlier.size - 1, later.size - 1];
  while (index % 2 === 1) [index, last] = [half(index), half(last)];
  const roots = HASH_PATTERN.test(node) ? climb(node, index, last, siblings) : undefined;
  return roots?.prefixRoot === earlier.root && roots.root === later.root;
}
