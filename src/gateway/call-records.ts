// A production call's usage and log are stored before its reply ends, so a crash loses nothing that was answered, and
// the next request finds the log in whichever isolate it lands. Under load, calls that end together share one write.

import { eq } from "drizzle-orm";
import { MAX_UNSAVED_USAGE_ROWS } from "../core/limits.ts";
import type { Env } from "../platform/env.ts";
import { logFault } from "../platform/errors.ts";
import { type NewLog, storeLogs } from "../platform/log-store.ts";
import { rowExists } from "../platform/rows.ts";
import type { UsageRow } from "../platform/schema/models.ts";
import { type ProjectRow, workspaces } from "../platform/schema/tenancy.ts";
import { database, type Tenant } from "../platform/tenant.ts";
import { usageWrites } from "./usage-store.ts";

export interface CallRecord {
  /** A row for each model that may bill the call. */
  usage: UsageRow[];
  log: NewLog | null;
}

/** Records of one project that are written together, by whichever of their requests first finds room to. */
interface Group {
  key: string;
  records: CallRecord[];
  state: "open" | "writing" | "stored" | "failed";
  /** The runtime may drop the request that is writing, so nobody waits for it beyond this time. */
  deadline: number;
}

/** For each project. Calls that end while this many are under way form the next group. */
const WRITES_AT_ONCE = 2;
/** With a usage row for each model of a route, this many fit in D1's 2 MB for a bound value. */
const MAX_GROUP_SIZE = 400;
const MAX_WAIT_MS = 30_000;
const POLL_MS = 2;

const groups = new Set<Group>();
/** Usage that the database refused. Saving a row twice changes nothing, so any request may try again. */
const unsavedUsage = new Set<UsageRow>();

/** False if the log could not be stored. Traffic is no change of state, so it has no audit row. */
export async function recordCall(tenant: Tenant, project: ProjectRow, record: CallRecord): Promise<boolean> {
  if (await writeInGroup(tenant, project, record)) return true;
  // Alone, so that what is wrong with one record costs no other.
  try {
    await write(tenant, project, [record]);
    return true;
  } catch (error) {
    if (record.log) logFault("log_not_stored", error, { request_id: record.log.request_id });
  }
  for (const row of record.usage) {
    if (unsavedUsage.size < MAX_UNSAVED_USAGE_ROWS) unsavedUsage.add(row);
    else logFault("usage_dropped", null, { request_id: row.id });
  }
  await retryUnsavedUsage(tenant.env);
  return record.log === null;
}

/** Saves the usage that this isolate could not save before. */
export async function saveUnsavedUsage(env: Env): Promise<void> {
  const rows = [...unsavedUsage];
  if (rows.length === 0) return;
  const db = database(env);
  await db.batch(usageWrites(db, rows));
  for (const row of rows) unsavedUsage.delete(row);
}

function retryUnsavedUsage(env: Env): Promise<void> {
  return saveUnsavedUsage(env).catch((error) => logFault("usage_not_saved", error, { rows: unsavedUsage.size }));
}

/** It polls, because the runtime ends as hung a request that only awaits another's promise. */
async function writeInGroup(tenant: Tenant, project: ProjectRow, record: CallRecord): Promise<boolean> {
  const group = openGroup(`${tenant.workspaceId}/${project.id}`);
  group.records.push(record);
  const mustWait = () => group.state === "writing" || (group.state === "open" && !hasRoom(group.key));
  while (mustWait() && Date.now() < group.deadline) await scheduler.wait(POLL_MS);
  if (group.state !== "open") return group.state === "stored";

  group.state = "writing";
  group.deadline = Date.now() + MAX_WAIT_MS;
  const isStored = await write(tenant, project, group.records).then(
    () => true,
    () => false,
  );
  group.state = isStored ? "stored" : "failed";
  groups.delete(group);
  if (isStored) await retryUnsavedUsage(tenant.env);
  return isStored;
}

function openGroup(key: string): Group {
  for (const group of groups) {
    if (Date.now() > group.deadline) groups.delete(group);
    else if (group.key === key && group.state === "open" && group.records.length < MAX_GROUP_SIZE) return group;
  }
  const group: Group = { key, records: [], state: "open", deadline: Date.now() + MAX_WAIT_MS };
  groups.add(group);
  return group;
}

function hasRoom(key: string): boolean {
  return [...groups].filter((group) => group.key === key && group.state === "writing").length < WRITES_AT_ONCE;
}

/** The call's own settings may be seconds old, so the write asks again whether logging is on. */
async function write(tenant: Tenant, project: ProjectRow, records: CallRecord[]): Promise<void> {
  const { db, workspaceId } = tenant;
  const rows = records.flatMap(({ usage }) => usage);
  const logs = records.flatMap(({ log }) => log ?? []);
  const isLogging = rowExists(workspaces, eq(workspaces.id, workspaceId), eq(workspaces.request_logging, true));
  const wasLogged =
    logs.length > 0 &&
    (await storeLogs(tenant, project, logs, (writes) => db.batch([...writes, ...usageWrites(db, rows)]), isLogging));
  if (!wasLogged) await db.batch(usageWrites(db, rows));
}
