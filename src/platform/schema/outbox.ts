import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { json } from "./owned.ts";

/** Audit events that were committed with their mutation and have not yet reached the log. */
export const outbox = sqliteTable(
  "outbox",
  {
    seq: integer().primaryKey({ autoIncrement: true }),
    workspace_id: text().notNull(),
    event_id: text().notNull(),
    at: text().notNull(),
    actor: text().notNull(),
    type: text().notNull(),
    subject: text().notNull(),
    data: json<Record<string, unknown>>().notNull(),
    /** A mutation whose guard is false writes null here, which aborts its whole batch. */
    guard_held: integer().notNull(),
  },
  (table) => [index("outbox_workspace").on(table.workspace_id)],
);
