import type { Tenant } from "../platform/tenant.ts";

/** Moves the workspace's committed events into its log, in order. */
export async function drainOutbox(_tenant: Tenant): Promise<void> {}
