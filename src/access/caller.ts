import { timingSafeEqual } from "node:crypto";
import { eq, type SQL, sql } from "drizzle-orm";
import { LRUCache } from "lru-cache";
import { sha256Hex } from "../core/digest.ts";
import { SETTINGS_CACHE_MS } from "../core/limits.ts";
import type { Env } from "../platform/env.ts";
import { ApiError } from "../platform/errors.ts";
import { DEFAULT_WORKSPACE_ID } from "../platform/ids.ts";
import { keys, SCOPES, type Scope } from "../platform/schema/tenancy.ts";
import { cachedSetting } from "../platform/settings-cache.ts";
import { type ActorContext, database, type Tenant, tenantOf } from "../platform/tenant.ts";
import { ensureDefaultWorkspace, ROOT_ACTOR } from "./workspaces.ts";

/** `root` belongs to the root key alone, and `any` to every valid key. */
export type Permission = Scope | "root" | "any";

export interface Caller extends ActorContext {
  keyId: string;
  /** The actor who issued the key. */
  issuedBy: string;
  permissions: ReadonlySet<Permission>;
}

const IMPLIED: Partial<Record<Scope, readonly Scope[]>> = {
  "evals:write": ["evals:read", "content:read", "label"],
  approve: ["evals:read", "content:read"],
  admin: SCOPES,
};

const recentCallers = new LRUCache<string, { caller: Caller; expires: number }>({ max: 10_000 });

/** The workspace of a key that is still being looked up, as a subquery. It selects nothing for an unknown key. */
export interface KeyOwner {
  db: Tenant["db"];
  workspaceId: string | SQL;
}

/**
 * Reads and chat calls may rely on a recent lookup. Writes never do, so a revoked key fails at once for them.
 * `withLookup` runs during a lookup, if there is one, so that its own read shares the round trip.
 */
export async function authenticate(
  env: Env,
  authorization: string | undefined,
  use: "read" | "chat" | "write",
  withLookup?: (owner: KeyOwner) => Promise<unknown>,
): Promise<Caller> {
  const secret = /^Bearer +(\S+)$/i.exec(authorization ?? "")?.[1];
  if (!secret) throw new ApiError("unauthorized", "No API key was sent. Add the header `Authorization: Bearer KEY`.");
  const secretHash = sha256Hex(secret);
  const started = Date.now();
  const recent = use === "read" ? recentCallers.get(secretHash) : undefined;
  if (recent && started < recent.expires) return recent.caller;

  const find = async () =>
    (await Promise.all([findCaller(env, secretHash), withLookup?.(ownerOf(env, secretHash))]))[0];
  const caller = await (use === "chat" ? cachedSetting(env, secretHash, find) : find());
  if (!caller) {
    recentCallers.delete(secretHash);
    throw new ApiError("unauthorized", "This API key is unknown or revoked. Ask an admin for a new one.");
  }
  if (use !== "chat") recentCallers.set(secretHash, { caller, expires: started + SETTINGS_CACHE_MS });
  return caller;
}

function isRootKey(env: Env, secretHash: string): boolean {
  return timingSafeEqual(Buffer.from(secretHash), Buffer.from(sha256Hex(env.ASSAY_ADMIN_KEY)));
}

function ownerOf(env: Env, secretHash: string): KeyOwner {
  const ofKey = sql`(select ${keys.workspace_id} from ${keys} where ${eq(keys.secret_hash, secretHash)})`;
  return { db: database(env), workspaceId: isRootKey(env, secretHash) ? DEFAULT_WORKSPACE_ID : ofKey };
}

async function findCaller(env: Env, secretHash: string): Promise<Caller | undefined> {
  if (isRootKey(env, secretHash)) {
    await ensureDefaultWorkspace(env);
    const permissions = new Set<Permission>([...SCOPES, "root", "any"]);
    const tenant = tenantOf(env, DEFAULT_WORKSPACE_ID);
    return { ...tenant, actor: ROOT_ACTOR, keyId: "key_root", issuedBy: ROOT_ACTOR, permissions };
  }
  const [key] = await database(env).select().from(keys).where(eq(keys.secret_hash, secretHash));
  if (!key) return undefined;
  const permissions = new Set<Permission>([
    "any",
    ...key.scopes.flatMap((scope) => IMPLIED[scope] ?? []),
    ...key.scopes,
  ]);
  return { ...tenantOf(env, key.workspace_id), actor: key.actor, keyId: key.id, issuedBy: key.issued_by, permissions };
}

export function requirePermission(caller: Caller, permission: Permission): void {
  if (caller.permissions.has(permission)) return;
  throw new ApiError(
    "forbidden",
    permission === "root"
      ? "Only the root key (ASSAY_ADMIN_KEY) may do this."
      : `This key lacks the scope ${permission}. Ask an admin for a key that has it.`,
  );
}
