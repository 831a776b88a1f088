import { and, eq, gt, lte, ne, not, type SQL, sql } from "drizzle-orm";
import type { z } from "zod";
import { commit } from "../audit/commit.ts";
import { CaseFile } from "../core/cases/case-file.ts";
import { FileError } from "../core/cases/rows.ts";
import { validate } from "../core/input.ts";
import { MAX_UPLOAD_BUFFER_BYTES, MAX_UPLOAD_MS, MB } from "../core/limits.ts";
import { Name } from "../core/schemas/fields.ts";
import { erasureOfDataset } from "../engine/erasure.ts";
import { ContentStore } from "../platform/content-store.ts";
import { folderPath, loadDataset, writeCases } from "../platform/dataset-store.ts";
import type { Env } from "../platform/env.ts";
import { ApiError, invalid, logFault } from "../platform/errors.ts";
import { fromNow, newId, now } from "../platform/ids.ts";
import { isShareSpent } from "../platform/query-budget.ts";
import { byId, findRow, rowExists } from "../platform/rows.ts";
import { datasets, type LooseFolder, looseFolders } from "../platform/schema/content.ts";
import { projects } from "../platform/schema/tenancy.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { database, loadProject, tenantOf } from "../platform/tenant.ts";
import { presentDataset, type UploadedDataset, UploadFields } from "./schema.ts";
import { UploadForm } from "./upload-form.ts";

/** A form has no null, so these are left out when empty. Not `project_id`, which decides where the cases are stored. */
const MAY_BE_EMPTY = ["id", "name", "tag", "columns"];

/** Streams a file into blocks, which become a dataset only when all of it has been understood. */
export async function uploadDataset(context: ActorContext, request: Request): Promise<z.infer<typeof UploadedDataset>> {
  const { db, workspaceId: workspace_id } = context;
  const form = await UploadForm.open(request);
  const given = Object.entries(form.fields).filter(([field, text]) => text !== "" || !MAY_BE_EMPTY.includes(field));
  const { id: chosenId, name, project_id, tag = null, columns } = validate(UploadFields, Object.fromEntries(given));
  const id = chosenId ?? newId("ds");
  const file = new CaseFile(form.filename ?? "", columns);
  const [{ region }, rival] = await Promise.all([
    loadProject(context, project_id, "project_id"),
    chosenId && findRow(context, datasets, id),
  ]);
  if (rival)
    throw new ApiError(
      "conflict",
      `${id} is taken. Datasets never change: choose another id, or delete that one.`,
      "id",
    );
  if (!form.isComplete && form.fields.project_id === undefined) await requireOnlyGlobalProjects(context);
  const store = new ContentStore(context, region);

  const storage_id = newId("blocks");
  const sweep_at = fromNow(MAX_UPLOAD_MS);
  try {
    await db.insert(looseFolders).values({ storage_id, workspace_id, region, sweep_at });
    const block_sizes = await writeCases(store, storage_id, file.read(form.file()));
    const { variables, ignored_fields, warnings, ...summary } = file.summary();
    const title = name ?? Name.safeParse(form.filename).data ?? id;
    const row = {
      ...summary,
      id,
      workspace_id,
      created_at: now(),
      project_id,
      name: title,
      tag,
      region,
      storage_id,
      block_sizes,
      templated: true,
    };
    const { case_count, digest } = summary;
    const isUnswept = rowExists(looseFolders, folderRow(storage_id), gt(looseFolders.sweep_at, now()));
    await commit(context, {
      event: { type: "dataset.created", subject: id, data: { project_id, tag, region, case_count, digest } },
      guard: sql`${isUnswept} and ${not(rowExists(looseFolders, erasureOf(context, id)))}`,
      writes: [db.insert(datasets).values(row), db.delete(looseFolders).where(folderRow(storage_id))],
      conflict: () =>
        new ApiError("conflict", `${id} is taken or is still being erased, or the upload took over an hour. Retry.`),
    });
    return { ...presentDataset(row), variables, ignored_fields, warnings };
  } catch (error) {
    await discardUpload(context, storage_id).catch((fault) => logFault("upload_discard_failed", fault, { storage_id }));
    if (!(error instanceof FileError)) throw error;
    throw new ApiError(error.isTooLarge ? "too_large" : "invalid_request", error.message, error.param, error.details);
  }
}

/** A form may name a regional project after a large file, when its cases would be stored abroad. */
async function requireOnlyGlobalProjects({ db, workspaceId }: Tenant): Promise<void> {
  const isRegional = and(eq(projects.workspace_id, workspaceId), ne(projects.region, "global"));
  const [regional] = await db.select({ id: projects.id }).from(projects).where(isRegional).limit(1);
  if (!regional) return;
  throw invalid(
    `A file of over ${MAX_UPLOAD_BUFFER_BYTES / MB} MB is stored as it arrives, so its region must be known first. Send project_id before the file, even if it is prj_default.`,
    "project_id",
  );
}

const FOLDERS_PER_SWEEP = 20;

export const folderRow = (storageId: string) => eq(looseFolders.storage_id, storageId);

export function erasureOf(tenant: Tenant, datasetId: string): SQL | undefined {
  return and(eq(looseFolders.workspace_id, tenant.workspaceId), eq(looseFolders.erased_dataset_id, datasetId));
}

/** The dataset goes first and its content after. If that is cut short, a repeated request or the sweep finishes it. */
export async function eraseDataset(context: ActorContext, id: string): Promise<void> {
  const [unfinished] = await context.db.select().from(looseFolders).where(erasureOf(context, id));
  const folder = unfinished ?? (await withdraw(context, id));
  await erasureOfDataset(context, id).sweep();
  await eraseFolder(context, folder);
}

async function withdraw(context: ActorContext, id: string): Promise<LooseFolder> {
  const { storage_id, workspace_id, region, digest } = await loadDataset(context, id);
  const folder = { storage_id, workspace_id, region, erased_dataset_id: id, sweep_at: now() };
  const inRuns = erasureOfDataset(context, id);
  await inRuns.check();
  await commit(context, {
    event: { type: "dataset.erased", subject: id, data: { digest } },
    guard: and(rowExists(datasets, byId(context, datasets, id), eq(datasets.storage_id, storage_id)), inRuns.guard),
    writes: [
      context.db.delete(datasets).where(byId(context, datasets, id)),
      context.db.insert(looseFolders).values(folder),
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
    if (isShareSpent(env)) return;
    const { workspace_id, storage_id } = folder;
    await eraseFolder(tenantOf(env, workspace_id), folder).catch((error) =>
      logFault("dataset_sweep_failed", error, { storage_id }),
    );
  }
}
