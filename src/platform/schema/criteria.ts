import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { Verdict } from "../../core/run/criterion.ts";
import type { PackRef } from "../packs.ts";
import { flag, json, ownedColumns, ownedIndexes } from "./owned.ts";

export const criteria = sqliteTable(
  "criteria",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    name: text().notNull(),
    judge_prompt: text().notNull(),
    judge_model: text().notNull(),
    population: text(),
    /** Counts changes to the three columns above, each of which voids the calibration. */
    revision: integer().notNull(),
  },
  (table) => [
    ...ownedIndexes("criteria", table),
    index("criteria_project").on(table.workspace_id, table.project_id),
    index("criteria_name").on(table.workspace_id, table.project_id, table.name),
  ],
);
export type CriterionRow = typeof criteria.$inferSelect;

export const labels = sqliteTable(
  "labels",
  {
    seq: integer().primaryKey({ autoIncrement: true }),
    criterion_seq: integer().notNull(),
    log_seq: integer().notNull(),
    verdict: text().$type<Verdict>().notNull(),
    critique_ref: json<PackRef>(),
    actor: text().notNull(),
    created_at: text().notNull(),
    /** A label that was replaced or withdrawn keeps its row, so that erasing the log still finds its critique. */
    current: flag(),
  },
  (table) => [
    index("labels_current").on(table.criterion_seq, table.current),
    index("labels_log").on(table.log_seq, table.criterion_seq, table.current),
  ],
);
