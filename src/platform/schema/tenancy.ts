import { sql } from "drizzle-orm";
import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { Region } from "../../core/run/model-pin.ts";
import { flag, json, ownedColumns, ownedIndexes } from "./columns.ts";

export const SCOPES = ["evals:read", "content:read", "evals:write", "label", "approve", "inference", "admin"] as const;
export type Scope = (typeof SCOPES)[number];

export const workspaces = sqliteTable("workspaces", {
  id: text().primaryKey(),
  name: text().notNull(),
  request_logging: flag(),
  created_at: text().notNull(),
});

export const keys = sqliteTable(
  "keys",
  {
    ...ownedColumns(),
    secret_hash: text().notNull().unique(),
    actor: text().notNull(),
    scopes: json<Scope[]>().notNull(),
    issued_by: text().notNull(),
  },
  (table) => ownedIndexes("keys", table),
);

export const projects = sqliteTable(
  "projects",
  {
    ...ownedColumns(),
    name: text().notNull(),
    region: text().$type<Region>().notNull(),
    evals_required: flag(),
    dual_control: flag(),
    spot_check_required: flag().default(false),
    redact_pii: flag(),
    pii_terms: json<string[]>().notNull(),
    /** Counts changes to the terms, each of which voids what was measured under the old ones. */
    pii_terms_revision: integer().notNull().default(0),
    judge_model: text(),
    routing_policy_id: text(),
    retention_days: integer(),
  },
  (table) => [
    ...ownedIndexes("projects", table),
    index("projects_retention").on(table.retention_days).where(sql`retention_days is not null`),
  ],
);
export type ProjectRow = typeof projects.$inferSelect;

/** How far a project's retention has come. */
export const retentionProgress = sqliteTable("retention_progress", {
  project_seq: integer().primaryKey(),
  turn_at: text().notNull(),
  /** Usage up to these times has been added up by day. */
  production_usage_at: text().notNull(),
  eval_usage_at: text().notNull(),
});

/** Requests that were sent with an Idempotency-Key, and took effect. Runs keep their key in their own row. */
export const idempotencyKeys = sqliteTable(
  "idempotency_keys",
  {
    /** A hash of the Idempotency-Key and the caller's API key. */
    id: text().primaryKey(),
    workspace_id: text().notNull(),
    request_digest: text().notNull(),
    subject: text().notNull(),
    /** Encrypted. Null until the request has been answered. */
    reply: text(),
    expires_at: text().notNull(),
  },
  (table) => [index("idempotency_keys_expiry").on(table.expires_at)],
);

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
