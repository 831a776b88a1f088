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
const LONGEST_TURN_MS = 5000;
const POLL_MS = 20;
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

interface Erasure {
  key: string;
  ref: PackRef;
}

// Requests in one isolate take turns at a pack, and each turn carries out all that wait. They share no promise,
// because the runtime may drop a request whose caller has gone, and then it would never settle.
const waiting = new Set<Erasure>();
const turnEndsAt = new Map<string, number>();

/** Erases one record, and the pack with its last record. Safe to repeat. */
export async function erasePacked(store: ContentStore, ref: PackRef): Promise<void> {
  const key = store.key(ref.path);
  const erasure = { key, ref };
  waiting.add(erasure);
  try {
    for (let attempt = 0; attempt < ERASE_ATTEMPTS; attempt++) {
      while (waiting.has(erasure) && Date.now() < (turnEndsAt.get(key) ?? 0)) await scheduler.wait(POLL_MS);
      if (waiting.has(erasure)) await takeTurn(store.bucket, key);
      if (!waiting.has(erasure)) return;
      await scheduler.wait(Math.min(25 * 2 ** attempt, 2000) * (0.5 + Math.random()));
    }
  } finally {
    waiting.delete(erasure);
  }
  throw new ApiError("rate_limited", "Storage is too busy to erase this text now. Repeat the request.");
}

async function takeTurn(bucket: R2Bucket, key: string): Promise<void> {
  turnEndsAt.set(key, Date.now() + LONGEST_TURN_MS);
  try {
    const object = await bucket.get(key);
    const erasures = [...waiting].filter((erasure) => erasure.key === key);
    if (object && !(await rewrite(bucket, object, erasures))) return;
    for (const erasure of erasures) waiting.delete(erasure);
  } catch (error) {
    // R2 refuses a second write within a second by throwing.
    logFault("pack_rewrite_failed", error);
  } finally {
    turnEndsAt.delete(key);
  }
}

/** False if the pack has changed since it was read: this write would bring back a record that was just erased. */
async function rewrite(bucket: R2Bucket, pack: R2ObjectBody, erasures: Erasure[]): Promise<boolean> {
  const bytes = await pack.bytes();
  for (const { ref } of erasures) bytes.fill(SPACE, ref.offset, ref.offset + ref.length);
  if (bytes.some((byte) => byte !== SPACE && byte !== NEWLINE)) {
    return (await bucket.put(pack.key, bytes, { onlyIf: { etagMatches: pack.etag } })) !== null;
  }
  await bucket.delete(pack.key);
  return true;
}
