import { sql } from "drizzle-orm";
import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { CaseField } from "../../core/cases/schema.ts";
import type { Region } from "../../core/run/model-pin.ts";
import type { RecordRef } from "../record-files.ts";
import { json, ownedColumns, ownedIndexes, templated } from "./columns.ts";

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
    templated: templated(),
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

/**
 * A call to a model, whose `id` is its request id. Its text is in the bucket of the project's region.
 * `created_at` is when the call was made, which an import may give. `seq` is the order of arrival.
 */
export const logs = sqliteTable(
  "logs",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    tag: text(),
    model: text(),
    conversation_id: text(),
    /** Equal for equal messages and tools. Keyed, so that the database cannot confirm a guess at a prompt. */
    prompt_key: integer().notNull(),
    /** Equal for the logs of one conversation. */
    conversation_key: integer().notNull(),
    input_tokens: integer(),
    output_tokens: integer(),
    region: text().$type<Region>().notNull(),
    content_ref: json<RecordRef>().notNull(),
    /** When it arrived. Null if that is `created_at`. */
    received_at: text(),
  },
  (table) => [
    ...ownedIndexes("logs", table),
    index("logs_tag").on(table.workspace_id, table.tag),
    index("logs_model").on(table.workspace_id, table.model),
    index("logs_project").on(table.workspace_id, table.project_id),
    index("logs_project_tag").on(table.workspace_id, table.project_id, table.tag),
    index("logs_project_model").on(table.workspace_id, table.project_id, table.model),
    index("logs_time").on(table.workspace_id, table.created_at),
    index("logs_project_time").on(table.workspace_id, table.project_id, table.created_at),
    index("logs_conversation").on(table.workspace_id, table.conversation_id).where(sql`conversation_id is not null`),
  ],
);
export type LogRow = typeof logs.$inferSelect;

/** Text that is being written to a bucket, and that no row points to yet. */
export const pendingPacks = sqliteTable("pending_packs", {
  prefix: text().primaryKey(),
  workspace_id: text().notNull(),
  region: text().$type<Region>().notNull(),
  started_at: text().notNull(),
});

/** Text of erased logs that may still be in a bucket. A crash leaves the row for a repeated request or the sweep. */
export const pendingErasures = sqliteTable(
  "pending_erasures",
  {
    log_seq: integer().primaryKey(),
    workspace_id: text().notNull(),
    /** Empty if the row stands for several logs, of which `log_seq` is one. */
    log_id: text().notNull(),
    region: text().$type<Region>().notNull(),
    /** The log's text, and the critiques of its labels. */
    refs: json<RecordRef[]>().notNull(),
  },
  (table) => [index("pending_erasures_log").on(table.workspace_id, table.log_id)],
);
