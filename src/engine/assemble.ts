import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { PLATFORM } from "../core/limits.ts";
import { outcomeOfOrderings, outcomeOfVerdicts } from "../core/results/comparisons.ts";
import type { Verdict } from "../core/run/criterion.ts";
import type { ArmLineage, ComparisonLineage, PairVerdict, SampleContent, SampleLineage } from "../core/run/lineage.ts";
import type { RecordedOutcome, Transcript } from "./protocol.ts";
import type { RunFiles } from "./run-files.ts";
import { promptFor, type Sample, sharedPrompt } from "./samples.ts";
import { itemAt, type TaskGrid } from "./task-grid.ts";

/** Turns a block's outcomes, which arrive by task, into entries by sample. Samples not yet begun are left out. */
export function assembleLineage(grid: TaskGrid, block: number, outcomes: RecordedOutcome[]): SampleLineage[] {
  const byTask = new Map(outcomes.map((outcome) => [outcome.task, outcome]));
  return grid.indexesOf(block).flatMap((index) => {
    const byLane = grid.lanes.map((_, lane) => byTask.get(grid.task(lane, index)));
    return sampleLineage(grid, index, byLane) ?? [];
  });
}

function sampleLineage(
  grid: TaskGrid,
  index: number,
  byLane: (RecordedOutcome | undefined)[],
): SampleLineage | undefined {
  const { run } = grid;
  const source = byLane.find((outcome) => outcome?.answer)?.answer;
  if (!source) return undefined;
  const arms = run.arms.map(({ label }, arm) => armLineage(label, byLane[arm]));
  const orderings = run.arms.map((): ComparisonLineage["orderings"] => []);
  grid.lanes.forEach((lane, number) => {
    const outcome = byLane[number];
    if (lane.kind === "compare") {
      itemAt(orderings, lane.arm).push({ order: lane.order, verdict: (outcome?.verdict as PairVerdict) ?? null });
    } else if (lane.kind === "grade" && outcome) {
      const arm = itemAt(arms, lane.arm);
      if (lane.metric === null) arm.verdict = (outcome.verdict as Verdict) ?? null;
      else arm.metrics[lane.metric] = outcome.verdict ? outcome.verdict === "pass" : null;
      if (lane.metric === null && outcome.failure) arm.error = outcome.failure.code;
    }
  });
  const comparisons = arms.flatMap(({ model, verdict }, arm): ComparisonLineage[] => {
    if (arm === 0 || (run.rubric === null && run.criterion === null)) return [];
    const both = itemAt(orderings, arm);
    const outcome =
      run.rubric === null ? outcomeOfVerdicts(itemAt(arms, 0).verdict, verdict) : outcomeOfOrderings(both);
    return [{ model, outcome, orderings: both }];
  });
  const { source_id, label } = source;
  return { index, source_id, ...(label && { label }), arms, comparisons, content_digest: null };
}

function armLineage(model: string, outcome: RecordedOutcome | undefined): ArmLineage {
  const answer = outcome?.answer;
  return {
    model,
    served_by: answer?.served_by ?? null,
    verdict: null,
    truncated: answer?.truncated ?? false,
    assertions: answer?.assertions ?? [],
    metrics: { ...answer?.metrics },
    error: outcome ? (outcome.failure?.code ?? null) : "not_run",
    cost_usd: answer?.cost_usd ?? null,
    latency_ms: answer?.latency_ms ?? null,
  };
}

/** Gathers the text of each of a block's samples from the run's working files. */
export async function assembleContent(
  files: RunFiles,
  grid: TaskGrid,
  block: number,
  outcomes: RecordedOutcome[],
): Promise<SampleContent[]> {
  const [samples, transcripts] = await Promise.all([
    files.read<Sample[]>(files.samples(block)),
    readTranscripts(files, outcomes),
  ]);
  return grid.indexesOf(block).map((index, offset) => {
    const byLane = grid.lanes.map((_, lane) => transcripts.get(grid.task(lane, index)));
    return sampleContent(grid, itemAt(samples, offset), byLane);
  });
}

async function readTranscripts(
  files: RunFiles,
  outcomes: RecordedOutcome[],
): Promise<Map<number, Transcript | undefined>> {
  const transcripts = new Map<number, Transcript | undefined>();
  const byReport = Map.groupBy(outcomes, ({ report }) => report);
  await pLimit(PLATFORM.connectionsAwaitingHeaders).map(byReport, async ([report, recorded]) => {
    const byTask = await files.read<Record<number, Transcript>>(files.transcripts(report));
    for (const { task } of recorded) transcripts.set(task, byTask[task]);
  });
  return transcripts;
}

function sampleContent({ run, lanes }: TaskGrid, sample: Sample, byLane: (Transcript | undefined)[]): SampleContent {
  const prompt = sharedPrompt(sample);
  const arms = run.arms.map((_, arm): SampleContent["arms"][number] => {
    const own = promptFor(sample, run.arms, arm);
    const answer = byLane[arm]?.text ?? null;
    return { prompt: own === prompt ? null : own, answer, reason: null, metric_reasons: {}, error_detail: null };
  });
  const isCompared = run.rubric !== null || run.criterion !== null;
  const comparisons = isCompared ? run.arms.slice(1).map(() => ({ reasons: [] as (string | null)[] })) : [];
  lanes.forEach((lane, number) => {
    const arm = itemAt(arms, lane.arm);
    const text = byLane[number]?.text ?? null;
    arm.error_detail ??= byLane[number]?.error_detail ?? null;
    if (lane.kind === "compare") itemAt(comparisons, lane.arm - 1).reasons.push(text);
    else if (lane.kind === "grade" && lane.metric === null) arm.reason = text;
    else if (lane.kind === "grade" && lane.metric !== null && text !== null) arm.metric_reasons[lane.metric] = text;
  });
  const { tools = null, rubric = null, expected: reference = null } = sample;
  return { salt: randomUUID(), prompt, tools, rubric, reference, arms, comparisons };
}
