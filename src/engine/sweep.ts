import { and, eq, sql } from "drizzle-orm";
import { fromNow } from "../platform/ids.ts";
import { PLATFORM, RESUME_WINDOW_DAYS } from "../platform/limits.ts";
import { type RunRow, runLogs } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";
import { persistently } from "./persistently.ts";
import { itemAt, Plan } from "./plan.ts";
import { RunFiles } from "./run-files.ts";

/** By then, no consumer that was working on the run can still be alive to write a transcript. */
export const afterLateWrites = () => fromNow(PLATFORM.queueInvocationMs);
export const afterResumeWindow = () => fromNow(RESUME_WINDOW_DAYS * 86_400_000);

/** Deletes whatever files a run that is not running should no longer have, going by its row. Safe to repeat. */
export async function sweepRun(tenant: Tenant, row: RunRow): Promise<void> {
  const files = new RunFiles(tenant, row.frozen);
  if (row.status === "DONE") {
    await files.deleteAll(files.work);
    if (!row.frozen.content_kept) return;
    if (row.content === "erased") await files.deleteAll(files.kept);
    if (row.content === "partly_erased") await blankErasedSamples(tenant, row, files);
    return;
  }
  // A run that did not finish has its content only in its working files, and needs them to be resumed. Anything else
  // is left from a freeze that was cut short.
  const needsWork = row.content === "held" && (row.frozen.content_kept || row.status === "ERROR");
  for (const prefix of needsWork ? [files.kept, files.frozen, files.claim] : [files.root])
    await files.deleteAll(prefix);
}

async function blankErasedSamples({ db }: Tenant, row: RunRow, files: RunFiles): Promise<void> {
  const plan = new Plan(row);
  const erased = await db
    .select({ index: runLogs.sample_index })
    .from(runLogs)
    .where(and(eq(runLogs.run_id, row.id), sql`${runLogs.erased} = 1`));
  for (const [block, samples] of Map.groupBy(erased, ({ index }) => plan.blockOf(index))) {
    const offsets = samples.map(({ index }) => index - itemAt(plan.blocks, block).first);
    await persistently(() => blankLines(files, files.content(block), offsets));
  }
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
