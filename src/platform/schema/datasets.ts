import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { CaseField } from "../../core/cases/columns.ts";
import type { Region } from "../../core/run/model-pin.ts";
import { json, ownedColumns, ownedIndexes } from "./owned.ts";

export const datasets = sqliteTable(
  "datasets",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    name: text().notNull(),
    tag: text(),
    region: text().$type<Region>().notNull(),
    case_count: integer().notNull(),
    fields: json<CaseField[]>().notNull(),
    digest: text().notNull(),
    /** Names the folder of its blocks. It is random because the id of a deleted dataset can be used again. */
    storage_id: text().notNull(),
    /** How many cases each block holds. */
    block_sizes: json<number[]>().notNull(),
    /** With its position from 1, the id of a case that was given none. */
    id_prefix: text().notNull(),
  },
  (table) => [...ownedIndexes("datasets", table), index("datasets_project").on(table.workspace_id, table.project_id)],
);

/** Folders of blocks that belong to no dataset: one being uploaded or erased. A crash leaves the row for the sweep. */
export const looseFolders = sqliteTable(
  "loose_folders",
  {
    storage_id: text().primaryKey(),
    workspace_id: text().notNull(),
    region: text().$type<Region>().notNull(),
    /** Null for an upload. */
    erased_dataset_id: text(),
    sweep_at: text().notNull(),
  },
  (table) => [
    index("loose_folders_dataset").on(table.workspace_id, table.erased_dataset_id),
    index("loose_folders_sweep").on(table.sweep_at),
  ],
);
export type LooseFolder = typeof looseFolders.$inferSelect;
