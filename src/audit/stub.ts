import type { Tenant } from "../platform/tenant.ts";
import type { AuditLog } from "./audit-log.ts";

type Log = Pick<AuditLog, "drain" | "list" | "verifierKeys" | "checkpoint" | "verify">;

/** The workspace's log. Take a new stub for each call: one that has thrown may stay broken. */
export function logOf({ env, workspaceId }: Tenant): Log {
  return env.AUDIT_LOG.getByName(workspaceId) as unknown as Log;
}
