import { eq } from "drizzle-orm";
import { notFound } from "./errors.ts";
import { loader } from "./rows.ts";
import { projects, workspaces } from "./schema/tenancy.ts";
import type { Tenant } from "./tenant.ts";

export const loadProject = loader(projects, "project");

export async function loadWorkspace({ db, workspaceId }: Tenant) {
  const [workspace] = await db.select().from(workspaces).where(eq(workspaces.id, workspaceId));
  if (!workspace) throw notFound("workspace", workspaceId);
  return workspace;
}
