import { and, eq, lte, type SQL } from "drizzle-orm";
import { commit } from "../../audit/commit.ts";
import { erasureOfDataset } from "../../engine/erasure.ts";
import { ContentStore } from "../../platform/content-store.ts";
import { folderPath, loadDataset } from "../../platform/dataset-store.ts";
import type { Env } from "../../platform/env.ts";
import { fromNow, now } from "../../platform/ids.ts";
import { logFault } from "../../platform/log.ts";
import { byId, rowExists } from "../../platform/rows.ts";
import { datasets, type LooseFolder, looseFolders } from "../../platform/schema/datasets.ts";
import { type Acting, database, type Tenant, tenantOf } from "../../platform/tenant.ts";

const FOLDERS_PER_SWEEP = 20;
/** How long the sweep leaves an erasure to the request that began it. */
const ERASURE_GRACE_MS = 60_000;

export const folderRow = (storageId: string) => eq(looseFolders.storage_id, storageId);

export function erasureOf(tenant: Tenant, datasetId: string): SQL | undefined {
  return and(eq(looseFolders.workspace_id, tenant.workspaceId), eq(looseFolders.erased_dataset_id, datasetId));
}

/** The dataset goes first and its content after. If that is cut short, a repeated request or the sweep finishes it. */
export async function eraseDataset(acting: Acting, id: string): Promise<void> {
  const [unfinished] = await acting.db.select().from(looseFolders).where(erasureOf(acting, id));
  const folder = unfinished ?? (await withdraw(acting, id));
  await erasureOfDataset(acting, id).sweep();
  await eraseFolder(acting, folder);
}

async function withdraw(acting: Acting, id: string): Promise<LooseFolder> {
  const { storage_id, workspace_id, region, digest } = await loadDataset(acting, id);
  const sweep_at = fromNow(ERASURE_GRACE_MS);
  const folder = { storage_id, workspace_id, region, erased_dataset_id: id, sweep_at };
  const inRuns = erasureOfDataset(acting, id);
  await inRuns.check();
  await commit(acting, {
    event: { type: "dataset.erased", subject: id, data: { digest } },
    guard: and(rowExists(datasets, byId(acting, datasets, id), eq(datasets.storage_id, storage_id)), inRuns.guard),
    writes: [
      acting.db.delete(datasets).where(byId(acting, datasets, id)),
      acting.db.insert(looseFolders).values(folder),
      ...inRuns.writes,
    ],
  });
  return folder;
}

/** Safe to repeat. The folder's row goes last, and until then no upload can take an erased dataset's id. */
async function eraseFolder(tenant: Tenant, { storage_id, region }: LooseFolder): Promise<void> {
  await new ContentStore(tenant, region).deleteAll(folderPath(storage_id));
  await tenant.db.delete(looseFolders).where(folderRow(storage_id));
}

/** Removes the blocks of a failed upload, unless its commit took effect after all. Making them due bars a late one. */
export async function discardUpload(tenant: Tenant, storageId: string): Promise<void> {
  const due = { sweep_at: new Date(0).toISOString() };
  const [folder] = await tenant.db.update(looseFolders).set(due).where(folderRow(storageId)).returning();
  if (folder) await eraseFolder(tenant, folder);
}

/** Finishes what crashed uploads and erasures have left, in every workspace. */
export async function sweepDatasets(env: Env): Promise<void> {
  const due = await database(env)
    .select()
    .from(looseFolders)
    .where(lte(looseFolders.sweep_at, now()))
    .limit(FOLDERS_PER_SWEEP);
  for (const folder of due) {
    const { workspace_id, storage_id } = folder;
    await eraseFolder(tenantOf(env, workspace_id), folder).catch((error) =>
      logFault("dataset_sweep_failed", error, { storage_id }),
    );
  }
}
