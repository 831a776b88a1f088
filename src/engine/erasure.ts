import { and, eq, inArray, ne, type SQL, sql } from "drizzle-orm";
import type { Mutation } from "../audit/commit.ts";
import { ApiError } from "../platform/errors.ts";
import { rowExists } from "../platform/rows.ts";
import { runLogs, runs } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";
import { afterLateWrites, sweepRun } from "./sweep.ts";

/** The part of an erasure that reaches runs' copies. Commit it with the rest, then call `sweep`. */
export interface RunErasure extends Required<Pick<Mutation, "guard" | "writes">> {
  /** Throws a 409 if a run in progress stands in the way. */
  check(): Promise<void>;
  /** Deletes the copies now. If this is cut short, the cron does it. */
  sweep(): Promise<void>;
}

function erasure(tenant: Tenant, which: SQL, content: "erased" | "partly_erased"): RunErasure {
  const { db, workspaceId } = tenant;
  const affected = and(eq(runs.workspace_id, workspaceId), which);
  const inProgress = and(affected, eq(runs.status, "RUNNING"));
  return {
    guard: sql`not ${rowExists(runs, inProgress)}`,
    writes: [
      db
        .update(runs)
        .set({ content, sweep_at: afterLateWrites() })
        .where(and(affected, ne(runs.content, "erased"))),
    ],
    async check() {
      const [run] = await db.select({ id: runs.id }).from(runs).where(inProgress).limit(1);
      if (run)
        throw new ApiError(
          "conflict",
          `Run ${run.id} is using this content. Cancel it or wait for it to end, then try again.`,
        );
    },
    async sweep() {
      const unswept = await db
        .select()
        .from(runs)
        .where(and(affected, sql`${runs.sweep_at} is not null`));
      for (const row of unswept) await sweepRun(tenant, row);
    },
  };
}

export function erasureOfRun(tenant: Tenant, id: string): RunErasure {
  return erasure(tenant, eq(runs.id, id), "erased");
}

export function erasureOfDataset(tenant: Tenant, datasetId: string): RunErasure {
  return erasure(tenant, eq(runs.dataset_id, datasetId), "erased");
}

export function erasureOfLog(tenant: Tenant, logSeq: number): RunErasure {
  const copies = eq(runLogs.log_seq, logSeq);
  const copiers = tenant.db.select({ id: runLogs.run_id }).from(runLogs).where(copies);
  const ofRuns = erasure(tenant, inArray(runs.id, copiers), "partly_erased");
  return { ...ofRuns, writes: [...ofRuns.writes, tenant.db.update(runLogs).set({ erased: true }).where(copies)] };
}
