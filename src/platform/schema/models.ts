import { index, real, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { Price, Provider, Region } from "../../core/run/model-pin.ts";
import { json, ownedColumns, ownedIndexes } from "./owned.ts";

export const STRATEGIES = ["ordered", "cheapest"] as const;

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
    encrypted_key: text(),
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
    strategy: text({ enum: STRATEGIES }).notNull(),
  },
  (table) => [
    ...ownedIndexes("routing_policies", table),
    index("routing_policies_project").on(table.workspace_id, table.project_id),
  ],
);
export type RoutingPolicyRow = typeof routingPolicies.$inferSelect;
