import { commit } from "../audit/commit.ts";
import { ApiError, logFault } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import { retryStorage } from "../platform/retry.ts";
import type { Progress, RunRow } from "../platform/schema/runs.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { afterLateWrites, sweepRun } from "./erasure.ts";
import { coordinatorOf, refOf } from "./protocol.ts";
import { loadRun, loadUncheckedRun, type RunRef, stillIn, updateRun } from "./run-row.ts";

/**
 * Tells the coordinator that the row may have changed, as it may even after a write that reported a failure. The
 * change stands even if this fails: the cron wakes it too.
 */
export async function wake({ env }: Tenant, run: RunRef, newRow?: RunRow): Promise<void> {
  await retryStorage(() => coordinatorOf(env, run).wake(refOf(run), newRow)).catch((error: unknown) =>
    logFault("wake_failed", error, { run: run.id }),
  );
}

export async function liveProgress({ env }: Tenant, row: RunRow): Promise<Progress> {
  if (row.status !== "RUNNING") return row.progress;
  // The row's figure is at most a few seconds old, so a coordinator that is restarting need not fail the request.
  return coordinatorOf(env, row)
    .progress(refOf(row))
    .catch(() => row.progress);
}

/** The run's row, unchecked, once it has stopped running or `seconds` have passed. */
export async function awaitRun(tenant: Tenant, id: string, seconds: number): Promise<RunRow> {
  return settledRun(tenant, await loadUncheckedRun(tenant, id), seconds);
}

/** The same, for a row that has just been read. */
export async function settledRun(tenant: Tenant, row: RunRow, seconds: number): Promise<RunRow> {
  if (row.status !== "RUNNING" || seconds === 0) return row;
  const deadline = Date.now() + seconds * 1000;
  await retryStorage(() => coordinatorOf(tenant.env, row).untilSettled(refOf(row), Math.max(0, deadline - Date.now())));
  return loadUncheckedRun(tenant, row.id);
}

export async function cancelRun(context: ActorContext, id: string): Promise<RunRow> {
  const row = await loadRun(context, id);
  const changes = { status: "CANCELLED" as const, finished_at: now(), sweep_at: afterLateWrites() };
  await commit(context, {
    event: { type: "run.cancelled", subject: id },
    guard: stillIn(context, row, "RUNNING"),
    writes: [updateRun(context, id, { ...changes, progress: await liveProgress(context, row) })],
    conflict: () => new ApiError("conflict", `Run ${id} has already ended. Only a running run can be cancelled.`),
  }).finally(() => wake(context, row));
  const cancelled = await loadRun(context, id);
  await sweepRun(context, cancelled);
  return cancelled;
}
