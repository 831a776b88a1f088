import { sql } from "drizzle-orm";
import { index, integer, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import type { Region } from "../../core/run/model-pin.ts";
import type { MonitorRun, MonitorState, PeriodCheck } from "../../core/schemas/monitors.ts";
import type { NewRun } from "../../core/schemas/runs.ts";
import type { RecordRef } from "../record-files.ts";
import { json, ownedColumns, ownedIndexes } from "./columns.ts";

/** What a monitor's periods have shown. */
export interface MonitorStatus {
  state: MonitorState;
  reason: string;
  state_since: string;
  alerting_since: string | null;
  measured_at: string | null;
  /** Whether the last gate that was decided failed. */
  failed_last: boolean;
}

/** The period that is still taking logs. */
export interface OpenPeriod {
  number: number;
  since: string;
  /** It has the logs whose `seq` is above this. */
  after_seq: number;
  /** The same, for the logs that no scheduled check has seen. */
  seen_seq: number;
  /** For how many periods in a row no log has come. */
  silent: number;
  waiting_logs: number | null;
}

export const monitors = sqliteTable(
  "monitors",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    region: text().$type<Region>().notNull(),
    name: text().notNull(),
    every: text().notNull(),
    /** The body of its runs, without the arms' system prompts. Those are content, and lie at `systems_ref`. */
    request: json<NewRun>().notNull(),
    systems_ref: json<RecordRef>(),
    created_by: text().notNull(),
    /** Counts edits. */
    revision: integer().notNull(),
    /** Counts edits and checks. Each is written only if no other came first. */
    version: integer().notNull(),
    status: json<MonitorStatus>().notNull(),
    open_period: json<OpenPeriod>().notNull(),
    /** The run whose result has not been recorded yet, and a digest of the request that it was made from. */
    running: json<{ run_id: string; request_digest: string }>(),
    /** When the open period ends. */
    due_at: text().notNull(),
    /** When the cron next looks at it, and how often it has done so in vain. */
    wake_at: text().notNull(),
    failed_wakes: integer().notNull().default(0),
    /** The address and the signing secret, encrypted. */
    webhook: text(),
    /** When its oldest alert is next sent. Null if none is waiting. */
    deliver_at: text(),
    failed_deliveries: integer().notNull().default(0),
    delivery_error: text(),
  },
  (table) => [
    ...ownedIndexes("monitors", table),
    index("monitors_project").on(table.workspace_id, table.project_id),
    index("monitors_wake").on(table.wake_at),
    index("monitors_deliver").on(table.deliver_at).where(sql`deliver_at is not null`),
  ],
);
export type MonitorRow = typeof monitors.$inferSelect;

/** A monitor's history. It copies what it shows of each run, because a run can be deleted. */
export const monitorPeriods = sqliteTable(
  "monitor_periods",
  {
    ...ownedColumns(),
    monitor_seq: integer().notNull(),
    period: integer().notNull(),
    since: text().notNull(),
    run_id: text(),
    sample_count: integer().notNull(),
    decision: text().$type<MonitorRun["decision"]>().notNull(),
    reason: text().notNull(),
    state: text().$type<MonitorState>(),
    checks: json<PeriodCheck[]>().notNull(),
  },
  (table) => [
    uniqueIndex("monitor_periods_number").on(table.monitor_seq, table.period),
    index("monitor_periods_list").on(table.workspace_id, table.monitor_seq),
  ],
);

/** Webhook messages that have not been delivered. Each is written with the change of state that it reports. */
export const monitorAlerts = sqliteTable(
  "monitor_alerts",
  {
    seq: integer().primaryKey({ autoIncrement: true }),
    monitor_seq: integer().notNull(),
    id: text().notNull(),
    body: text().notNull(),
  },
  (table) => [index("monitor_alerts_monitor").on(table.monitor_seq)],
);
