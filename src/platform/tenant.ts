import { eq, type SQL } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import { type DrizzleD1Database, drizzle } from "drizzle-orm/d1";
import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import type { Env } from "./env.ts";
import { notFound } from "./errors.ts";
import { knownRows, loader } from "./rows.ts";
import { projects, workspaces } from "./schema/tenancy.ts";

/** The storage of one workspace. Ids are unique only inside it, so every query and key starts from here. */
export interface Tenant {
  env: Env;
  db: DrizzleD1Database;
  workspaceId: string;
  /** Rows of this workspace that were read ahead, by table. Lookups try them first; see read-ahead.ts. */
  known?: ReadonlyMap<SQLiteTable, readonly unknown[]>;
}

/** A tenant, and who is acting in it. */
export interface ActorContext extends Tenant {
  actor: string;
  /** From the request's `If-Match`: `commit` adds it to its guard. */
  commitGuard?: SQL;
  /** From the request's `Idempotency-Key`: `commit` adds these to its writes. */
  commitWrites?: (event: { subject: string; data?: unknown }) => BatchItem<"sqlite">[];
}

const databases = new WeakMap<D1Database, DrizzleD1Database>();

export function database(env: Env): DrizzleD1Database {
  let db = databases.get(env.DB);
  if (!db) {
    db = drizzle(env.DB);
    databases.set(env.DB, db);
  }
  return db;
}

export function tenantOf(env: Env, workspaceId: string): Tenant {
  return { env, db: database(env), workspaceId };
}

export const loadProject = loader(projects, "project");

export async function loadWorkspace(tenant: Tenant) {
  const { db, workspaceId } = tenant;
  const [workspace] =
    knownRows(tenant, workspaces) ?? (await db.select().from(workspaces).where(eq(workspaces.id, workspaceId)));
  if (!workspace) throw notFound("workspace", workspaceId);
  return workspace;
}
