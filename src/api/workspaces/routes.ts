import { eq } from "drizzle-orm";
import { z } from "zod";
import { commit } from "../../audit/commit.ts";
import { SCOPES, workspaces } from "../../platform/schema/tenancy.ts";
import { loadWorkspace } from "../../platform/tenancy.ts";
import type { Caller } from "../http/caller.ts";
import { Name, resource } from "../http/fields.ts";
import { route } from "../http/route.ts";
import { createWorkspace } from "./create.ts";

const Workspace = resource("assay.workspace").extend({ name: z.string(), request_logging: z.boolean() });
const OwnWorkspace = Workspace.extend({
  caller: z.object({ actor: z.string(), scopes: z.array(z.enum(SCOPES)) }).describe("Whose key made this request."),
}).meta({ id: "Workspace" });

async function ownWorkspace(caller: Caller): Promise<z.infer<typeof OwnWorkspace>> {
  const scopes = SCOPES.filter((scope) => caller.permissions.has(scope));
  return { ...(await loadWorkspace(caller)), object: "assay.workspace", caller: { actor: caller.actor, scopes } };
}

export const workspaceRoutes = [
  route(
    {
      method: "post",
      path: "/v1/workspaces",
      summary: "Create a workspace",
      scope: "root",
      body: z.strictObject({ name: Name }),
      status: 201,
      response: Workspace.extend({ key: z.string().describe("The first admin secret. Shown only here.") }),
    },
    async ({ caller, body }) => ({
      ...(await createWorkspace(caller.env, body.name)),
      object: "assay.workspace" as const,
    }),
  ),
  route(
    { method: "get", path: "/v1/workspace", summary: "Get the key's workspace", scope: "any", response: OwnWorkspace },
    ({ caller }) => ownWorkspace(caller),
  ),
  route(
    {
      method: "patch",
      path: "/v1/workspace",
      summary: "Turn request logging on or off",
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
