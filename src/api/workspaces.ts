import { desc, eq, lt, sql } from "drizzle-orm";
import { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { createWorkspace, issueKey } from "../access/workspaces.ts";
import { commit } from "../audit/commit.ts";
import { Deleted, listOf, Name, PageQuery, resource } from "../core/schemas/fields.ts";
import { byId, listRows, loader, page, rowExists } from "../platform/rows.ts";
import { keys, SCOPES, workspaces } from "../platform/schema/tenancy.ts";
import { loadWorkspace } from "../platform/tenant.ts";
import { route } from "./http/route.ts";

const Workspace = resource("assay.workspace").extend({ name: z.string(), request_logging: z.boolean() });
const OwnWorkspace = Workspace.extend({
  caller: z.object({ actor: z.string(), scopes: z.array(z.enum(SCOPES)) }).describe("Whose key made this request."),
}).meta({ id: "Workspace" });

const present = (row: typeof workspaces.$inferSelect) => ({ ...row, object: "assay.workspace" as const });

async function listWorkspaces({ db }: Caller, { limit, cursor }: z.infer<typeof PageQuery>) {
  const position = sql<number>`rowid`;
  const found = await db
    .select({ position, row: workspaces })
    .from(workspaces)
    .where(cursor === undefined ? undefined : lt(position, cursor))
    .orderBy(desc(position))
    .limit(limit + 1);
  const shown = found.slice(0, limit);
  return page(
    shown.map(({ row }) => present(row)),
    found.length > limit ? shown.at(-1)?.position : null,
  );
}

async function ownWorkspace(caller: Caller): Promise<z.infer<typeof OwnWorkspace>> {
  const scopes = SCOPES.filter((scope) => caller.permissions.has(scope));
  return { ...present(await loadWorkspace(caller)), caller: { actor: caller.actor, scopes } };
}

const editable = { table: workspaces, schema: Workspace };

export const workspaceRoutes = [
  route(
    {
      method: "post",
      path: "/v1/workspaces",
      summary: "Create a workspace",
      idempotent: true,
      scope: "root",
      body: z.strictObject({ name: Name }),
      status: 201,
      response: Workspace.extend({ key: z.string().describe("The first admin secret. Shown only here.") }),
    },
    async ({ caller, body }) => ({
      ...(await createWorkspace(caller, body.name)),
      object: "assay.workspace" as const,
    }),
  ),
  route(
    {
      method: "get",
      path: "/v1/workspaces",
      summary: "List workspaces",
      scope: "root",
      query: PageQuery,
      response: listOf(Workspace),
    },
    ({ caller, query }) => listWorkspaces(caller, query),
  ),
  route(
    { method: "get", path: "/v1/workspaces/{id}", summary: "Get a workspace", scope: "root", response: Workspace },
    async ({ caller, params }) => present(await loadWorkspace({ ...caller, workspaceId: params.id })),
  ),
  route(
    {
      method: "get",
      path: "/v1/workspace",
      summary: "Get the key's workspace",
      editable,
      scope: "any",
      response: OwnWorkspace,
    },
    ({ caller }) => ownWorkspace(caller),
  ),
  route(
    {
      method: "patch",
      path: "/v1/workspace",
      summary: "Turn request logging on or off",
      editable,
      scope: "admin",
      body: z.strictObject({ request_logging: z.boolean() }),
      response: OwnWorkspace,
    },
    async ({ caller, body }) => {
      await commit(caller, {
        event: { type: "workspace.updated", subject: caller.workspaceId, data: body },
        writes: [caller.db.update(workspaces).set(body).where(eq(workspaces.id, caller.workspaceId))],
      });
      return ownWorkspace(caller);
    },
  ),
];

const NewKey = z.strictObject({ actor: Name, scopes: z.array(z.enum(SCOPES)).min(1).max(SCOPES.length) });
const Key = resource("assay.key")
  .extend({ ...NewKey.shape, issued_by: z.string() })
  .meta({ id: "Key" });

const loadKey = loader(keys, "key");

function presentKey({ id, created_at, actor, scopes, issued_by }: Omit<z.infer<typeof Key>, "object">) {
  return { id, object: "assay.key" as const, created_at, actor, scopes, issued_by };
}

export const keyRoutes = [
  route(
    {
      method: "post",
      path: "/v1/keys",
      summary: "Issue a key",
      idempotent: true,
      scope: "admin",
      body: NewKey,
      status: 201,
      response: Key.extend({ secret: z.string().describe("Shown only here.") }),
    },
    async ({ caller, body }) => {
      const { secret, key, row } = issueKey(caller, body.actor, body.scopes);
      await commit(caller, {
        event: { type: "key.created", subject: key.id, data: body },
        writes: [caller.db.insert(keys).values(row)],
      });
      return { ...presentKey(key), secret };
    },
  ),
  route(
    { method: "get", path: "/v1/keys", summary: "List keys", scope: "admin", query: PageQuery, response: listOf(Key) },
    ({ caller, query }) => listRows(caller, keys, query, (rows) => rows.map(presentKey)),
  ),
  route(
    { method: "get", path: "/v1/keys/{id}", summary: "Get a key", scope: "admin", response: Key },
    async ({ caller, params }) => presentKey(await loadKey(caller, params.id)),
  ),
  route(
    { method: "delete", path: "/v1/keys/{id}", summary: "Revoke a key", scope: "admin", response: Deleted },
    async ({ caller, params }) => {
      const { id, actor } = await loadKey(caller, params.id);
      await commit(caller, {
        event: { type: "key.revoked", subject: id, data: { actor } },
        guard: rowExists(keys, byId(caller, keys, id)),
        writes: [caller.db.delete(keys).where(byId(caller, keys, id))],
      });
      return { id, deleted: true as const };
    },
  ),
];
