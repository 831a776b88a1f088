import { and, eq, isNull, lte, ne } from "drizzle-orm";
import pLimit from "p-limit";
import { PLATFORM } from "../core/limits.ts";
import type { Env } from "../platform/env.ts";
import { logFault } from "../platform/errors.ts";
import { now } from "../platform/ids.ts";
import { isShareSpent } from "../platform/query-budget.ts";
import { type RunRow, runs } from "../platform/schema/runs.ts";
import { database, tenantOf } from "../platform/tenant.ts";
import { ERASURE_DUE, finishErasure, SWEEPS_AT_ONCE, sweepRun } from "./erasure.ts";
import { coordinatorOf, refOf } from "./protocol.ts";
import { firstRuns, type RunRef } from "./run-row.ts";

export function runningRuns(env: Env): Promise<(RunRef & { resumes: number })[]> {
  return database(env)
    .select({ workspace_id: runs.workspace_id, id: runs.id, resumes: runs.resumes })
    .from(runs)
    .where(eq(runs.status, "RUNNING"));
}

/** The cron's work: it restarts runs after a crash, and deletes content whose time is up. */
export async function recoverRuns(env: Env): Promise<void> {
  await forEachRun(await runningRuns(env), "wake_failed", (run) => coordinatorOf(env, run).wake(refOf(run)));
  const isDue = and(lte(runs.sweep_at, now()), isNull(runs.deleted));
  const due = await firstRuns(database(env), isDue, SWEEPS_AT_ONCE);
  await forEachRun(due, "sweep_failed", async (row) => {
    if (isShareSpent(env)) return;
    await (row.sweep_at === ERASURE_DUE ? finishErasure(tenantOf(env, row.workspace_id), row) : finalSweep(env, row));
  });
}

async function forEachRun<Run extends RunRef>(all: Run[], fault: string, act: (run: Run) => Promise<void>) {
  await pLimit(PLATFORM.connectionsAwaitingHeaders).map(all, (run) =>
    act(run).catch((error: unknown) => logFault(fault, error, { ...refOf(run) })),
  );
}

async function finalSweep(env: Env, due: RunRow): Promise<void> {
  const tenant = tenantOf(env, due.workspace_id);
  const unchanged = and(eq(runs.seq, due.seq), eq(runs.sweep_at, due.sweep_at ?? ""), ne(runs.status, "RUNNING"));
  // Marking the content first shuts out a resume.
  const content = due.content === "held" && !due.frozen.content_kept ? "expired" : due.content;
  const [row] = await tenant.db.update(runs).set({ content }).where(unchanged).returning();
  if (!row) return;
  await sweepRun(tenant, row);
  if (row.status === "DONE") await coordinatorOf(env, row).forget();
  await tenant.db.update(runs).set({ sweep_at: null }).where(unchanged);
}
