import { and, between, eq, sql } from "drizzle-orm";
import { AUDIT_PAGE_BYTES, AUDIT_PAGE_ROWS } from "../core/limits.ts";
import type { Env } from "../platform/env.ts";
import { logFault } from "../platform/errors.ts";
import { firstPage } from "../platform/rows.ts";
import { outbox } from "../platform/schema/tenancy.ts";
import { database, type Tenant, tenantOf } from "../platform/tenant.ts";
import type { IdentifiedEvent } from "./row-store.ts";
import { logOf } from "./stub.ts";

/** Moves the workspace's committed events into its log, in order. Racing calls share the work. */
export function drainOutbox(tenant: Tenant): Promise<void> {
  return logOf(tenant).drain();
}

/** A failure is only logged: the events stay in the outbox for the next drain. */
export function tryToDrainOutbox(tenant: Tenant): Promise<void> {
  return drainOutbox(tenant).catch((error) =>
    logFault("outbox_drain_failed", error, { workspace: tenant.workspaceId }),
  );
}

/** For the cron: picks up the events whose own drain was cut short. */
export async function drainAllOutboxes(env: Env): Promise<void> {
  for (const { id } of await database(env).selectDistinct({ id: outbox.workspace_id }).from(outbox)) {
    await tryToDrainOutbox(tenantOf(env, id));
  }
}

/**
 * The log's side of a drain. The runtime holds each delete until the append before it is on disk, so a crash leaves an
 * event in the outbox, in the log or in both, and the log ignores the second copy.
 */
export async function emptyOutbox({ db, workspaceId }: Tenant, append: (events: IdentifiedEvent[]) => void) {
  const { seq, event_id, at, actor, type, subject, data } = outbox;
  const own = eq(outbox.workspace_id, workspaceId);
  for (let mayHaveMore = true; mayHaveMore; ) {
    const sizes = { seq, bytes: sql<number>`octet_length(${data})` };
    const waiting = await db.select(sizes).from(outbox).where(own).orderBy(seq).limit(AUDIT_PAGE_ROWS);
    const page = firstPage(waiting, AUDIT_PAGE_BYTES);
    const [first, last] = [page[0], page.at(-1)];
    if (!first || !last) return;
    const inPage = and(own, between(seq, first.seq, last.seq));
    append(await db.select({ event_id, at, actor, type, subject, data }).from(outbox).where(inPage).orderBy(seq));
    await db.delete(outbox).where(inPage);
    mayHaveMore = page.length < waiting.length || waiting.length === AUDIT_PAGE_ROWS;
  }
}
