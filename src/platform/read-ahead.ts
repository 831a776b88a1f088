// Planning a run or a call looks up one name after another, and a round trip to D1 can take 200 ms. This reads in one
// batch the rows that it will ask for. A lookup that finds no row among them asks the database, so leaving one out
// only costs time.

import { and, eq, inArray, max, or, type SQL, sql } from "drizzle-orm";
import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import { type ArmRequest, RUBRIC_PREFIX } from "../core/schemas/runs.ts";
import { inList, type OwnedTable } from "./rows.ts";
import { datasets } from "./schema/content.ts";
import { models, routingPolicies } from "./schema/models.ts";
import { templates, templateVersions } from "./schema/publishing.ts";
import { criteria, runs } from "./schema/runs.ts";
import { projects, workspaces } from "./schema/tenancy.ts";
import type { Tenant } from "./tenant.ts";

type Id = string | null | undefined;

/** The names in an eval's request, a suite or a chat call. */
interface Named extends Partial<Record<"dataset_id" | "template_id" | "routing_policy_id" | "judge_model", Id>> {
  project_id: string;
  arms: ArmRequest[];
  template_version?: number | undefined;
  criterionIds?: string[];
  metrics?: string[];
}

/** Gives the tenant with those rows known. Use it for one plan only: it does not see later changes. */
export async function readAhead<T extends Tenant>(tenant: T, named: Named): Promise<T> {
  const { db, workspaceId } = tenant;
  const { project_id, dataset_id, criterionIds = [], metrics = [] } = named;
  const arms = named.arms.flatMap((arm) => (typeof arm === "string" ? { model: arm } : "model" in arm ? arm : []));
  const templateIds = [named.template_id, ...arms.map((arm) => arm.template_id)].flatMap((id) => id ?? []);
  const rubrics = metrics.flatMap((name) => (name.startsWith(RUBRIC_PREFIX) ? name.slice(RUBRIC_PREFIX.length) : []));
  const own = (table: OwnedTable, ids: string[] | SQL) =>
    and(eq(table.workspace_id, workspaceId), Array.isArray(ids) ? inList(table.id, ids) : sql`${table.id} in (${ids})`);

  const ofProject = own(projects, [project_id]);
  const ofPolicy = own(
    routingPolicies,
    sql`select ifnull(${named.routing_policy_id ?? null}, ${projects.routing_policy_id}) from ${projects} where ${ofProject}`,
  );
  const ofCriteria = or(
    own(criteria, criterionIds),
    and(eq(criteria.workspace_id, workspaceId), eq(criteria.project_id, project_id), inList(criteria.name, rubrics)),
  );
  const modelNames = sql`
    select value from json_each(${JSON.stringify([named.judge_model, ...arms.map((arm) => arm.model)])})
    union all select ${projects.judge_model} from ${projects} where ${ofProject}
    union all select ${criteria.judge_model} from ${criteria} where ${ofCriteria}
    union all select value from ${routingPolicies}, json_each(${routingPolicies.models}) where ${ofPolicy}`;

  const wanted = new Map<SQLiteTable, SQL | undefined>([
    [workspaces, eq(workspaces.id, workspaceId)],
    [projects, ofProject],
    [routingPolicies, ofPolicy],
    [models, own(models, modelNames)],
  ]);
  if (dataset_id) wanted.set(datasets, own(datasets, [dataset_id]));
  if (templateIds.length > 0) {
    const ofTemplates = own(templates, templateIds);
    const versions = sql`(${templateVersions.template_id}, ${templateVersions.version}) in (
      select ${templates.id}, ifnull(${named.template_version ?? null}, ${templates.version}) from ${templates} where ${ofTemplates})`;
    wanted
      .set(templates, ofTemplates)
      .set(templateVersions, and(eq(templateVersions.workspace_id, workspaceId), versions));
  }
  if (criterionIds.length + rubrics.length > 0)
    wanted.set(criteria, ofCriteria).set(runs, isNewestCalibration(tenant, ofCriteria));

  const queries = [...wanted].map(([table, condition]) => db.select().from(table).where(condition));
  const found = await db.batch(queries as [(typeof queries)[number]]);
  return { ...tenant, known: new Map([...wanted.keys()].map((table, position) => [table, found[position] ?? []])) };
}

/** Of each criterion, the latest that finished and the latest that did not. */
function isNewestCalibration({ db, workspaceId }: Tenant, ofCriteria: SQL | undefined): SQL {
  const ids = db.select({ id: criteria.id }).from(criteria).where(ofCriteria);
  const newest = db
    .select({ seq: max(runs.seq) })
    .from(runs)
    .where(and(eq(runs.workspace_id, workspaceId), inArray(runs.criterion_id, ids), eq(runs.purpose, "calibration")))
    .groupBy(runs.criterion_id, sql`${runs.status} = 'DONE'`);
  return inArray(runs.seq, newest);
}
