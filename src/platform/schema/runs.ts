import { sql } from "drizzle-orm";
import { index, integer, primaryKey, real, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import type { FrozenRun, RunStatus } from "../../core/run/frozen-run.ts";
import { json, ownedColumns, ownedIndexes } from "./owned.ts";

export const runs = sqliteTable(
  "runs",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    purpose: text({ enum: ["eval", "calibration"] }).notNull(),
    status: text().$type<RunStatus>().notNull(),
    frozen: json<FrozenRun>().notNull(),
    dataset_id: text(),
    criterion_id: text(),
    suite_id: text(),
    /** Runs that share a series are attempts at one question. */
    series: text(),
    idempotency_key: text(),
    request_digest: text(),
    max_cost_usd: real(),
    error: json<{ code: string; message: string }>(),
    progress: json<{ done: number; total: number }>().notNull(),
    finished_at: text(),
    /** The JSON of a `Summary`, with its seal. Set once, with the status DONE. */
    summary: text(),
    summary_seal: text(),
    /** `partly_erased` keeps the samples whose sources still exist. */
    content: text({ enum: ["held", "partly_erased", "erased", "swept"] }).notNull(),
    /** When the working files are due to be deleted. */
    sweep_at: text(),
  },
  (table) => [
    ...ownedIndexes("runs", table),
    index("runs_purpose").on(table.workspace_id, table.purpose),
    index("runs_project").on(table.workspace_id, table.project_id, table.purpose),
    index("runs_dataset").on(table.workspace_id, table.dataset_id),
    index("runs_criterion").on(table.workspace_id, table.criterion_id, table.purpose),
    index("runs_suite").on(table.workspace_id, table.suite_id),
    index("runs_series").on(table.workspace_id, table.series),
    uniqueIndex("runs_idempotency").on(table.workspace_id, table.idempotency_key),
    index("runs_status").on(table.status, table.workspace_id),
    index("runs_sweep").on(table.sweep_at).where(sql`sweep_at is not null`),
  ],
);
export type RunRow = typeof runs.$inferSelect;

/** Which runs copied which log, so that erasing the log reaches them. */
export const runLogs = sqliteTable(
  "run_logs",
  {
    workspace_id: text().notNull(),
    request_id: text().notNull(),
    run_id: text().notNull(),
    sample_index: integer().notNull(),
  },
  (table) => [primaryKey({ columns: [table.workspace_id, table.request_id, table.run_id] })],
);
