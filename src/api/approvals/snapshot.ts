import { and, eq, type SQL, sql } from "drizzle-orm";
import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import { byId } from "../../platform/rows.ts";
import { criteria } from "../../platform/schema/criteria.ts";
import { datasets } from "../../platform/schema/datasets.ts";
import { models } from "../../platform/schema/models.ts";
import { runs } from "../../platform/schema/runs.ts";
import { suites } from "../../platform/schema/suites.ts";
import { templates } from "../../platform/schema/templates.ts";
import { projects } from "../../platform/schema/tenancy.ts";
import type { TemplateRow } from "../../platform/template-store.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { suitesOf } from "../suites/write.ts";

/**
 * Notes the state of everything that a decision to publish reads, and gives a guard that holds while none of it has
 * changed. Take it before the first of those reads.
 */
export async function guardPromotion(tenant: Tenant, { id, project_id }: TemplateRow): Promise<SQL> {
  const own = (table: typeof runs | typeof models | typeof criteria | typeof datasets) =>
    eq(table.workspace_id, tenant.workspaceId);
  const latestRun = sql`(select max(${runs.seq}) from ${runs} where ${own(runs)} and ${runs.suite_id} = ${suites.id})`;
  const dataset = sql`(select ${datasets.seq} from ${datasets} where ${own(datasets)} and ${datasets.id} = ${suites.dataset_id})`;
  const calibrations = and(own(runs), eq(runs.project_id, project_id), eq(runs.purpose, "calibration"));
  const parts = [
    rowsOf(
      projects,
      byId(tenant, projects, project_id),
      sql`evals_required, dual_control, redact_pii, judge_model, routing_policy_id`,
    ),
    rowsOf(templates, byId(tenant, templates, id), sql`published_version`),
    rowsOf(suites, suitesOf(tenant, id), sql`${suites.seq}, revision, ${latestRun}, ${dataset}`),
    rowsOf(models, own(models), sql`seq, updated_at, upstream_model`),
    rowsOf(criteria, and(own(criteria), eq(criteria.project_id, project_id)), sql`seq, revision, name`),
    sql`(select total(status = 'DONE') from ${runs} where ${calibrations})`,
  ];
  const state = sql`json_array(${sql.join(parts, sql`, `)})`;
  const { noted } = await tenant.db.get<{ noted: string }>(sql`select ${state} as noted`);
  return sql`${state} = ${noted}`;
}

function rowsOf(table: SQLiteTable, condition: SQL | undefined, columns: SQL): SQL {
  return sql`(select json_group_array(json_array(${columns})) from ${table} where ${condition})`;
}
