// The local runtime stops without finishing the work under `waitUntil`, so `assay serve` gives notice first.

import type { Env } from "../platform/env.ts";
import { DEFAULT_WORKSPACE_ID } from "../platform/ids.ts";
import { tenantOf } from "../platform/tenant.ts";
import { flushLogs } from "./log-writer.ts";
import { flushUsageOrReport } from "./meter.ts";

let isStopping = false;

export function prepareToStop(env: Env): Promise<void> {
  isStopping = true;
  return flushIfStopping(env);
}

/** Saves the logs and the usage that wait in memory, of every workspace. */
export async function flushIfStopping(env: Env): Promise<void> {
  if (isStopping) await Promise.all([flushLogs(), flushUsageOrReport(tenantOf(env, DEFAULT_WORKSPACE_ID))]);
}
