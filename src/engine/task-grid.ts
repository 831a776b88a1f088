import type { SamplePlace } from "../core/run/lineage.ts";
import { named, type RunSpec, routeOf } from "../core/run/spec.ts";
import { kindOf, type Scorer } from "../core/scorers/scorers.ts";
import { liftAnswer } from "../core/v1/lift.ts";
import type { Block, RunRow } from "../platform/schema/runs.ts";
import type { Outcome, RecordedAnswer } from "./protocol.ts";
import type { RunFiles } from "./run-files.ts";
import { specOf, systemsOf } from "./run-row.ts";

export type Stage = "generate" | "judge";
export const STAGES: readonly Stage[] = ["generate", "judge"];

interface LaneBase {
  stage: Stage;
  /** The position of the arm that the lane is about. */
  arm: number;
  /** The pins to try, in order. Empty when the lane calls no model. */
  route: string[];
  /** The arms whose answers it reads, in the order in which they are shown. */
  needs: number[];
}

/** One kind of step, done once for each sample. */
export type Lane = LaneBase & ({ kind: "answer" } | { kind: "verdict"; scorer: Scorer });
export type VerdictLane = Extract<Lane, { kind: "verdict" }>;

type Planned = Pick<RunRow, "frozen" | "took_every_case" | "blocks">;

/**
 * A run as a grid of tasks: a lane for each arm's answers, then one for each verdict on them. Evals, suites and
 * calibrations differ only in their lanes. A task's number is `lane × samples + index`.
 */
export class TaskGrid {
  readonly run: RunSpec;
  readonly blocks: Block[];
  readonly lanes: Lane[];

  readonly #row: Planned;

  constructor(row: Planned) {
    this.run = specOf(row);
    this.blocks = row.blocks;
    this.lanes = lanesOf(this.run);
    this.#row = row;
  }

  systems(files: RunFiles): Promise<(string | null)[]> {
    return systemsOf(files, this.#row);
  }

  answerOf(outcome: Outcome | undefined): RecordedAnswer | undefined {
    return outcome?.answer && liftAnswer<SamplePlace>(this.run, outcome.answer, outcome.failure?.code ?? null);
  }

  /** Whether the lane's score does not apply to the sample of this answer, which then needs no verdict. */
  leavesOut(lane: Lane, answer: Outcome): boolean {
    if (lane.kind === "answer" || !kindOf(lane.scorer).needs?.(lane.scorer)) return false;
    return named(this.answerOf(answer)?.scores, lane.scorer.name) === undefined;
  }

  /** False if the task is known to call no model. */
  mayCost(task: number): boolean {
    if (this.lane(task).route.length === 0) return false;
    if (!this.run.reused_runs) return true;
    const { first, reused } = itemAt(this.blocks, this.blockOf(this.index(task)));
    return this.index(task) - first >= (reused?.[this.laneNumber(task)] ?? 0);
  }

  get taskCount(): number {
    return this.lanes.length * this.run.sample_count;
  }

  task(lane: number, index: number): number {
    return lane * this.run.sample_count + index;
  }

  laneNumber(task: number): number {
    return Math.floor(task / this.run.sample_count);
  }

  lane(task: number): Lane {
    return itemAt(this.lanes, this.laneNumber(task));
  }

  index(task: number): number {
    return task % this.run.sample_count;
  }

  /** The number of the block that holds a sample. */
  blockOf(index: number): number {
    let [low, high] = [0, this.blocks.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (itemAt(this.blocks, middle).first <= index) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  indexesOf(block: number): number[] {
    const { first, count } = itemAt(this.blocks, block);
    return Array.from({ length: count }, (_, offset) => first + offset);
  }
}

export function lanesOf({ arms, scorers }: Pick<RunSpec, "arms" | "scorers">): Lane[] {
  const answers = arms.map(
    (each, arm): Lane => ({ kind: "answer", stage: "generate", arm, route: routeOf(each), needs: [] }),
  );
  const verdicts = scorers.flatMap((scorer) =>
    (kindOf(scorer).judging?.questions(scorer, [...arms.keys()]) ?? []).map(
      ({ model, arm, shown }): Lane => ({ kind: "verdict", stage: "judge", scorer, arm, route: [model], needs: shown }),
    ),
  );
  return [...answers, ...verdicts];
}

/** Indexing for positions that the plan guarantees. */
export function itemAt<T>(items: readonly T[], position: number): T {
  const item = items[position];
  if (item === undefined) throw new RangeError("A position lies outside the run's plan.");
  return item;
}
