import { and, eq, gt, ne, not, sql } from "drizzle-orm";
import type { z } from "zod";
import { commit } from "../../audit/commit.ts";
import { CaseFile } from "../../core/cases/case-file.ts";
import { FileError } from "../../core/cases/faults.ts";
import { ContentStore } from "../../platform/content-store.ts";
import { writeCases } from "../../platform/dataset-store.ts";
import { ApiError, invalid } from "../../platform/errors.ts";
import { fromNow, newId, now } from "../../platform/ids.ts";
import { MAX_UPLOAD_BUFFER_BYTES, MAX_UPLOAD_MS, MB } from "../../platform/limits.ts";
import { logFault } from "../../platform/log.ts";
import { findRow, rowExists } from "../../platform/rows.ts";
import { datasets, looseFolders } from "../../platform/schema/datasets.ts";
import { projects } from "../../platform/schema/tenancy.ts";
import { loadProject } from "../../platform/tenancy.ts";
import type { Acting, Tenant } from "../../platform/tenant.ts";
import { Name } from "../http/fields.ts";
import { validate } from "../http/parse.ts";
import { discardUpload, erasureOf, folderRow } from "./erase.ts";
import { UploadForm } from "./form.ts";
import { presentDataset, type UploadedDataset, UploadFields } from "./schema.ts";

/** A form has no null, so these are left out when empty. Not `project_id`, which decides where the cases are stored. */
const MAY_BE_EMPTY = ["id", "name", "tag", "columns"];

/** Streams a file into blocks, which become a dataset only when all of it has been understood. */
export async function uploadDataset(acting: Acting, request: Request): Promise<z.infer<typeof UploadedDataset>> {
  const { db, workspaceId: workspace_id } = acting;
  const form = await UploadForm.open(request);
  const given = Object.entries(form.fields).filter(([field, text]) => text !== "" || !MAY_BE_EMPTY.includes(field));
  const { id: chosenId, name, project_id, tag = null, columns } = validate(UploadFields, Object.fromEntries(given));
  const id = chosenId ?? newId("ds");
  const file = new CaseFile(form.filename ?? "", columns);
  const [{ region }, rival] = await Promise.all([
    loadProject(acting, project_id, "project_id"),
    chosenId && findRow(acting, datasets, id),
  ]);
  if (rival)
    throw new ApiError(
      "conflict",
      `${id} is taken. Datasets never change: choose another id, or delete that one.`,
      "id",
    );
  if (!form.isComplete && form.fields.project_id === undefined) await requireOnlyGlobalProjects(acting);
  const store = new ContentStore(acting, region);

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
    };
    const { case_count, digest } = summary;
    const isUnswept = rowExists(looseFolders, folderRow(storage_id), gt(looseFolders.sweep_at, now()));
    await commit(acting, {
      event: { type: "dataset.created", subject: id, data: { project_id, tag, region, case_count, digest } },
      guard: sql`${isUnswept} and ${not(rowExists(looseFolders, erasureOf(acting, id)))}`,
      writes: [db.insert(datasets).values(row), db.delete(looseFolders).where(folderRow(storage_id))],
      conflict: () =>
        new ApiError("conflict", `${id} is taken or is still being erased, or the upload took over an hour. Retry.`),
    });
    return { ...presentDataset(row), variables, ignored_fields, warnings };
  } catch (error) {
    await discardUpload(acting, storage_id).catch((fault) => logFault("upload_discard_failed", fault, { storage_id }));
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
