// Each guard notes the state of all that a decision reads, and holds while none of it has changed. Take it before the
// first of those reads.

import { and, eq, type SQL, sql } from "drizzle-orm";
import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import type { OwnedTable } from "../platform/rows.ts";
import { rowExists } from "../platform/rows.ts";
import { datasets } from "../platform/schema/content.ts";
import { models } from "../platform/schema/models.ts";
import { suites, templates } from "../platform/schema/publishing.ts";
import { criteria, runs } from "../platform/schema/runs.ts";
import { spotChecks } from "../platform/schema/spot-checks.ts";
import { projects } from "../platform/schema/tenancy.ts";
import type { Tenant } from "../platform/tenant.ts";

const own = ({ workspaceId }: Tenant, table: OwnedTable) => eq(table.workspace_id, workspaceId);

function rowsOf(table: SQLiteTable, condition: SQL | undefined, columns: SQL): SQL {
  return sql`(select json_group_array(json_array(${columns})) from ${table} where ${condition})`;
}

/** `column` of the templates that meet the condition. */
const ofTemplates = (column: SQL, chosen: SQL) => sql`(select ${column} from ${templates} where ${chosen})`;

function servingState(tenant: Tenant, chosen: SQL): SQL[] {
  const owners = and(
    own(tenant, projects),
    sql`${projects.id} in ${ofTemplates(sql`${templates.project_id}`, chosen)}`,
  );
  return [
    rowsOf(templates, chosen, sql`seq, published_version, clearance ->> 'id'`),
    rowsOf(
      projects,
      owners,
      sql`evals_required, dual_control, spot_check_required, redact_pii, pii_terms_revision, judge_model, routing_policy_id`,
    ),
    // Where nothing is served, writes to different models need not wait for each other.
    sql`case when ${rowExists(templates, chosen)} then ${rowsOf(models, own(tenant, models), sql`seq, revision`)} end`,
  ];
}

function evalsState(tenant: Tenant, chosen: SQL): SQL[] {
  const projectIds = ofTemplates(sql`${templates.project_id}`, chosen);
  const latestRun = sql`(select json_array(max(${runs.seq}), total(${runs.deleted})) from ${runs} where ${own(tenant, runs)} and ${runs.suite_id} = ${suites.id})`;
  const dataset = sql`(select ${datasets.seq} from ${datasets} where ${own(tenant, datasets)} and ${datasets.id} = ${suites.dataset_id})`;
  const ofSuite = and(own(tenant, spotChecks), eq(spotChecks.suite_id, suites.id));
  const spotted = sql`(select count(*) + count(${spotChecks.outcome}) from ${spotChecks} where ${ofSuite})`;
  const calibrations = and(
    own(tenant, runs),
    sql`${runs.project_id} in ${projectIds}`,
    eq(runs.purpose, "calibration"),
  );
  return [
    rowsOf(
      suites,
      and(own(tenant, suites), sql`${suites.template_id} in ${ofTemplates(sql`${templates.id}`, chosen)}`),
      sql`${suites.seq}, revision, ${latestRun}, ${dataset}, ${spotted}`,
    ),
    rowsOf(
      criteria,
      and(own(tenant, criteria), sql`${criteria.project_id} in ${projectIds}`),
      sql`seq, revision, name`,
    ),
    sql`(select total(status = 'DONE') from ${runs} where ${calibrations})`,
  ];
}

async function noted({ db }: Tenant, parts: SQL[]): Promise<SQL> {
  const state = sql`json_array(${sql.join(parts, sql`, `)})`;
  const { before } = await db.get<{ before: string }>(sql`select ${state} as "before"`);
  return sql`${state} = ${before}`;
}

/** Covers what serves the templates that meet the condition. */
export function guardServing(tenant: Tenant, chosen: SQL): Promise<SQL> {
  return noted(tenant, servingState(tenant, chosen));
}

/** Covers their suites and runs too. */
export function guardEvals(tenant: Tenant, chosen: SQL): Promise<SQL> {
  return noted(tenant, [...servingState(tenant, chosen), ...evalsState(tenant, chosen)]);
}
