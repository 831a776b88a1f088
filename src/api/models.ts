import { and, eq, or, sql } from "drizzle-orm";
import { z } from "zod";
import { commit } from "../audit/commit.ts";
import { validate } from "../core/input.ts";
import { Deleted, listOf, PageQuery } from "../core/schemas/fields.ts";
import { Model, ModelName, NewModel } from "../core/schemas/models.ts";
import { encryptKey } from "../gateway/credentials.ts";
import { toPin } from "../gateway/pins.ts";
import { ApiError } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import { byId, listRows, loader, rowExists } from "../platform/rows.ts";
import { type ModelRow, models, routingPolicies } from "../platform/schema/models.ts";
import { projects } from "../platform/schema/tenancy.ts";
import type { ActorContext } from "../platform/tenant.ts";
import { route } from "./http/route.ts";

const loadModel = loader(models, "model");

function present(row: ModelRow): z.infer<typeof Model> {
  const { id, created_at, updated_at, encrypted_key } = row;
  return { id, object: "assay.model", created_at, updated_at, ...toPin(row), has_api_key: encrypted_key !== null };
}

async function pinModel(context: ActorContext, name: string, { api_key, ...settings }: z.infer<typeof NewModel>) {
  const encrypted_key = api_key ? encryptKey(context, { name, ...settings }, api_key) : null;
  const sameDestination = sql`${models.provider} = ${settings.provider} and ${models.base_url} is ${settings.base_url}`;
  const keptKey = sql`case when ${sameDestination} then ${models.encrypted_key} end`;
  const row = { ...settings, encrypted_key, updated_at: now() };
  await commit(context, {
    event: { type: "model.pinned", subject: name, data: { ...settings, api_key_changed: api_key !== undefined } },
    writes: [
      context.db
        .insert(models)
        .values({ ...row, id: name, workspace_id: context.workspaceId, created_at: row.updated_at })
        .onConflictDoUpdate({
          target: [models.workspace_id, models.id],
          set: api_key === undefined ? { ...row, encrypted_key: keptKey } : row,
        }),
    ],
  });
}

/** Deleting a model that a project relies on would break its traffic or its runs. */
async function requireUnused({ db, workspaceId }: ActorContext, name: string): Promise<void> {
  const isRouted = sql`${name} in (select value from json_each(${routingPolicies.models}))`;
  const [project] = await db
    .select({ id: projects.id })
    .from(projects)
    .leftJoin(
      routingPolicies,
      and(eq(routingPolicies.workspace_id, workspaceId), eq(routingPolicies.id, projects.routing_policy_id)),
    )
    .where(and(eq(projects.workspace_id, workspaceId), or(eq(projects.judge_model, name), isRouted)))
    .limit(1);
  if (!project) return;
  const message = `Project ${project.id} uses ${name} as its judge_model or in its routing policy. Change that first.`;
  throw new ApiError("conflict", message);
}

const editable = { table: models, schema: Model };

export const modelRoutes = [
  route(
    {
      method: "put",
      path: "/v1/models/{name}",
      summary: "Pin a name to an upstream model",
      editable,
      scope: "admin",
      body: NewModel,
      response: Model,
    },
    async ({ caller, params, body }) => {
      const { name } = validate(z.object({ name: ModelName }), params);
      await pinModel(caller, name, body);
      return present(await loadModel(caller, name));
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/models",
      summary: "List models",
      scope: "any",
      query: PageQuery,
      response: listOf(Model),
    },
    ({ caller, query }) => listRows(caller, models, query, (rows) => rows.map(present)),
  ),
  route(
    { method: "get", path: "/v1/models/{name}", summary: "Get a model", editable, scope: "any", response: Model },
    async ({ caller, params }) => present(await loadModel(caller, params.name)),
  ),
  route(
    {
      method: "delete",
      path: "/v1/models/{name}",
      summary: "Delete a model",
      editable,
      scope: "admin",
      response: Deleted,
    },
    async ({ caller, params }) => {
      const { id } = await loadModel(caller, params.name);
      await requireUnused(caller, id);
      await commit(caller, {
        event: { type: "model.deleted", subject: id },
        guard: rowExists(models, byId(caller, models, id)),
        writes: [caller.db.delete(models).where(byId(caller, models, id))],
      });
      return { id, deleted: true as const };
    },
  ),
];
