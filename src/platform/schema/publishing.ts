import { sql } from "drizzle-orm";
import { index, integer, primaryKey, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import type { Message } from "../../core/chat.ts";
import type { ApprovalDecision, ApprovalKind, ApprovalRequest, ApprovalStatus } from "../../core/report/approval.ts";
import type { Report } from "../../core/report/report.ts";
import type { PromoteIf } from "../../core/run/spec.ts";
import type { Clearance } from "../../core/schemas/serving.ts";
import type { Assertion } from "../../core/scorers/assertions.ts";
import { json, ownedColumns, ownedIndexes, templated } from "./columns.ts";

export const templates = sqliteTable(
  "templates",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    name: text().notNull(),
    /** The latest. */
    version: integer().notNull(),
    published_version: integer(),
    /** Null unless that version was published under `evals_required`. */
    clearance: json<Clearance>(),
    /** The time of the clearance's last override, while it has any. */
    overridden_at: text(),
  },
  (table) => [
    ...ownedIndexes("templates", table),
    index("templates_project").on(table.workspace_id, table.project_id),
    index("templates_overridden").on(table.overridden_at).where(sql`overridden_at is not null`),
  ],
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
    templated: templated(),
  },
  (table) => [
    ...ownedIndexes("suites", table),
    index("suites_project").on(table.workspace_id, table.project_id),
    index("suites_template").on(table.workspace_id, table.template_id),
  ],
);
export type SuiteRow = typeof suites.$inferSelect;

/** Immutable, and free of content. A run has one, and another after each change to its spot checks. */
export const reports = sqliteTable(
  "reports",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    suite_id: text().notNull(),
    run_id: text().notNull(),
    /** How many spot checks the run had. */
    spot_checks: integer().notNull().default(0),
    /** Covers `report`. */
    seal: text().notNull(),
    report: json<Report>().notNull(),
  },
  (table) => [
    ...ownedIndexes("reports", table),
    index("reports_run").on(table.workspace_id, table.run_id),
    uniqueIndex("reports_once").on(table.spot_checks, table.workspace_id, table.run_id),
    index("reports_project").on(table.workspace_id, table.project_id),
    index("reports_suite").on(table.workspace_id, table.suite_id),
  ],
);
export type ReportRow = typeof reports.$inferSelect;

export const approvals = sqliteTable(
  "approvals",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    template_id: text().notNull(),
    kind: text().$type<ApprovalKind>().notNull().default("template"),
    status: text().$type<ApprovalStatus>().notNull(),
    request: json<ApprovalRequest>().notNull(),
    decision: json<ApprovalDecision>(),
  },
  (table) => [
    ...ownedIndexes("approvals", table),
    index("approvals_status").on(table.workspace_id, table.status),
    index("approvals_project").on(table.workspace_id, table.project_id),
    index("approvals_template").on(table.workspace_id, table.template_id, table.kind),
    index("approvals_kind").on(table.workspace_id, table.kind),
  ],
);
export type ApprovalRow = typeof approvals.$inferSelect;
