import type { Case, GivenCase } from "../core/cases/schema.ts";
import { DATASET_BLOCK, MAX_DATASET_STORED_BYTES, MB } from "../core/limits.ts";
import { ContentStore } from "./content-store.ts";
import { ApiError } from "./errors.ts";
import { loader } from "./rows.ts";
import { datasets } from "./schema/content.ts";
import type { Tenant } from "./tenant.ts";

export type DatasetRow = typeof datasets.$inferSelect;

export const loadDataset = loader(datasets, "dataset");

/** Reads or writes in flight beside the block in hand. With a run's own, they stay within six connections. */
const BLOCKS_AHEAD = 2;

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

  const request = ({ path }: { path: string }) => handledLater(store.text(path));
  const texts = blocks.slice(0, BLOCKS_AHEAD).map(request);
  for (const [position, { first }] of blocks.entries()) {
    const upcoming = blocks[position + BLOCKS_AHEAD];
    if (upcoming) texts.push(request(upcoming));
    const given: GivenCase[] = JSON.parse((await texts.shift()) ?? "[]");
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
  const writes: Promise<void>[] = [];
  let block: string[] = [];
  let [blockLength, storedBytes] = [0, 0];

  async function flush(): Promise<void> {
    const bytes = new TextEncoder().encode(`[${block.join(",")}]`);
    storedBytes += bytes.length;
    if (storedBytes > MAX_DATASET_STORED_BYTES) {
      const message = `As JSON the cases take over ${MAX_DATASET_STORED_BYTES / MB} MB. Split the file or shorten its column names.`;
      throw new ApiError("too_large", message, "file");
    }
    writes.push(handledLater(store.put(blockPath(storageId, sizes.length), bytes)));
    sizes.push(block.length);
    [block, blockLength] = [[], 0];
    await writes.at(-1 - BLOCKS_AHEAD);
  }

  try {
    for await (const batch of batches) {
      for (const json of batch) {
        block.push(json);
        blockLength += json.length;
        if (block.length === DATASET_BLOCK.cases || blockLength >= DATASET_BLOCK.characters) await flush();
      }
    }
    if (block.length > 0) await flush();
    await Promise.all(writes);
    return sizes;
  } finally {
    await Promise.allSettled(writes);
  }
}

/** Keeps a promise that is awaited later, or never, from counting as an unhandled rejection. */
function handledLater<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}
