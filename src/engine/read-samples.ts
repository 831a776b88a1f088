import { MAX_SAMPLE_PAGE_BYTES } from "../core/limits.ts";
import { SAMPLE_FILTERS } from "../core/report/failures.ts";
import { withText } from "../core/run/lineage.ts";
import type { SampleRecord } from "../core/run/records.ts";
import { named, type RunSpec } from "../core/run/spec.ts";
import type { RunSample, SampleQuery } from "../core/schemas/runs.ts";
import { liftSample } from "../core/v1/lift.ts";
import { invalid } from "../platform/errors.ts";
import { readInOrder } from "../platform/overlap.ts";
import { retryStorage } from "../platform/retry.ts";
import { type Page, page } from "../platform/rows.ts";
import type { RunRow } from "../platform/schema/runs.ts";
import type { Tenant } from "../platform/tenant.ts";
import { assembleContent, assembleLineage } from "./assemble.ts";
import { coordinatorOf } from "./protocol.ts";
import { RunFiles } from "./run-files.ts";
import { loadRun, specOf } from "./run-row.ts";
import { TaskGrid } from "./task-grid.ts";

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
  lineage: SampleRecord[];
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

export const LINEAGE_BLOCKS_AT_ONCE = 4;

/** The whole of a run's lineage, a block at a time. */
export function readLineage(tenant: Tenant, row: RunRow): AsyncGenerator<SampleRecord[]> {
  const read = async (block: number) => (await readBlock(tenant, row, block)).lineage;
  return readInOrder(row.blocks.keys(), LINEAGE_BLOCKS_AT_ONCE, read);
}

async function frozenBlock(tenant: Tenant, row: RunRow, block: number): Promise<SampleBlock> {
  const files = new RunFiles(tenant, row.frozen);
  const spec = specOf(row);
  const hasContent = row.frozen.content_kept && row.content !== "erased";
  return {
    lineage: (await readLines(files, files.lineage(block))).map((line) => liftSample(spec, JSON.parse(line))),
    content: async () => (hasContent ? readLines(files, files.content(block)) : []),
  };
}

async function workingBlock(tenant: Tenant, row: RunRow, block: number): Promise<SampleBlock> {
  const files = new RunFiles(tenant, row.frozen);
  const grid = new TaskGrid(row);
  const outcomes = await retryStorage(() => coordinatorOf(tenant.env, row).outcomes(block));
  const hasContent = row.frozen.content_kept && row.content === "held";
  return {
    lineage: assembleLineage(grid, block, outcomes),
    content: async () =>
      (hasContent ? await assembleContent(files, grid, block, outcomes) : []).map((each) => JSON.stringify(each)),
  };
}

/** A filter that few samples meet ends its page early instead of reading the whole run. */
const MAX_BLOCKS_PER_PAGE = 40;

export interface Selection {
  limit: number;
  cursor?: number | undefined;
  withContent: boolean;
  keep?: ((spec: RunSpec, sample: SampleRecord) => boolean) | undefined;
}

/** The test that a query's filter and slice make together, or none if it has neither. */
export function sampleFilter(
  { slice_by }: RunSpec,
  { filter, slice_key, slice_value }: SampleQuery,
): Selection["keep"] {
  const meetsFilter = filter && SAMPLE_FILTERS[filter];
  if (slice_key === undefined && slice_value === undefined) return meetsFilter;
  if (slice_key === undefined || slice_value === undefined) {
    throw invalid("Send slice_key and slice_value together.", slice_key === undefined ? "slice_key" : "slice_value");
  }
  if (!slice_by.includes(slice_key)) {
    throw invalid(`slice_key must be one of the run's slice_by, which is ${JSON.stringify(slice_by)}.`, "slice_key");
  }
  return (spec, sample) => named(sample.slices, slice_key) === slice_value && (meetsFilter?.(spec, sample) ?? true);
}

/** One page of a run's samples. The cursor is the index at which to go on. */
export async function listSamples(
  tenant: Tenant,
  row: RunRow,
  { limit, cursor = 0, withContent, keep }: Selection,
): Promise<Page<RunSample>> {
  const data: RunSample[] = [];
  let bytes = 0;
  const grid = new TaskGrid(row);
  const firstBlock = grid.blockOf(cursor);
  for (const [offset, { first }] of row.blocks.slice(firstBlock).entries()) {
    if (offset === MAX_BLOCKS_PER_PAGE || (!keep && data.length === limit)) return page(data, first);
    const block = await readBlock(tenant, row, firstBlock + offset);
    const wanted = block.lineage.filter((entry) => entry.index >= cursor && (keep?.(grid.run, entry) ?? true));
    const content = withContent && wanted.length > 0 && data.length < limit ? await block.content() : [];
    for (const entry of wanted) {
      if (data.length === limit || bytes > MAX_SAMPLE_PAGE_BYTES) return page(data, entry.index);
      const line = content[entry.index - first] ?? "null";
      bytes += line.length;
      data.push(line === "null" ? entry : withText(entry, JSON.parse(line)));
    }
  }
  return page(data);
}
