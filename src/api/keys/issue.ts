import { sha256Hex } from "../../core/digest.ts";
import { newId, now } from "../../platform/ids.ts";
import type { Scope } from "../../platform/schema/tenancy.ts";
import { generateApiKey } from "../../platform/secrets.ts";
import type { Acting } from "../../platform/tenant.ts";

/** A new key's secret, which is shown once, and the row that stands for it. */
export function issueKey(issuer: Acting, actor: string, scopes: Scope[]) {
  const secret = generateApiKey();
  const key = { id: newId("key"), created_at: now(), actor, scopes, issued_by: issuer.actor };
  return { secret, key, row: { ...key, workspace_id: issuer.workspaceId, secret_hash: sha256Hex(secret) } };
}
