import { eq } from "drizzle-orm";
import { commit, type Mutation } from "../audit/commit.ts";
import { sha256Hex } from "../core/digest.ts";
import { DEFAULT_PROJECT_ID } from "../core/schemas/fields.ts";
import { generateApiKey } from "../core/secrets.ts";
import type { Env } from "../platform/env.ts";
import { isConflict } from "../platform/errors.ts";
import { DEFAULT_WORKSPACE_ID, newId, now } from "../platform/ids.ts";
import type { Scope } from "../platform/schema/tenancy.ts";
import { keys, projects, workspaces } from "../platform/schema/tenancy.ts";
import type { ActorContext } from "../platform/tenant.ts";
import { tenantOf } from "../platform/tenant.ts";
import { NewProject } from "./schema.ts";

/** A new key's secret, which is shown once, and the row that stands for it. */
export function issueKey(issuer: ActorContext, actor: string, scopes: Scope[]) {
  const secret = generateApiKey();
  const key = { id: newId("key"), created_at: now(), actor, scopes, issued_by: issuer.actor };
  return { secret, key, row: { ...key, workspace_id: issuer.workspaceId, secret_hash: sha256Hex(secret) } };
}

export const ROOT_ACTOR = "root";

function founding({ db, workspaceId }: ActorContext, name: string) {
  const workspace = { id: workspaceId, name, request_logging: false, created_at: now() };
  const project = { ...NewProject.parse({ name: "Default" }), id: DEFAULT_PROJECT_ID };
  const writes: NonNullable<Mutation["writes"]> = [
    db.insert(workspaces).values(workspace),
    db.insert(projects).values({ ...project, workspace_id: workspaceId, created_at: workspace.created_at }),
  ];
  return { workspace, writes, event: { type: "workspace.created", subject: workspaceId } };
}

export async function createWorkspace({ env, commitWrites }: ActorContext, name: string) {
  const root = { ...tenantOf(env, newId("ws")), actor: ROOT_ACTOR, commitWrites };
  const { workspace, writes, event } = founding(root, name);
  const { secret, key, row } = issueKey(root, "admin", ["admin"]);
  await commit(root, {
    event: { ...event, data: { key_id: key.id, actor: key.actor, scopes: key.scopes } },
    writes: [...writes, root.db.insert(keys).values(row)],
  });
  return { ...workspace, key: secret };
}

let defaultWorkspaceExists = false;

/** The default workspace comes into being when the root key is first used. */
export async function ensureDefaultWorkspace(env: Env): Promise<void> {
  if (defaultWorkspaceExists) return;
  const root = { ...tenantOf(env, DEFAULT_WORKSPACE_ID), actor: ROOT_ACTOR };
  if ((await root.db.$count(workspaces, eq(workspaces.id, DEFAULT_WORKSPACE_ID))) === 0) {
    await commit(root, founding(root, "Default")).catch((error: unknown) => {
      const lostTheRace = isConflict(error);
      if (!lostTheRace) throw error;
    });
  }
  defaultWorkspaceExists = true;
}
