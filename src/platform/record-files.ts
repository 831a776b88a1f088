import { eq, lt, type SQL, sql } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import pLimit from "p-limit";
import { KB, MB, PLATFORM } from "../core/limits.ts";
import type { Region } from "../core/run/model-pin.ts";
import { ContentStore } from "./content-store.ts";
import type { Env } from "./env.ts";
import { ApiError, logFault } from "./errors.ts";
import { DEFAULT_WORKSPACE_ID, fromNow, newId, now } from "./ids.ts";
import { isShareSpent } from "./query-budget.ts";
import { pendingPacks } from "./schema/content.ts";
import { database, type Tenant, tenantOf } from "./tenant.ts";

// A record file is many small JSON records in one object, a line each. Erasing a record overwrites it with spaces, so the
// others keep their place.

/** Where a record lies. `offset` and `length` are in bytes. */
export interface RecordRef {
  path: string;
  offset: number;
  length: number;
}

/** An erasure rewrites its whole file, so a file is closed once it reaches this size. */
const FILE_BYTES = 1 * MB;
/** Reading past this many unwanted bytes is cheaper than a second request. */
const MAX_GAP_BYTES = 256 * KB;
/** Their waits add up to about twenty seconds, and R2 takes one write a second to a key. */
const ERASE_ATTEMPTS = 16;
const LONGEST_LOCK_MS = 5000;
const POLL_MS = 20;
const SPACE = 0x20;
const NEWLINE = 0x0a;

/** Writes the records to new objects whose paths start with `prefix`. Only one file is in memory at a time. */
export async function writeRecords(store: ContentStore, prefix: string, records: unknown[]): Promise<RecordRef[]> {
  const refs: RecordRef[] = [];
  while (refs.length < records.length) {
    const path = prefix + newId("pack");
    let lines = "";
    for (let offset = 0; offset < FILE_BYTES && refs.length < records.length; ) {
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
export async function readRecords<T>(store: ContentStore, refs: RecordRef[]): Promise<(T | null)[]> {
  const records = new Map<RecordRef, T>();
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

function spansOf(refs: RecordRef[]) {
  const spans: (RecordRef & { members: RecordRef[] })[] = [];
  for (const inFile of Map.groupBy(refs, ({ path }) => path).values()) {
    for (const ref of inFile.sort((a, b) => a.offset - b.offset)) {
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
  refs: RecordRef[];
}

// One request in an isolate rewrites a file at a time, for all the erasures that are waiting. They share no promise,
// because the runtime may drop a request whose caller has gone, and then it would never settle.
const waiting = new Set<Erasure>();
const lockedUntil = new Map<string, number>();

/** Erases the records, and a file with its last record. Safe to repeat. */
export async function eraseRecords(store: ContentStore, refs: RecordRef[]): Promise<void> {
  const byFile = Map.groupBy(refs, ({ path }) => store.key(path));
  await pLimit(PLATFORM.connectionsAwaitingHeaders).map(byFile, ([key, refs]) => eraseInFile(store, { key, refs }));
}

async function eraseInFile(store: ContentStore, erasure: Erasure): Promise<void> {
  const { key } = erasure;
  waiting.add(erasure);
  try {
    for (let attempt = 0; attempt < ERASE_ATTEMPTS; attempt++) {
      while (waiting.has(erasure) && Date.now() < (lockedUntil.get(key) ?? 0)) await scheduler.wait(POLL_MS);
      if (waiting.has(erasure)) await eraseWaiting(store.bucket, key);
      if (!waiting.has(erasure)) return;
      await scheduler.wait(Math.min(25 * 2 ** attempt, 2000) * (0.5 + Math.random()));
    }
  } finally {
    waiting.delete(erasure);
  }
  throw new ApiError("rate_limited", "Storage is too busy to erase this text now. Repeat the request.");
}

async function eraseWaiting(bucket: R2Bucket, key: string): Promise<void> {
  lockedUntil.set(key, Date.now() + LONGEST_LOCK_MS);
  try {
    const object = await bucket.get(key);
    const erasures = [...waiting].filter((erasure) => erasure.key === key);
    if (object && !(await rewrite(bucket, object, erasures))) return;
    for (const erasure of erasures) waiting.delete(erasure);
  } catch (error) {
    // R2 refuses a second write within a second by throwing.
    logFault("record_rewrite_failed", error);
  } finally {
    lockedUntil.delete(key);
  }
}

/** False if the file has changed since it was read: this write would bring back a record that was just erased. */
async function rewrite(bucket: R2Bucket, file: R2ObjectBody, erasures: Erasure[]): Promise<boolean> {
  const bytes = await file.bytes();
  for (const ref of erasures.flatMap(({ refs }) => refs)) bytes.fill(SPACE, ref.offset, ref.offset + ref.length);
  if (bytes.some((byte) => byte !== SPACE && byte !== NEWLINE)) {
    return (await bucket.put(file.key, bytes, { onlyIf: { etagMatches: file.etag } })) !== null;
  }
  await bucket.delete(file.key);
  return true;
}

// R2 and D1 share no transaction, and text that no row points to could never be erased. So text is announced in D1
// before it is written, and the batch that stores its rows withdraws the announcement.

/** Longer than any request that writes records can live. */
const ABANDONED_AFTER_MS = 60 * 60_000;
const SWEEP_SIZE = 100;

interface Write {
  region: Region;
  folder: string;
  records: unknown[];
  /** A condition that is checked before any text is written. */
  onlyIf?: SQL | undefined;
}

/**
 * Writes the records under `folder`, and calls `save`, which must put `adopt` in the batch that stores the refs. If
 * that batch does not land the text is deleted: at once after an error, and by the sweep after a crash. False if
 * `onlyIf` did not hold.
 */
export async function storeRecords(
  tenant: Tenant,
  { region, folder, records, onlyIf = sql`true` }: Write,
  save: (refs: RecordRef[], adopt: BatchItem<"sqlite">) => Promise<unknown>,
): Promise<boolean> {
  const { db, env, workspaceId } = tenant;
  const store = new ContentStore(tenant, region);
  const prefix = `${folder}/${newId("write")}/`;
  const announcement = eq(pendingPacks.prefix, prefix);
  const { meta } = await db
    .insert(pendingPacks)
    .select(sql`select ${prefix}, ${workspaceId}, ${region}, ${now()} where ${onlyIf}`);
  if (meta.changes === 0) return false;
  try {
    await save(await writeRecords(store, prefix, records), db.delete(pendingPacks).where(announcement));
    return true;
  } catch (error) {
    // A batch can land and still report a failure. Then the announcement is gone, and the text stays.
    await discard(env, await db.select().from(pendingPacks).where(announcement));
    throw error;
  }
}

/** Writes to the database and the global bucket as a log would, and takes it back. Throws if either refuses. */
export async function tryWriting(env: Env): Promise<void> {
  const tenant = tenantOf(env, DEFAULT_WORKSPACE_ID);
  await storeRecords(
    tenant,
    { region: "global", folder: "health", records: ["x".repeat(16 * KB)] },
    async (refs, adopt) => {
      for (const { path } of refs) await new ContentStore(tenant, "global").deleteAll(path);
      await tenant.db.batch([adopt]);
    },
  );
}

/** A write that has the next sweep delete a whole file. Commit it with the change that drops the last ref to it. */
export function abandonRecords({ db, workspaceId }: Tenant, region: Region, path: string): BatchItem<"sqlite"> {
  const started_at = fromNow(-ABANDONED_AFTER_MS);
  return db.insert(pendingPacks).values({ prefix: path, workspace_id: workspaceId, region, started_at });
}

/** Deletes the text of writes that crashed before they stored their rows. */
export async function sweepPendingRecords(env: Env): Promise<void> {
  const isAbandoned = lt(pendingPacks.started_at, fromNow(-ABANDONED_AFTER_MS));
  await discard(env, await database(env).select().from(pendingPacks).where(isAbandoned).limit(SWEEP_SIZE));
}

async function discard(env: Env, pending: (typeof pendingPacks.$inferSelect)[]): Promise<void> {
  for (const { prefix, workspace_id, region } of pending) {
    if (isShareSpent(env)) return;
    try {
      await new ContentStore(tenantOf(env, workspace_id), region).deleteAll(prefix);
      await database(env).delete(pendingPacks).where(eq(pendingPacks.prefix, prefix));
    } catch (error) {
      logFault("record_discard_failed", error, { workspace: workspace_id });
    }
  }
}
