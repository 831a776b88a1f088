import { and, eq, inArray, isNotNull, ne, or, type SQL, sql } from "drizzle-orm";
import type { Mutation } from "../audit/commit.ts";
import { PLATFORM, RESUME_WINDOW_DAYS } from "../core/limits.ts";
import { ApiError } from "../platform/errors.ts";
import { fromNow } from "../platform/ids.ts";
import { eraseRecords } from "../platform/record-files.ts";
import { retryStorage } from "../platform/retry.ts";
import { inList, rowExists } from "../platform/rows.ts";
import { type RunRow, runLogs, runReuses, runs } from "../platform/schema/runs.ts";
import { spotChecks, spotItems } from "../platform/schema/spot-checks.ts";
import type { Tenant } from "../platform/tenant.ts";
import { RunFiles } from "./run-files.ts";
import { firstRuns, specOf } from "./run-row.ts";
import { itemAt, TaskGrid } from "./task-grid.ts";

/** The part of an erasure that reaches runs' copies. Commit it with the rest, then call `sweep`. */
export interface RunErasure extends Required<Pick<Mutation, "guard" | "writes">> {
  /** Throws a 409 if a run in progress stands in the way. */
  check(): Promise<void>;
  /** Deletes the copies now. If this is cut short, or they are in very many runs, the cron does the rest. */
  sweep(): Promise<void>;
}

/** The `sweep_at` of a run whose copies are yet to be deleted. It is always due, so the next cron finds it. */
export const ERASURE_DUE = new Date(0).toISOString();

/** Each run takes up to three of the invocation's queries. */
export const SWEEPS_AT_ONCE = 200;

function erasure(tenant: Tenant, which: SQL, content: "erased" | "partly_erased"): RunErasure {
  const { db, workspaceId } = tenant;
  const originals = and(eq(runs.workspace_id, workspaceId), which);
  const idsOf = (some: SQL | undefined) => db.select({ id: runs.id }).from(runs).where(some);
  // A run that reused a log's answer has sampled that log, and so is among the originals.
  const takers = db
    .select({ id: runReuses.run_id })
    .from(runReuses)
    .where(inArray(runReuses.source_id, idsOf(originals)));
  const reusers = content === "erased" ? and(eq(runs.workspace_id, workspaceId), inArray(runs.id, takers)) : undefined;
  // A calibration on a spot check has no record of which sample each answer came from, so all of its content goes.
  const copies = or(reusers, inArray(runs.copied_from, idsOf(or(originals, reusers))));
  const affected = or(originals, copies);
  const mark = (some: SQL | undefined, content: RunRow["content"]) =>
    db
      .update(runs)
      .set({ content, sweep_at: ERASURE_DUE })
      .where(and(some, ne(runs.content, "erased")));
  const inProgress = and(affected, eq(runs.status, "RUNNING"));
  return {
    guard: sql`not ${rowExists(runs, inProgress)}`,
    writes: [mark(originals, content), mark(copies, "erased")],
    async check() {
      const [run] = await db.select({ id: runs.id }).from(runs).where(inProgress).limit(1);
      if (run)
        throw new ApiError(
          "conflict",
          `Run ${run.id} is using this content. Cancel it or wait for it to end, then try again.`,
        );
    },
    async sweep() {
      const isUnswept = and(affected, sql`${runs.sweep_at} is not null`);
      const unswept = await firstRuns(db, isUnswept, SWEEPS_AT_ONCE, ne(runs.sweep_at, ERASURE_DUE));
      for (const row of unswept) await finishErasure(tenant, row);
    },
  };
}

/** Deletes the copies, and leaves one more sweep for those that a consumer may still write. */
export async function finishErasure(tenant: Tenant, row: RunRow): Promise<void> {
  await sweepRun(tenant, row);
  const isDue = and(eq(runs.seq, row.seq), eq(runs.sweep_at, ERASURE_DUE));
  await tenant.db.update(runs).set({ sweep_at: afterLateWrites() }).where(isDue);
}

export function erasureOfRuns(tenant: Tenant, ids: string[]): RunErasure {
  return erasure(tenant, inList(runs.id, ids), "erased");
}

export function erasureOfDataset(tenant: Tenant, datasetId: string): RunErasure {
  return erasure(tenant, eq(runs.dataset_id, datasetId), "erased");
}

export function erasureOfLogs(tenant: Tenant, logSeqs: number[]): RunErasure {
  const copies = inList(runLogs.log_seq, logSeqs);
  const copiers = tenant.db.select({ id: runLogs.run_id }).from(runLogs).where(copies);
  const ofRuns = erasure(tenant, inArray(runs.id, copiers), "partly_erased");
  return { ...ofRuns, writes: [...ofRuns.writes, tenant.db.update(runLogs).set({ erased: true }).where(copies)] };
}

/** By then, no consumer that was working on the run can still be alive to write a transcript. */
export const afterLateWrites = () => fromNow(PLATFORM.queueInvocationMs);
export const afterResumeWindow = () => fromNow(RESUME_WINDOW_DAYS * 86_400_000);

/** Deletes whatever files a run that is not running should no longer have, going by its row. Safe to repeat. */
export async function sweepRun(tenant: Tenant, row: RunRow): Promise<void> {
  const files = new RunFiles(tenant, row.frozen);
  if (row.status === "DONE") {
    await files.deleteAll(files.work);
    const hasSystems = specOf(row).arms.some(({ source }) => source.kind === "model" && source.system_digest);
    if (hasSystems && (!row.frozen.content_kept || row.content === "erased")) await files.deleteAll(files.systems);
    if (!row.frozen.content_kept) return;
    if (row.content === "erased") await files.deleteAll(files.kept);
    if (row.content === "partly_erased") await blankErasedSamples(tenant, row, files);
    return;
  }
  // A run that did not finish has its content only in its working files, and needs them to be resumed. Anything else
  // is left from a finalization that was cut short.
  const needsWork = row.content === "held" && (row.frozen.content_kept || row.status === "ERROR");
  for (const prefix of needsWork ? [files.kept, files.frozen, files.claim] : [files.root])
    await files.deleteAll(prefix);
}

async function copiesOfErasedLogs({ db }: Tenant, row: RunRow): Promise<number[]> {
  const { repeats } = specOf(row);
  const erased = await db
    .select({ index: runLogs.sample_index })
    .from(runLogs)
    .where(and(eq(runLogs.run_id, row.id), sql`${runLogs.erased} = 1`));
  return erased.flatMap(({ index }) => Array.from({ length: repeats }, (_, turn) => index + turn));
}

/** Tells whether a sample's content has been erased, even if its files are yet to be swept. */
export async function erasedSamples(tenant: Tenant, row: RunRow): Promise<(index: number) => boolean> {
  const erased = new Set(row.content === "partly_erased" ? await copiesOfErasedLogs(tenant, row) : []);
  return (index) => row.content === "erased" || erased.has(index);
}

async function blankErasedSamples(tenant: Tenant, row: RunRow, files: RunFiles): Promise<void> {
  const grid = new TaskGrid(row);
  const copies = await copiesOfErasedLogs(tenant, row);
  if (row.spot_checks) await eraseCritiques(tenant, row, files, new Set(copies));
  // A run that stopped early kept nothing of its later samples.
  const kept = copies.filter((index) => index < (row.results?.sample_count ?? 0));
  for (const [block, indexes] of Map.groupBy(kept, (index) => grid.blockOf(index))) {
    const offsets = indexes.map((index) => index - itemAt(grid.blocks, block).first);
    await retryStorage(() => blankLines(files, files.content(block), offsets));
  }
}

async function eraseCritiques({ db, workspaceId }: Tenant, row: RunRow, { store }: RunFiles, erased: Set<number>) {
  const ofRun = and(eq(spotChecks.workspace_id, workspaceId), eq(spotChecks.run_id, row.id));
  const ids = db.select({ id: spotChecks.id }).from(spotChecks).where(ofRun);
  const critiqued = await db
    .select({ places: spotItems.places, ref: spotItems.critique_ref })
    .from(spotItems)
    .where(and(inArray(spotItems.spot_check_id, ids), isNotNull(spotItems.critique_ref)));
  await eraseRecords(
    store,
    critiqued.flatMap(({ places, ref }) => (ref && places.some(([index]) => erased.has(index)) ? ref : [])),
  );
}

async function blankLines({ store }: RunFiles, path: string, offsets: number[]): Promise<void> {
  const chunk = await store.get(path);
  if (!chunk) return;
  const lines = (await chunk.text()).split("\n");
  if (offsets.every((offset) => lines[offset] === "null")) return;
  for (const offset of offsets) lines[offset] = "null";
  // Without the condition, this could put back text that another erasure has just removed.
  const written = await store.bucket.put(store.key(path), lines.join("\n"), { onlyIf: { etagMatches: chunk.etag } });
  if (!written) throw new Error("The chunk changed while it was being rewritten.");
}
