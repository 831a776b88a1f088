// Turns a block's outcomes and transcripts, which arrive by task, into lineage and content by sample.

import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { PLATFORM } from "../core/limits.ts";
import type {
  Answer,
  AnswerContent,
  Comparison,
  PairVerdict,
  SampleContent,
  SamplePlace,
} from "../core/run/lineage.ts";
import { type SampleRecord, sampleRecord } from "../core/run/records.ts";
import type { Sample } from "../core/run/sample.ts";
import { promptFor, sharedPrompt, storedAnswerOf } from "../core/run/sample.ts";
import { type Arm, named, type RunSpec } from "../core/run/spec.ts";
import { assertionsOf } from "../core/scorers/assertions.ts";
import { findScorer, firstCriterion } from "../core/scorers/scorers.ts";
import { ObjectCache } from "./object-cache.ts";
import type { Outcome, RecordedOutcome, Transcript } from "./protocol.ts";
import type { RunFiles } from "./run-files.ts";
import { itemAt, type TaskGrid } from "./task-grid.ts";

/** Samples that have not begun are left out. */
export function assembleLineage(grid: TaskGrid, block: number, outcomes: RecordedOutcome[]): SampleRecord[] {
  const byTask = new Map(outcomes.map((outcome) => [outcome.task, outcome]));
  return grid.indexesOf(block).flatMap((index) => {
    const byLane = grid.lanes.map((_, lane) => byTask.get(grid.task(lane, index)));
    return sampleLineage(grid, index, byLane) ?? [];
  });
}

const NOT_RUN: Omit<Answer, "model"> = {
  ...{ status: "failed", error: "not_run", truncated: false, scores: {}, assertions: [] },
  ...{ served_by: null, cost_usd: null, latency_ms: null },
};

function sampleLineage(grid: TaskGrid, index: number, byLane: (Outcome | undefined)[]): SampleRecord | undefined {
  const { run } = grid;
  let place: SamplePlace | undefined;
  const arms = run.arms.map(({ label: model }, arm): Answer => {
    const recorded = grid.answerOf(byLane[arm]);
    if (!recorded) return { model, ...NOT_RUN };
    const { source_id, case_key, group, repeat, slices, label, ...answer } = recorded;
    place = { source_id, case_key, group, repeat, slices, label };
    return { model, ...answer };
  });
  if (!place) return undefined;

  const first = firstCriterion(run.scorers);
  const comparisons = comparedArms(run).map(({ label }): Comparison => ({ model: label, orderings: [] }));
  grid.lanes.forEach((lane, number) => {
    if (lane.kind === "answer") return;
    const { verdict, failure, reported_model, redacted, reused_from } = byLane[number] ?? {};
    const [answer, { name }] = [itemAt(arms, lane.arm), lane.scorer];
    if (lane.scorer.kind === "pairwise") {
      const order = lane.needs[0] === 0 ? "ab" : "ba";
      itemAt(comparisons, lane.arm - 1).orderings.push({
        order,
        verdict: (verdict as PairVerdict) ?? null,
        reused_from,
      });
    } else if (verdict) {
      answer.scores = { ...answer.scores, [name]: verdict === "pass" };
      if (reused_from) answer.verdicts_reused_from = { ...answer.verdicts_reused_from, [name]: reused_from };
    }
    if (failure) answer.score_errors = { ...answer.score_errors, [name]: failure.code };
    if (failure && lane.scorer === first) answer.error = failure.code;
    if (redacted) answer.redacted = true;
    if (reported_model) {
      const names = new Set([...(named(answer.judged_by, name) ?? []), reported_model]);
      answer.judged_by = { ...answer.judged_by, [name]: [...names] };
    }
  });
  return sampleRecord(run, { index, ...place, arms, comparisons, content_digest: null });
}

/** The candidates, if a rubric or a criterion says which of two answers won. */
function comparedArms({ arms, scorers }: RunSpec): Arm[] {
  return findScorer(scorers, "pairwise") || firstCriterion(scorers) ? arms.slice(1) : [];
}

/** Gathers the text of each of a block's samples from the run's working files. */
export async function assembleContent(
  files: RunFiles,
  grid: TaskGrid,
  block: number,
  outcomes: Pick<RecordedOutcome, "task" | "report">[],
  objects = new ObjectCache(),
): Promise<SampleContent[]> {
  const [samples, systems, transcripts] = await Promise.all([
    files.read<Sample[]>(files.samples(block)),
    grid.systems(files),
    readTranscripts(files, outcomes, objects),
  ]);
  return grid.indexesOf(block).map((index, offset) => {
    const byLane = grid.lanes.map((_, lane) => transcripts.get(grid.task(lane, index)));
    return sampleContent(grid, itemAt(samples, offset), systems, byLane);
  });
}

async function readTranscripts(
  files: RunFiles,
  outcomes: Pick<RecordedOutcome, "task" | "report">[],
  objects: ObjectCache,
): Promise<Map<number, Transcript | undefined>> {
  const transcripts = new Map<number, Transcript | undefined>();
  const byReport = Map.groupBy(outcomes, ({ report }) => report);
  await pLimit(PLATFORM.connectionsAwaitingHeaders).map(byReport, async ([report, recorded]) => {
    const byTask = await objects.read<Record<number, Transcript>>(files.store, files.transcripts(report));
    for (const { task } of recorded) transcripts.set(task, byTask[task]);
  });
  return transcripts;
}

export function sampleContent(
  { run, lanes }: TaskGrid,
  sample: Sample,
  systems: (string | null)[],
  byLane: (Transcript | undefined)[],
): SampleContent {
  const prompt = sharedPrompt(sample);
  const arms = run.arms.map((arm, position): AnswerContent => {
    const own = promptFor(sample, run.arms, systems, position);
    const { context, steps } = storedAnswerOf(sample, arm) ?? {};
    const {
      text: answer = null,
      error_detail = null,
      sent,
      reasons = {},
      tool_names,
      refused,
    } = byLane[position] ?? {};
    return {
      prompt: own === prompt ? null : own,
      sent,
      context,
      steps,
      answer,
      tool_names,
      refused,
      reason: null,
      metric_reasons: reasons,
      error_detail,
    };
  });

  const first = firstCriterion(run.scorers);
  const comparisons = comparedArms(run).map(() => ({ reasons: [] as (string | null)[] }));
  lanes.forEach((lane, number) => {
    if (lane.kind === "answer") return;
    const arm = itemAt(arms, lane.arm);
    const { text = null, error_detail = null, sent } = byLane[number] ?? {};
    arm.error_detail ??= error_detail;
    if (!arm.sent) arm.sent_to_judge ??= sent;
    if (lane.scorer.kind === "pairwise") itemAt(comparisons, lane.arm - 1).reasons.push(text);
    else if (lane.scorer === first) arm.reason = text;
    else if (text !== null) arm.metric_reasons = { ...arm.metric_reasons, [lane.scorer.name]: text };
  });

  const { tools = null, rubric = null, expected: reference = null, params, instructions } = sample;
  const asserting = findScorer(run.scorers, "assertions");
  const assertions = asserting && sample.assertions && assertionsOf(asserting, sample);
  return { salt: randomUUID(), prompt, tools, params, rubric, reference, instructions, assertions, arms, comparisons };
}
