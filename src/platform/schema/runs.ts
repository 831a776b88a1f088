import { sql } from "drizzle-orm";
import { index, integer, primaryKey, real, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import type { Verdict } from "../../core/run/criterion.ts";
import type { RunStatus, Share } from "../../core/run/spec.ts";
import type { SpotSummary } from "../../core/spot/sample.ts";
import type { StoredSpec, StoredTally } from "../../core/v1/lift.ts";
import type { RecordRef } from "../record-files.ts";
import { flag, json, ownedColumns, ownedIndexes, templated } from "./columns.ts";

/** Consecutive samples that are stored, and later frozen, as one object. */
export interface Block {
  first: number;
  count: number;
  bytes: number;
  /** Under `reuse`, how many of the block's first tasks in each lane are copies. */
  reused?: number[] | undefined;
}

export interface RunError {
  code: string;
  message: string;
}

export interface Progress {
  done: number;
  total: number;
}

export const runs = sqliteTable(
  "runs",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    purpose: text({ enum: ["eval", "calibration"] }).notNull(),
    status: text().$type<RunStatus>().notNull(),
    name: text(),
    dataset_id: text(),
    criterion_id: text(),
    suite_id: text(),
    /** Runs of one criterion or suite that share one of these names are attempts at the same question. */
    series: json<string[]>().notNull(),
    idempotency_key: text(),
    request_digest: text(),
    resumes: integer().notNull(),
    /** Starts as the frozen cap; a resume may raise it. */
    max_cost_usd: real(),
    error: json<RunError>(),
    /** As of the last change of status. While the run lasts, its coordinator has the live figure. */
    progress: json<Progress>().notNull(),
    finished_at: text(),
    /** `partly_erased` keeps the samples whose sources still exist; `expired` is content that was not to be kept. */
    content: text({ enum: ["held", "partly_erased", "erased", "expired"] }).notNull(),
    /** When files that the run should no longer have are next looked for. */
    sweep_at: text(),
    /** Covers `frozen`, `series`, `results` and `spot_checks`. */
    seal: text().notNull(),
    blocks: json<Block[]>().notNull(),
    /** Read these two with `specOf` and `tallyOf`. */
    frozen: json<StoredSpec>().notNull(),
    results: json<StoredTally>(),
    /** Set by a migration, for the runs whose spec does not say so. */
    took_every_case: flag().default(false),
    /** On a calibration: another name under which its judge has answered since. */
    judge_replaced_by: text(),
    /** What the gate reads of the run's spot checks. Null if it has none. */
    spot_checks: json<SpotSummary[]>(),
    /** On a calibration from a spot check: the run whose content it copied, and whose erasure must reach it. */
    copied_from: text(),
    /** On what is left of a deleted run: how many deleted runs of its series this row stands for. */
    deleted: integer(),
  },
  (table) => [
    ...ownedIndexes("runs", table),
    index("runs_purpose").on(table.workspace_id, table.purpose),
    index("runs_project").on(table.workspace_id, table.project_id, table.purpose),
    index("runs_name").on(table.workspace_id, table.name, table.purpose),
    index("runs_dataset").on(table.workspace_id, table.dataset_id),
    index("runs_criterion").on(table.workspace_id, table.criterion_id, table.purpose),
    index("runs_suite").on(table.workspace_id, table.suite_id),
    index("runs_of_suites").on(table.workspace_id).where(sql`suite_id is not null`),
    index("runs_of_suites_project").on(table.workspace_id, table.project_id).where(sql`suite_id is not null`),
    uniqueIndex("runs_idempotency").on(table.workspace_id, table.idempotency_key),
    index("runs_status").on(table.status, table.workspace_id),
    index("runs_copies").on(table.copied_from).where(sql`copied_from is not null`),
    index("runs_with_content")
      .on(table.workspace_id, table.project_id, table.created_at)
      .where(sql`content != 'erased'`),
    index("runs_age").on(table.workspace_id, table.project_id, table.created_at).where(sql`deleted is null`),
    index("runs_deleted").on(table.workspace_id, table.series).where(sql`deleted is not null`),
    index("runs_sweep").on(table.sweep_at).where(sql`sweep_at is not null`),
  ],
);
export type RunRow = typeof runs.$inferSelect;

/** Which runs copied which log, so that erasing the log reaches them. */
export const runLogs = sqliteTable(
  "run_logs",
  {
    log_seq: integer().notNull(),
    run_id: text().notNull(),
    sample_index: integer().notNull(),
    erased: flag(),
  },
  (table) => [
    primaryKey({ columns: [table.log_seq, table.run_id] }),
    index("run_logs_run").on(table.run_id, table.erased),
  ],
);

/** Which runs took answers or verdicts from which, so that erasure reaches them. */
export const runReuses = sqliteTable(
  "run_reuses",
  { source_id: text().notNull(), run_id: text().notNull() },
  (table) => [primaryKey({ columns: [table.source_id, table.run_id] }), index("run_reuses_run").on(table.run_id)],
);

/** How each recent run of a plan fared. */
export const tries = sqliteTable(
  "tries",
  {
    seq: integer().primaryKey({ autoIncrement: true }),
    workspace_id: text().notNull(),
    plan_digest: text().notNull(),
    finished_at: text().notNull(),
    /** Whether its own gate, on its scored samples, was `fail` or `underpowered`. */
    missed: flag(),
    shares: json<Share[]>().notNull(),
  },
  (table) => [index("tries_plan").on(table.workspace_id, table.plan_digest), index("tries_age").on(table.finished_at)],
);

/** The `subjects` of each run's arms whose spot check has not passed. */
export const unmetSubjects = sqliteTable(
  "unmet_subjects",
  {
    workspace_id: text().notNull(),
    run_id: text().notNull(),
    suite_id: text(),
    digest: text().notNull(),
    /** When one of the run's spot checks was last drawn or finished. */
    changed_at: text().notNull(),
  },
  (table) => [
    primaryKey({ columns: [table.run_id, table.digest] }),
    index("unmet_subjects_digest").on(table.workspace_id, table.digest),
    index("unmet_subjects_age").on(table.suite_id, table.changed_at),
  ],
);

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
    templated: templated(),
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
    critique_ref: json<RecordRef>(),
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

/** Logs that the queue has lately given to a labeller, and so keeps from the others. */
export const labelDeals = sqliteTable(
  "label_deals",
  {
    criterion_seq: integer().notNull(),
    log_seq: integer().notNull(),
    actor: text().notNull(),
    until: text().notNull(),
  },
  (table) => [primaryKey({ columns: [table.criterion_seq, table.log_seq] }), index("label_deals_age").on(table.until)],
);
