import { index, integer, real, sqliteTable, text } from "drizzle-orm/sqlite-core";

/** A production call is a row. An eval run keeps one running total per model. */
export const usage = sqliteTable(
  "usage",
  {
    id: text().primaryKey(),
    workspace_id: text().notNull(),
    project_id: text().notNull(),
    at: text().notNull(),
    eval_run_id: text(),
    model: text().notNull(),
    calls: integer().notNull(),
    input_tokens: integer().notNull(),
    output_tokens: integer().notNull(),
    cost_usd: real(),
  },
  (table) => [index("usage_time").on(table.workspace_id, table.at)],
);
