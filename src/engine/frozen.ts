import type { SampleLineage } from "../core/run/lineage.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";
import { assembleContent, assembleLineage } from "./assemble.ts";
import { coordinatorOf } from "./coordinator/stub.ts";
import { persistently } from "./persistently.ts";
import { Plan } from "./plan.ts";
import { RunFiles } from "./run-files.ts";
import { loadRun } from "./run-row.ts";

export type ContentReason = "not_requested" | "logging_disabled" | "not_stored" | "erased" | "included";

/** Why a run's content is, or is not, shown in full. */
export function contentReason(row: RunRow, requested: boolean, loggingOn: boolean): ContentReason {
  if (!requested) return "not_requested";
  if (!loggingOn) return "logging_disabled";
  if (!row.frozen.content_kept) return "not_stored";
  return row.content === "held" ? "included" : "erased";
}

/** The lines of one of a finished run's chunks: `files.lineage(block)` or `files.content(block)`. */
export async function readLines(files: RunFiles, path: string): Promise<string[]> {
  return (await files.store.text(path)).split("\n");
}

export interface SampleBlock {
  /** Of a run that has not finished, only the samples that have begun. */
  lineage: SampleLineage[];
  /** The JSON of each `SampleContent` by its place in the block: `null` if erased, and no lines if none is held. */
  content(): Promise<string[]>;
}

export async function readBlock(tenant: Tenant, row: RunRow, block: number): Promise<SampleBlock> {
  const { lineage, content } = await (row.status === "DONE" ? frozenBlock : workingBlock)(tenant, row, block);
  // Since the row was read, the run may have finished or been erased, and its files deleted.
  const contentAsItIsNow = async (error: unknown) => {
    const latest = await loadRun(tenant, row.id);
    if (latest.status === row.status && latest.content === row.content) throw error;
    return (await readBlock(tenant, latest, block)).content();
  };
  return { lineage, content: () => content().catch(contentAsItIsNow) };
}

async function frozenBlock(tenant: Tenant, row: RunRow, block: number): Promise<SampleBlock> {
  const files = new RunFiles(tenant, row.frozen);
  const hasContent = row.frozen.content_kept && row.content !== "erased";
  return {
    lineage: (await readLines(files, files.lineage(block))).map((line) => JSON.parse(line)),
    content: async () => (hasContent ? readLines(files, files.content(block)) : []),
  };
}

async function workingBlock(tenant: Tenant, row: RunRow, block: number): Promise<SampleBlock> {
  const files = new RunFiles(tenant, row.frozen);
  const plan = new Plan(row);
  const outcomes = await persistently(() => coordinatorOf(tenant.env, row).outcomes(block));
  const hasContent = row.frozen.content_kept && row.content === "held";
  return {
    lineage: assembleLineage(plan, block, outcomes),
    content: async () =>
      (hasContent ? await assembleContent(files, plan, block, outcomes) : []).map((each) => JSON.stringify(each)),
  };
}
