import { sql } from "drizzle-orm";
import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { Region } from "../../core/run/model-pin.ts";
import type { PackRef } from "../packs.ts";
import { json, ownedColumns, ownedIndexes } from "./owned.ts";

/** A call to a model, whose `id` is its request id. Its text is in the bucket of the project's region. */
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
    content_ref: json<PackRef>().notNull(),
  },
  (table) => [
    ...ownedIndexes("logs", table),
    index("logs_tag").on(table.workspace_id, table.tag),
    index("logs_model").on(table.workspace_id, table.model),
    index("logs_project").on(table.workspace_id, table.project_id),
    index("logs_project_tag").on(table.workspace_id, table.project_id, table.tag),
    index("logs_project_model").on(table.workspace_id, table.project_id, table.model),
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
