import { index, integer, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import type { Report } from "../../core/report/schema.ts";
import type { Assertion } from "../../core/run/frozen-run.ts";
import type { PromoteIf } from "../../core/run/thresholds.ts";
import { json, ownedColumns, ownedIndexes } from "./owned.ts";

export const suites = sqliteTable(
  "suites",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    name: text().notNull(),
    template_id: text(),
    dataset_id: text().notNull(),
    /** Binds the suite to these very cases, because the id of a deleted dataset can be used again. */
    dataset_digest: text().notNull(),
    metrics: json<string[]>().notNull(),
    models: json<string[]>().notNull(),
    promote_if: json<PromoteIf>().notNull(),
    assertions: json<Assertion[]>().notNull(),
    judge_model: text(),
    routing_policy_id: text(),
    max_output_tokens: integer().notNull(),
    revision: integer().notNull(),
  },
  (table) => [
    ...ownedIndexes("suites", table),
    index("suites_project").on(table.workspace_id, table.project_id),
    index("suites_template").on(table.workspace_id, table.template_id),
  ],
);
export type SuiteRow = typeof suites.$inferSelect;

/** Immutable, and free of content. A run has at most one. */
export const reports = sqliteTable(
  "reports",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    suite_id: text().notNull(),
    run_id: text().notNull(),
    /** Covers `report`. */
    seal: text().notNull(),
    report: json<Report>().notNull(),
  },
  (table) => [
    ...ownedIndexes("reports", table),
    uniqueIndex("reports_run").on(table.workspace_id, table.run_id),
    index("reports_project").on(table.workspace_id, table.project_id),
    index("reports_suite").on(table.workspace_id, table.suite_id),
  ],
);
export type ReportRow = typeof reports.$inferSelect;
