// A pack is many small JSON records in one object, a line each. Erasing a record overwrites it with spaces, so the
// others keep their place.

import pLimit from "p-limit";
import type { ContentStore } from "./content-store.ts";
import { ApiError } from "./errors.ts";
import { newId } from "./ids.ts";
import { KB, MB, PLATFORM } from "./limits.ts";
import { logFault } from "./log.ts";

/** Where a record lies. `offset` and `length` are in bytes. */
export interface PackRef {
  path: string;
  offset: number;
  length: number;
}

/** An erasure rewrites its whole pack, so a pack is closed once it reaches this size. */
const PACK_BYTES = 1 * MB;
/** Reading past this many unwanted bytes is cheaper than a second request. */
const MAX_GAP_BYTES = 256 * KB;
/** Their waits add up to about twenty seconds, and R2 takes one write a second to a key. */
const ERASE_ATTEMPTS = 16;
const SPACE = 0x20;
const NEWLINE = 0x0a;

/** Writes the records to new objects whose paths start with `prefix`. Only one pack is in memory at a time. */
export async function writePack(store: ContentStore, prefix: string, records: unknown[]): Promise<PackRef[]> {
  const refs: PackRef[] = [];
  while (refs.length < records.length) {
    const path = prefix + newId("pack");
    let lines = "";
    for (let offset = 0; offset < PACK_BYTES && refs.length < records.length; ) {
      const line = JSON.stringify(records[refs.length]);
      const length = Buffer.byteLength(line);
      refs.push({ path, offset, length });
      lines += `${line}\n`;
      offset += length + 1;
    }
    await store.put(path, lines);
  }
  return refs;
}

/** The records in the order of `refs`, with null for an erased one. Neighbours share a read. */
export async function readPacked<T>(store: ContentStore, refs: PackRef[]): Promise<(T | null)[]> {
  const records = new Map<PackRef, T>();
  await pLimit(PLATFORM.connectionsAwaitingHeaders).map(spansOf(refs), async ({ path, offset, length, members }) => {
    const object = await store.bucket.get(store.key(path), { range: { offset, length } });
    if (!object) return;
    const bytes = Buffer.from(await object.arrayBuffer());
    for (const ref of members) {
      const start = ref.offset - offset;
      if (bytes[start] !== SPACE) records.set(ref, JSON.parse(bytes.toString("utf8", start, start + ref.length)));
    }
  });
  return refs.map((ref) => records.get(ref) ?? null);
}

function spansOf(refs: PackRef[]) {
  const spans: (PackRef & { members: PackRef[] })[] = [];
  for (const inPack of Map.groupBy(refs, ({ path }) => path).values()) {
    for (const ref of inPack.sort((a, b) => a.offset - b.offset)) {
      const span = spans.at(-1);
      if (span?.path === ref.path && ref.offset - span.offset - span.length <= MAX_GAP_BYTES) {
        span.length = ref.offset + ref.length - span.offset;
        span.members.push(ref);
      } else {
        spans.push({ ...ref, members: [ref] });
      }
    }
  }
  return spans;
}

/** The erasures under way in this isolate. Whichever wins the write to a pack carries out the others in it too. */
const underWay = new Set<{ key: string; ref: PackRef }>();

/** Erases one record, and the pack with its last record. Safe to repeat. */
export async function erasePacked(store: ContentStore, ref: PackRef): Promise<void> {
  const erasure = { key: store.key(ref.path), ref };
  underWay.add(erasure);
  try {
    for (let attempt = 0; attempt < ERASE_ATTEMPTS; attempt++) {
      if (await tryToErase(store.bucket, erasure.key, ref)) return;
      await scheduler.wait(Math.min(25 * 2 ** attempt, 2000) * (0.5 + Math.random()));
    }
  } finally {
    underWay.delete(erasure);
  }
  throw new ApiError("rate_limited", "Storage is too busy to erase this text now. Repeat the request.");
}

async function tryToErase(bucket: R2Bucket, key: string, ref: PackRef): Promise<boolean> {
  const object = await bucket.get(key);
  if (!object) return true;
  const bytes = await object.bytes();
  if (bytes[ref.offset] === SPACE) return true;
  for (const other of underWay) {
    if (other.key === key) bytes.fill(SPACE, other.ref.offset, other.ref.offset + other.ref.length);
  }
  try {
    if (bytes.some((byte) => byte !== SPACE && byte !== NEWLINE)) {
      // Without the condition, this write could bring back a record that another has just erased.
      return (await bucket.put(key, bytes, { onlyIf: { etagMatches: object.etag } })) !== null;
    }
    await bucket.delete(key);
    return true;
  } catch (error) {
    // R2 refuses a second write within a second by throwing.
    logFault("pack_rewrite_failed", error);
    return false;
  }
}
