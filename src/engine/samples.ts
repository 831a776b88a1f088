import {
  DEFAULT_OUTPUT_TOKENS,
  KB,
  MAX_NAME_LENGTH,
  MAX_RUN_SAMPLE_BYTES,
  MAX_SUPPLIED_SCORES,
  MB,
} from "../core/limits.ts";
import type { Sample } from "../core/run/sample.ts";
import type { RunSpec } from "../core/run/spec.ts";
import { ApiError } from "../platform/errors.ts";
import type { Block } from "../platform/schema/runs.ts";
import type { RunFile, RunFiles } from "./run-files.ts";
import { lanesOf } from "./task-grid.ts";

const MAX_BLOCK_SAMPLES = 500;
const MAX_BLOCK_BYTES = 512 * KB;
/** A block's answers are in memory together when the run is frozen, even if every one reaches its token limit. */
const MAX_BLOCK_ANSWER_BYTES = 8 * MB;
const BYTES_PER_TOKEN = 4;
/** Most of the default limit is for reasoning, which is not kept. Answers that all filled it would take 32 MB a block. */
const DEFAULT_ANSWER_TOKENS = DEFAULT_OUTPUT_TOKENS / 4;
/** A block's outcomes may share one of the coordinator's rows, which holds 2 MB. */
const MAX_BLOCK_OUTCOME_BYTES = 2_000_000;

/** The most that one sample's outcomes take. An answer's holds the names of its scores and slices. */
function outcomeBytes(run: RunSpec): number {
  const supplied = run.arms.some(({ source }) => source.kind === "stored") ? MAX_SUPPLIED_SCORES : 0;
  const names = run.scorers.length + supplied + 2 * run.slice_by.length;
  return lanesOf(run).length * KB + run.arms.length * names * 2 * MAX_NAME_LENGTH;
}

export function samplesTooLarge(): ApiError {
  const message = `The run's prompts are over ${MAX_RUN_SAMPLE_BYTES / MB} MB together. Lower sample_count.`;
  return new ApiError("too_large", message, "sample_count");
}

/** Stores a run's samples in blocks, holding a few at a time. The `others` are written at the same time. */
export async function writeSamples(
  files: RunFiles,
  run: RunSpec,
  batches: AsyncIterable<Iterable<Sample>>,
  others: RunFile[],
): Promise<Block[]> {
  const tokens = run.max_output_tokens === DEFAULT_OUTPUT_TOKENS ? DEFAULT_ANSWER_TOKENS : run.max_output_tokens;
  const answerBytes = run.arms.length * tokens * BYTES_PER_TOKEN;
  const maxCount = Math.ceil(
    Math.min(MAX_BLOCK_SAMPLES, MAX_BLOCK_ANSWER_BYTES / answerBytes, MAX_BLOCK_OUTCOME_BYTES / outcomeBytes(run)),
  );
  const blocks: Block[] = [];
  let [first, bytes, totalBytes] = [0, 0, 0];
  let entries: string[] = [];
  function closeBlock(): RunFile {
    const file: RunFile = [files.samples(blocks.length), `[${entries.join(",")}]`];
    blocks.push({ first, count: entries.length, bytes });
    first += entries.length;
    totalBytes += bytes;
    [entries, bytes] = [[], 0];
    if (totalBytes > MAX_RUN_SAMPLE_BYTES) throw samplesTooLarge();
    return file;
  }
  async function* allFiles(): AsyncGenerator<RunFile> {
    yield* others;
    for await (const batch of batches) {
      for (const sample of batch) {
        const entry = JSON.stringify(sample);
        entries.push(entry);
        bytes += entry.length;
        // A run that stops early keeps whole blocks.
        const isLook = run.looks?.includes(first + entries.length);
        if (entries.length === maxCount || bytes >= MAX_BLOCK_BYTES || isLook) yield closeBlock();
      }
    }
    if (entries.length > 0) yield closeBlock();
  }
  await files.writeAll(allFiles());
  if (first !== run.sample_count) {
    throw new ApiError(
      "integrity_error",
      `Only ${first} of ${run.sample_count} samples could be read. Restore their storage.`,
    );
  }
  return blocks;
}
