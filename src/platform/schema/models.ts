import { sql } from "drizzle-orm";
import { index, integer, primaryKey, real, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { OpenAiApi, Price, Provider, Region, Strategy } from "../../core/run/model-pin.ts";
import type { StagedPin } from "../../core/schemas/models.ts";
import { json, ownedColumns, ownedIndexes } from "./columns.ts";

/** A model's `id` is its name. */
export const models = sqliteTable(
  "models",
  {
    ...ownedColumns(),
    updated_at: text().notNull(),
    provider: text().$type<Provider>().notNull(),
    upstream_model: text().notNull(),
    base_url: text(),
    region: text().$type<Region>().notNull(),
    price: json<Price>(),
    params: json<Record<string, unknown>>().notNull(),
    timeout_seconds: real().notNull(),
    /** Null for Chat Completions where nobody chose it, and for providers that have one API. */
    api: text().$type<OpenAiApi>(),
    stream: integer({ mode: "boolean" }),
    encrypted_key: text(),
    staged: json<StagedPin>(),
    /** Read only if `staged.api_key_changed`. */
    staged_key: text(),
    /** Counts writes to the row. */
    revision: integer().notNull().default(0),
  },
  (table) => ownedIndexes("models", table),
);
export type ModelRow = typeof models.$inferSelect;

export const routingPolicies = sqliteTable(
  "routing_policies",
  {
    ...ownedColumns(),
    project_id: text().notNull(),
    models: json<string[]>().notNull(),
    strategy: text().$type<Strategy>().notNull(),
    /** Null in policies from before it was kept. */
    created_by: text(),
  },
  (table) => [
    ...ownedIndexes("routing_policies", table),
    index("routing_policies_project").on(table.workspace_id, table.project_id),
  ],
);
export type RoutingPolicyRow = typeof routingPolicies.$inferSelect;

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
  (table) => [
    index("usage_of_production").on(table.workspace_id, table.at).where(sql`eval_run_id is null`),
    index("usage_of_evals").on(table.workspace_id, table.at).where(sql`eval_run_id is not null`),
  ],
);
export type UsageRow = typeof usage.$inferSelect;

/** The production calls of `usage`, added up by period. `starts_at` is in milliseconds since 1970. */
export const usageTotals = sqliteTable(
  "usage_totals",
  {
    workspace_id: text().notNull(),
    period_ms: integer().notNull(),
    starts_at: integer().notNull(),
    project_id: text().notNull(),
    model: text().notNull(),
    calls: integer().notNull(),
    input_tokens: integer().notNull(),
    output_tokens: integer().notNull(),
    unpriced_calls: integer().notNull(),
    priced_cost_usd: real().notNull(),
  },
  (table) => [
    primaryKey({ columns: [table.workspace_id, table.period_ms, table.starts_at, table.project_id, table.model] }),
  ],
);
