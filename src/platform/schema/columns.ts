import { index, integer, type SQLiteColumn, text, uniqueIndex } from "drizzle-orm/sqlite-core";

/** The columns of anything that a workspace owns. `seq` orders lists and is their cursor. */
export const ownedColumns = () => ({
  seq: integer().primaryKey({ autoIncrement: true }),
  workspace_id: text().notNull(),
  id: text().notNull(),
  created_at: text().notNull(),
});

/** SQLite ends every index with the rowid, which is `seq`, so the second one serves a list in order. */
export const ownedIndexes = (name: string, table: { workspace_id: SQLiteColumn; id: SQLiteColumn }) => [
  uniqueIndex(`${name}_id`).on(table.workspace_id, table.id),
  index(`${name}_list`).on(table.workspace_id),
];

export const json = <T>() => text({ mode: "json" }).$type<T>();
export const flag = () => integer({ mode: "boolean" }).notNull();

/** Whether the row's text is a template over a case. Text that was stored before it could be one stays literal. */
export const templated = () => flag().default(false);
