import type { Case, GivenCase } from "../core/cases/schema.ts";
import { DATASET_BLOCK, MAX_DATASET_STORED_BYTES, MB } from "../core/limits.ts";
import { ContentStore } from "./content-store.ts";
import { ApiError } from "./errors.ts";
import { readInOrder, writeEach } from "./overlap.ts";
import { loader } from "./rows.ts";
import { datasets } from "./schema/content.ts";
import type { Tenant } from "./tenant.ts";

export type DatasetRow = typeof datasets.$inferSelect;

export const loadDataset = loader(datasets, "dataset");

/** With a run's own writes, they stay within six connections. */
const BLOCKS_AT_ONCE = 3;

export const folderPath = (storageId: string) => `datasets/${storageId}/`;
const blockPath = (storageId: string, block: number) => `${folderPath(storageId)}${block}.json`;

/** Yields the cases in order, a block at a time: all of them, or those at the positions `from` up to `to`. */
export async function* readCases(
  tenant: Tenant,
  dataset: DatasetRow,
  { from = 0, to = dataset.case_count } = {},
): AsyncGenerator<Case[]> {
  const store = new ContentStore(tenant, dataset.region);
  const blocks: { path: string; first: number }[] = [];
  let first = 0;
  for (const [block, size] of dataset.block_sizes.entries()) {
    if (first + size > from && first < to) blocks.push({ path: blockPath(dataset.storage_id, block), first });
    first += size;
  }

  const read = async ({ path, first }: (typeof blocks)[number]) => ({ first, text: await store.text(path) });
  for await (const { first, text } of readInOrder(blocks, BLOCKS_AT_ONCE, read)) {
    const given: GivenCase[] = JSON.parse(text);
    const cases = given.map((it, offset) => ({ id: `${dataset.id_prefix}${first + offset + 1}`, ...it }));
    yield cases.slice(Math.max(from - first, 0), to - first);
  }
}

/** Stores cases, each given as JSON, in blocks, and gives the blocks' sizes. No write is in flight when it ends. */
export async function writeCases(
  store: ContentStore,
  storageId: string,
  batches: AsyncIterable<string[]>,
): Promise<number[]> {
  const sizes: number[] = [];
  let storedBytes = 0;
  await writeEach(inBlocks(batches), BLOCKS_AT_ONCE, (block) => {
    const bytes = new TextEncoder().encode(`[${block.join(",")}]`);
    storedBytes += bytes.length;
    if (storedBytes > MAX_DATASET_STORED_BYTES) {
      const message = `As JSON the cases take over ${MAX_DATASET_STORED_BYTES / MB} MB. Split the file or shorten its column names.`;
      throw new ApiError("too_large", message, "file");
    }
    return store.put(blockPath(storageId, sizes.push(block.length) - 1), bytes);
  });
  return sizes;
}

async function* inBlocks(batches: AsyncIterable<string[]>): AsyncGenerator<string[]> {
  let [block, length]: [string[], number] = [[], 0];
  for await (const batch of batches) {
    for (const json of batch) {
      length += json.length;
      if (block.push(json) < DATASET_BLOCK.cases && length < DATASET_BLOCK.characters) continue;
      yield block;
      [block, length] = [[], 0];
    }
  }
  if (block.length > 0) yield block;
}
