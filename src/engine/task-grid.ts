import { type Arm, type Metric, type RunSpec, STORED } from "../core/run/spec.ts";
import type { Block, RunRow } from "../platform/schema/runs.ts";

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
export type Lane = LaneBase &
  (
    | { kind: "answer" }
    | { kind: "grade"; instructions: string | null; metric: string | null }
    | { kind: "compare"; instructions: string; order: "ab" | "ba" }
  );

/**
 * A run as a grid of tasks: a lane for each arm's answers, then one for each verdict on them. Evals, suites and
 * calibrations differ only in their lanes. A task's number is `lane × samples + index`.
 */
export class TaskGrid {
  readonly run: RunSpec;
  readonly blocks: Block[];
  readonly lanes: Lane[];

  constructor({ frozen, blocks }: Pick<RunRow, "frozen" | "blocks">) {
    this.run = frozen;
    this.blocks = blocks;
    this.lanes = lanesOf(frozen);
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

export function lanesOf(run: Pick<RunSpec, "arms" | "criterion" | "metrics" | "rubric" | "judge_model">): Lane[] {
  const answers = run.arms.map(
    ({ route }, arm): Lane => ({ kind: "answer", stage: "generate", arm, route, needs: [] }),
  );
  const grades = (judge: string, instructions: string | null, metric: string | null) =>
    run.arms.map(
      (_, arm): Lane => ({ kind: "grade", stage: "judge", arm, route: [judge], needs: [arm], instructions, metric }),
    );
  const metricGrades = ({ name, judge_model, criterion }: Metric) =>
    judge_model === null ? [] : grades(judge_model, criterion?.judge_prompt ?? null, name);
  const criterionGrades = run.criterion ? grades(run.criterion.judge_model, run.criterion.judge_prompt, null) : [];
  const comparisons = run.arms.flatMap((_, arm): Lane[] => {
    if (arm === 0 || run.rubric === null || run.judge_model === null) return [];
    const lane = {
      kind: "compare" as const,
      stage: "judge" as const,
      arm,
      route: [run.judge_model],
      instructions: run.rubric,
    };
    return [
      { ...lane, order: "ab", needs: [0, arm] },
      { ...lane, order: "ba", needs: [arm, 0] },
    ];
  });
  return [...answers, ...criterionGrades, ...run.metrics.flatMap(metricGrades), ...comparisons];
}

export function isStored(arm: Arm): boolean {
  return arm.model === STORED;
}

/** Indexing for positions that the plan guarantees. */
export function itemAt<T>(items: readonly T[], position: number): T {
  const item = items[position];
  if (item === undefined) throw new RangeError("A position lies outside the run's plan.");
  return item;
}
