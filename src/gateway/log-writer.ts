// A log takes three writes, which cost ten times the rest of a call. Under `assay serve` one isolate takes every
// request, so logs can wait here for a group and still be found by whoever asks next. On Cloudflare that request may
// reach another isolate, where an erasure would miss the log: there each is stored before its reply ends.

import { waitUntil } from "cloudflare:workers";
import { LOG_FLUSH_MS, MAX_UNSAVED_LOG_CHARS } from "../core/limits.ts";
import { logFault } from "../platform/errors.ts";
import { type NewLog, storeLogs } from "../platform/log-store.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { Tenant } from "../platform/tenant.ts";

/** One project's logs, which are written together. */
interface Group {
  tenant: Tenant;
  project: ProjectRow;
  logs: NewLog[];
  chars: number;
  isBeingWritten: boolean;
}

const POLL_MS = 2;
/** The runtime gives work under `waitUntil` no longer than this. */
const LONGEST_WRITE_MS = 30_000;

const unsaved = new Set<Group>();
/** The workspaces whose last write failed. Their callers wait for their logs, so that they hear of it too. */
const failing = new Set<string>();

/** False if the log is known to be lost. Traffic is no change of state, so it has no audit row. */
export async function logCall(tenant: Tenant, project: ProjectRow, log: NewLog): Promise<boolean> {
  if (!tenant.env.ASSAY_LOCAL || failing.has(tenant.workspaceId)) return write(tenant, project, [log]);
  const chars = JSON.stringify(log.content).length;
  const waitingChars = unsaved.values().reduce((total, group) => total + group.chars, 0);
  if (waitingChars + chars > MAX_UNSAVED_LOG_CHARS) return write(tenant, project, [log]);
  const group = openGroup(tenant, project);
  group.logs.push(log);
  group.chars += chars;
  return true;
}

/** Resolves once the log of every answered call, of one workspace or of all, is stored or reported as lost. */
export async function flushLogs(tenant?: Tenant): Promise<void> {
  const groups = tenant ? groupsOf(tenant) : [...unsaved];
  for (const group of groups) waitUntil(writeGroup(group));
  // It polls, because the runtime ends as hung a request that only awaits another's promise.
  const deadline = Date.now() + LONGEST_WRITE_MS;
  while (groups.some((group) => unsaved.has(group)) && Date.now() < deadline) await scheduler.wait(POLL_MS);
}

function groupsOf({ workspaceId }: Tenant): Group[] {
  return [...unsaved].filter(({ tenant }) => tenant.workspaceId === workspaceId);
}

function openGroup(tenant: Tenant, project: ProjectRow): Group {
  const open = groupsOf(tenant).find((group) => group.project.id === project.id && !group.isBeingWritten);
  if (open) return open;
  const group = { tenant, project, logs: [], chars: 0, isBeingWritten: false };
  unsaved.add(group);
  waitUntil(scheduler.wait(LOG_FLUSH_MS).then(() => writeGroup(group)));
  return group;
}

async function writeGroup(group: Group): Promise<void> {
  if (group.isBeingWritten) return;
  group.isBeingWritten = true;
  await write(group.tenant, group.project, group.logs);
  unsaved.delete(group);
}

/** A group that fails is tried again in halves, so that a log whose id was taken by an import costs no other. */
async function write(tenant: Tenant, project: ProjectRow, logs: NewLog[]): Promise<boolean> {
  try {
    await storeLogs(tenant, project, logs, (writes) => tenant.db.batch(writes));
    failing.delete(tenant.workspaceId);
    return true;
  } catch (error) {
    failing.add(tenant.workspaceId);
    if (logs.length > 1) {
      const half = logs.length >> 1;
      const stored = [
        await write(tenant, project, logs.slice(0, half)),
        await write(tenant, project, logs.slice(half)),
      ];
      return stored.every(Boolean);
    }
    for (const { request_id } of logs) logFault("log_not_stored", error, { request_id });
    return false;
  }
}
