// Planning looks up one name after another, and a round trip to D1 can take 200 ms. This reads in one batch the rows
// that it will ask for. A lookup that finds no row among them asks the database, so leaving one out only costs time.

import { and, eq, inArray, max, or, type SQLWrapper, sql } from "drizzle-orm";
import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import type { ArmRequest } from "../core/schemas/runs.ts";
import { inList, type OwnedTable } from "../platform/rows.ts";
import { datasets } from "../platform/schema/content.ts";
import { models, routingPolicies } from "../platform/schema/models.ts";
import { templates, templateVersions } from "../platform/schema/publishing.ts";
import { criteria, runs } from "../platform/schema/runs.ts";
import { projects, workspaces } from "../platform/schema/tenancy.ts";
import type { Tenant } from "../platform/tenant.ts";
import { RUBRIC_PREFIX, type SetupRequest } from "./setup.ts";

/** The names in an eval's request, or in a suite. */
interface Named extends Omit<SetupRequest, "arms" | "criteria"> {
  project_id: string;
  dataset_id: string | undefined;
  arms: ArmRequest[];
  criterionIds?: string[];
}

/** Gives the tenant with those rows known. Use it only to plan this one run: it does not see later changes. */
export async function readAhead<T extends Tenant>(tenant: T, named: Named): Promise<T> {
  const { db, workspaceId } = tenant;
  const arms = named.arms.flatMap((arm) => (typeof arm === "string" ? { model: arm } : "model" in arm ? arm : []));
  const own = (table: OwnedTable, ids: (string | null | undefined)[] | SQLWrapper) =>
    and(
      eq(table.workspace_id, workspaceId),
      Array.isArray(ids) ? inList(table.id, ids.filter(Boolean) as string[]) : sql`${table.id} in (${ids})`,
    );

  const ofProject = own(projects, [named.project_id]);
  const ofTemplates = own(templates, [named.template_id, ...arms.map((arm) => arm.template_id)]);
  const rubrics = (named.metrics ?? []).flatMap((name) =>
    name.startsWith(RUBRIC_PREFIX) ? name.slice(RUBRIC_PREFIX.length) : [],
  );
  const ofCriteria = or(
    own(criteria, named.criterionIds ?? []),
    and(
      eq(criteria.workspace_id, workspaceId),
      eq(criteria.project_id, named.project_id),
      inList(criteria.name, rubrics),
    ),
  );
  const ofPolicy = own(
    routingPolicies,
    sql`select ifnull(${named.routing_policy_id ?? null}, ${projects.routing_policy_id}) from ${projects} where ${ofProject}`,
  );
  const modelNames = sql`
    select value from json_each(${JSON.stringify([named.judge_model, ...arms.map((arm) => arm.model)])})
    union all select ${projects.judge_model} from ${projects} where ${ofProject}
    union all select ${criteria.judge_model} from ${criteria} where ${ofCriteria}
    union all select value from ${routingPolicies}, json_each(${routingPolicies.models}) where ${ofPolicy}`;
  const versions = sql`(${templateVersions.template_id}, ${templateVersions.version}) in (
    select ${templates.id}, ifnull(${named.template_version ?? null}, ${templates.version}) from ${templates} where ${ofTemplates})`;
  const newestCalibrations = db
    .select({ seq: max(runs.seq) })
    .from(runs)
    .where(
      and(
        eq(runs.workspace_id, workspaceId),
        inArray(runs.criterion_id, db.select({ id: criteria.id }).from(criteria).where(ofCriteria)),
        eq(runs.purpose, "calibration"),
      ),
    )
    .groupBy(runs.criterion_id, sql`${runs.status} = 'DONE'`);

  const wanted = new Map<SQLiteTable, ReturnType<typeof and>>([
    [workspaces, eq(workspaces.id, workspaceId)],
    [projects, ofProject],
    [datasets, own(datasets, [named.dataset_id])],
    [templates, ofTemplates],
    [templateVersions, and(eq(templateVersions.workspace_id, workspaceId), versions)],
    [criteria, ofCriteria],
    [runs, inArray(runs.seq, newestCalibrations)],
    [routingPolicies, ofPolicy],
    [models, own(models, modelNames)],
  ]);
  const queries = [...wanted].map(([table, condition]) => db.select().from(table).where(condition));
  const found = await db.batch(queries as [(typeof queries)[number]]);
  return { ...tenant, known: new Map([...wanted.keys()].map((table, position) => [table, found[position] ?? []])) };
}
