import type { Message, Reply, Tool } from "../core/chat.ts";
import { KB, MAX_RUN_SAMPLE_BYTES, MB } from "../core/limits.ts";
import type { Verdict } from "../core/run/criterion.ts";
import type { Arm, Metric, RunSpec } from "../core/run/spec.ts";
import { ApiError } from "../platform/errors.ts";
import type { Block } from "../platform/schema/runs.ts";
import type { RunFiles } from "./run-files.ts";
import { itemAt, lanesOf } from "./task-grid.ts";

/** A case or a log as a run froze it, with its templates already rendered. */
export interface Sample {
  source_id: string;
  /** One for each of `templatesOf(arms)`, so the first is the baseline's. */
  prompts: Message[][];
  tools?: Tool[] | undefined;
  expected?: unknown;
  rubric?: string | undefined;
  stored?: Reply | undefined;
  label?: Verdict | undefined;
}

/** The distinct templates that the arms use; null stands for none. */
export function templatesOf(arms: Arm[]): (string | null)[] {
  return [...new Set(arms.map((arm) => arm.template_id))];
}

/** The prompt without any arm's own system message. A pairwise judge sees this one. */
export function sharedPrompt(sample: Sample): Message[] {
  return itemAt(sample.prompts, 0);
}

/** What an arm is sent. Its `system` takes the place of the prompt's opening instructions. */
export function promptFor(sample: Sample, arms: Arm[], position: number): Message[] {
  const { template_id, system } = itemAt(arms, position);
  const prompt = itemAt(sample.prompts, templatesOf(arms).indexOf(template_id));
  if (system === null) return prompt;
  const firstTurn = prompt.findIndex(({ role }) => role !== "system" && role !== "developer");
  return [{ role: "system", content: system }, ...(firstTurn < 0 ? [] : prompt.slice(firstTurn))];
}

/** A case that a metric does not apply to is left out of its score, and counted. */
export function metricApplies(metric: Metric, { expected, rubric }: Pick<Sample, "expected" | "rubric">): boolean {
  if (metric.name === "exact_match") return expected !== undefined && expected !== null;
  const needsRubric = metric.judge_model !== null && metric.criterion === null;
  return !needsRubric || Boolean(rubric);
}

const MAX_BLOCK_SAMPLES = 500;
const MAX_BLOCK_BYTES = 512 * KB;
/** A block's answers are in memory together when the run is frozen, even if every one reaches its token limit. */
const MAX_BLOCK_ANSWER_BYTES = 8 * MB;
const BYTES_PER_TOKEN = 4;
/** A block's outcomes, each under 1 KB, may share one of the coordinator's rows, which holds 2 MB. */
const MAX_BLOCK_TASKS = 2000;

/** Stores a run's samples in blocks, holding one at a time. */
export async function writeSamples(
  files: RunFiles,
  run: RunSpec,
  batches: AsyncIterable<Iterable<Sample>>,
): Promise<Block[]> {
  const answerBytes = run.arms.length * run.max_output_tokens * BYTES_PER_TOKEN;
  const maxCount = Math.ceil(
    Math.min(MAX_BLOCK_SAMPLES, MAX_BLOCK_ANSWER_BYTES / answerBytes, MAX_BLOCK_TASKS / lanesOf(run).length),
  );
  const blocks: Block[] = [];
  let [first, bytes, totalBytes] = [0, 0, 0];
  let entries: string[] = [];
  async function closeBlock(): Promise<void> {
    await files.write(files.samples(blocks.length), `[${entries.join(",")}]`);
    blocks.push({ first, count: entries.length, bytes });
    first += entries.length;
    totalBytes += bytes;
    [entries, bytes] = [[], 0];
    if (totalBytes > MAX_RUN_SAMPLE_BYTES) {
      const message = `The run's prompts are over ${MAX_RUN_SAMPLE_BYTES / MB} MB together. Lower sample_count.`;
      throw new ApiError("too_large", message, "sample_count");
    }
  }
  for await (const batch of batches) {
    for (const sample of batch) {
      const entry = JSON.stringify(sample);
      entries.push(entry);
      bytes += entry.length;
      if (entries.length === maxCount || bytes >= MAX_BLOCK_BYTES) await closeBlock();
    }
  }
  if (entries.length > 0) await closeBlock();
  if (first !== run.sample_count) {
    throw new ApiError(
      "integrity_error",
      `Only ${first} of ${run.sample_count} samples could be read. Restore their storage.`,
    );
  }
  return blocks;
}
