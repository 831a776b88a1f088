import { index, integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { Message } from "../../core/chat/schema.ts";
import { json, ownedColumns, ownedIndexes } from "./owned.ts";

export const templates = sqliteTable(
  "templates",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    name: text().notNull(),
    /** The latest. */
    version: integer().notNull(),
    published_version: integer(),
  },
  (table) => [...ownedIndexes("templates", table), index("templates_project").on(table.workspace_id, table.project_id)],
);

/** Immutable, and numbered from 1 without gaps. */
export const templateVersions = sqliteTable(
  "template_versions",
  {
    workspace_id: text().notNull(),
    template_id: text().notNull(),
    version: integer().notNull(),
    created_at: text().notNull(),
    /** The author. */
    actor: text().notNull(),
    /** Of the messages. */
    digest: text().notNull(),
    /** The audit event that recorded this version. */
    event_id: text().notNull(),
    messages: json<Message[]>().notNull(),
  },
  (table) => [primaryKey({ columns: [table.workspace_id, table.template_id, table.version] })],
);
