import { sql } from "drizzle-orm";
import type { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { NewProject, Project, ProjectChanges } from "../access/schema.ts";
import { commit } from "../audit/commit.ts";
import { AUTO } from "../core/run/model-pin.ts";
import { listOf, PageQuery, requireUnchanged } from "../core/schemas/fields.ts";
import { OverrideQuery } from "../core/schemas/serving.ts";
import { loadRoutingPolicy, type RoutedProject, resolveJudge, resolveRoute } from "../gateway/routing.ts";
import { ContentStore } from "../platform/content-store.ts";
import { invalid } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import { byId, listRows, publicFields } from "../platform/rows.ts";
import { type ProjectRow, projects } from "../platform/schema/tenancy.ts";
import { loadProject } from "../platform/tenant.ts";
import { commitChange } from "../publishing/changes.ts";
import { route } from "./http/route.ts";

function present(caller: Caller, row: ProjectRow): z.infer<typeof Project> {
  const pii_terms = caller.permissions.has("content:read") ? row.pii_terms : null;
  const { pii_terms_revision: _, ...fields } = publicFields(row);
  return { ...fields, object: "assay.project", pii_terms };
}

/** The terms are themselves personal data, so the log gets only their number. */
function auditData({ pii_terms, ...settings }: z.infer<typeof ProjectChanges>) {
  return { ...settings, pii_term_count: pii_terms?.length };
}

/** Checks the models that a request names, as the project would call them. */
async function checkModels(caller: Caller, project: RoutedProject, changes: z.infer<typeof ProjectChanges>) {
  const { judge_model, routing_policy_id } = changes;
  if (judge_model) await resolveJudge(caller, project, judge_model);
  if (routing_policy_id) await resolveRoute(caller, project, AUTO, { policyId: routing_policy_id });
}

const editable = { table: projects, schema: Project };

export const projectRoutes = [
  route(
    {
      method: "post",
      path: "/v1/projects",
      summary: "Create a project",
      idempotent: true,
      scope: "admin",
      body: NewProject,
      status: 201,
      response: Project,
    },
    async ({ caller, body: { id = newId("prj"), ...settings } }) => {
      // Refuses a region in which this server has no bucket.
      new ContentStore(caller, settings.region);
      const row = { ...settings, id, workspace_id: caller.workspaceId, created_at: now() };
      await checkModels(caller, row, settings);
      await commit(caller, {
        event: { type: "project.created", subject: id, data: auditData(settings) },
        writes: [caller.db.insert(projects).values(row)],
      });
      return present(caller, await loadProject(caller, id));
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/projects",
      summary: "List projects",
      scope: "evals:read",
      query: PageQuery,
      response: listOf(Project),
    },
    ({ caller, query }) => listRows(caller, projects, query, (rows) => rows.map((row) => present(caller, row))),
  ),
  route(
    {
      method: "get",
      path: "/v1/projects/{id}",
      summary: "Get a project",
      editable,
      scope: "evals:read",
      response: Project,
    },
    async ({ caller, params }) => present(caller, await loadProject(caller, params.id)),
  ),
  route(
    {
      method: "patch",
      path: "/v1/projects/{id}",
      summary: "Change a project",
      editable,
      scope: "admin",
      query: OverrideQuery,
      body: ProjectChanges,
      response: Project,
    },
    async ({ caller, params, query, body }) => {
      const project = await loadProject(caller, params.id);
      const { id, region } = project;
      if ((body.region ?? region) !== region) {
        throw invalid(`A project's region never changes. Create a new project in ${body.region}.`, "region");
      }
      requireUnchanged(project, { id: body.id });
      await checkModels(caller, project, body);
      const hasNewTerms =
        body.pii_terms && new Set(body.pii_terms).symmetricDifference(new Set(project.pii_terms)).size > 0;
      const pii_terms_revision = hasNewTerms ? sql`${projects.pii_terms_revision} + 1` : undefined;
      const mutation = {
        event: { type: "project.updated", subject: id, data: auditData(body) },
        writes: [
          caller.db
            .update(projects)
            .set({ ...body, region, pii_terms_revision })
            .where(byId(caller, projects, id)),
        ],
      };
      const policyId = body.routing_policy_id;
      if (policyId === undefined || body.evals_required === false) await commit(caller, mutation);
      else {
        const policy = policyId === null ? null : await loadRoutingPolicy(caller, policyId);
        await commitChange(caller, { kind: "routing_policy", projectId: id, policy }, query.override, () => mutation);
      }
      return present(caller, await loadProject(caller, id));
    },
  ),
];
