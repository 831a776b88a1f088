// R2 and D1 share no transaction, and text that no row points to could never be erased. So text is announced in D1
// before it is written, and the batch that stores its rows withdraws the announcement.

import { eq, lt } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import type { Region } from "../core/run/model-pin.ts";
import { ContentStore } from "./content-store.ts";
import type { Env } from "./env.ts";
import { fromNow, newId, now } from "./ids.ts";
import { logFault } from "./log.ts";
import { type PackRef, writePack } from "./packs.ts";
import { pendingPacks } from "./schema/logs.ts";
import { database, type Tenant, tenantOf } from "./tenant.ts";

/** Longer than any request that writes packs can live. */
const ABANDONED_AFTER_MS = 60 * 60_000;
const SWEEP_SIZE = 100;

/**
 * Packs the records under `folder`, and calls `save`, which must put `adopt` in the batch that stores the refs. If
 * that batch does not land the text is deleted: at once after an error, and by the sweep after a crash.
 */
export async function packAndSave(
  tenant: Tenant,
  { region, folder, records }: { region: Region; folder: string; records: unknown[] },
  save: (refs: PackRef[], adopt: BatchItem<"sqlite">) => Promise<unknown>,
): Promise<void> {
  const { db, env, workspaceId } = tenant;
  const store = new ContentStore(tenant, region);
  const prefix = `${folder}/${newId("write")}/`;
  const announcement = eq(pendingPacks.prefix, prefix);
  await db.insert(pendingPacks).values({ prefix, workspace_id: workspaceId, region, started_at: now() });
  try {
    await save(await writePack(store, prefix, records), db.delete(pendingPacks).where(announcement));
  } catch (error) {
    // A batch can land and still report a failure. Then the announcement is gone, and the text stays.
    await discard(env, await db.select().from(pendingPacks).where(announcement));
    throw error;
  }
}

/** Deletes the text of writes that crashed before they stored their rows. */
export async function sweepPendingPacks(env: Env): Promise<void> {
  const isAbandoned = lt(pendingPacks.started_at, fromNow(-ABANDONED_AFTER_MS));
  await discard(env, await database(env).select().from(pendingPacks).where(isAbandoned).limit(SWEEP_SIZE));
}

async function discard(env: Env, pending: (typeof pendingPacks.$inferSelect)[]): Promise<void> {
  for (const { prefix, workspace_id, region } of pending) {
    try {
      await new ContentStore(tenantOf(env, workspace_id), region).deleteAll(prefix);
      await database(env).delete(pendingPacks).where(eq(pendingPacks.prefix, prefix));
    } catch (error) {
      logFault("pack_discard_failed", error, { workspace: workspace_id });
    }
  }
}
