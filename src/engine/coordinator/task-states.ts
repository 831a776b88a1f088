import type { Assignment, Failure, RecordedOutcome } from "../protocol.ts";
import { UNREADABLE } from "../protocol.ts";
import { itemAt, type TaskGrid } from "../task-grid.ts";

const BLOCKED = 0;
const WAITING = 1;
const LEASED = 2;
const DONE = 3;

export interface LaneCounts {
  blocked: number;
  waiting: number;
  leased: number;
  succeeded: number;
  unreadable: number;
  lastFailure: Failure | undefined;
}

/** The state of each of a run's tasks. It lives in memory, and is rebuilt by replaying the recorded outcomes. */
export class TaskStates {
  readonly lanes: LaneCounts[];
  done = 0;
  readonly #grid: TaskGrid;
  readonly #states: Uint8Array;
  /** For each task that has an outcome, the batch that holds its transcript. */
  readonly #reports: (string | undefined)[];
  /** For each lane, an index below which no task is waiting. */
  readonly #frontier: number[];
  #opened = 0;
  #doneSamples = 0;

  constructor(grid: TaskGrid) {
    const { sample_count } = grid.run;
    this.#grid = grid;
    this.#states = new Uint8Array(grid.taskCount);
    this.#reports = new Array(grid.taskCount);
    this.#frontier = grid.lanes.map(() => 0);
    this.lanes = grid.lanes.map(() => {
      return { blocked: sample_count, waiting: 0, leased: 0, succeeded: 0, unreadable: 0, lastFailure: undefined };
    });
  }

  /** Lets the samples before `end` begin. Until then their answers are blocked. */
  open(end: number): void {
    for (const arm of this.#grid.run.arms.keys()) {
      for (let task = this.#grid.task(arm, this.#opened); task < this.#grid.task(arm, end); task++) {
        if (this.#states[task] === BLOCKED) this.#move(task, WAITING);
      }
    }
    this.#opened = end;
  }

  /** How many samples are done, from the first to the first that is not. */
  get doneSamples(): number {
    const grid = this.#grid;
    const isDone = (index: number) => grid.lanes.every((_, lane) => this.#states[grid.task(lane, index)] === DONE);
    while (this.#doneSamples < this.#opened && isDone(this.#doneSamples)) this.#doneSamples++;
    return this.#doneSamples;
  }

  /** Whether the task can take an outcome. The first one recorded stands. */
  isOpen(task: number): boolean {
    return this.#states[task] === WAITING || this.#states[task] === LEASED;
  }

  isWaiting(task: number): boolean {
    return this.#states[task] === WAITING;
  }

  /** The first waiting tasks of a lane. */
  peek(lane: number, limit: number): number[] {
    const tasks: number[] = [];
    const wanted = Math.min(limit, itemAt(this.lanes, lane).waiting);
    let task = this.#grid.task(lane, itemAt(this.#frontier, lane));
    for (; tasks.length < wanted; task++) {
      task = this.#states.indexOf(WAITING, task);
      tasks.push(task);
    }
    if (tasks[0] !== undefined) this.#frontier[lane] = this.#grid.index(tasks[0]);
    return tasks;
  }

  /** Leases the task if it is waiting, and says whether it was. */
  lease(task: number): boolean {
    if (!this.isWaiting(task)) return false;
    this.#move(task, LEASED);
    return true;
  }

  release(task: number): void {
    if (this.#states[task] === LEASED) this.#move(task, WAITING);
  }

  assignment(task: number): Assignment {
    const index = this.#grid.index(task);
    const answersIn = this.#grid.lane(task).needs.map((arm) => this.#reports[this.#grid.task(arm, index)] ?? "");
    return { task, answersIn };
  }

  /** Where the transcripts of a block's tasks are. */
  reportsOf(block: number): Pick<RecordedOutcome, "task" | "report">[] {
    const grid = this.#grid;
    const tasks = grid.lanes.flatMap((_, lane) => grid.indexesOf(block).map((index) => grid.task(lane, index)));
    return tasks.flatMap((task) => {
      const report = this.#reports[task];
      return report === undefined ? [] : { task, report };
    });
  }

  record({ task, failure, answer, report }: RecordedOutcome): void {
    const grid = this.#grid;
    const counts = itemAt(this.lanes, grid.laneNumber(task));
    this.#move(task, DONE);
    this.#reports[task] = report;
    if (failure) counts.lastFailure = failure;
    else counts.succeeded++;
    if (failure?.code === UNREADABLE) counts.unreadable++;
    if (!answer) return;

    const [arm, index] = [grid.laneNumber(task), grid.index(task)];
    grid.lanes.forEach((lane, number) => {
      const dependent = grid.task(number, index);
      if (!lane.needs.includes(arm) || this.#states[dependent] !== BLOCKED) return;

      if (failure || grid.leavesOut(lane, { task, answer })) this.#move(dependent, DONE);
      else if (lane.needs.every((needed) => this.#reports[grid.task(needed, index)])) this.#move(dependent, WAITING);
    });
  }

  #move(task: number, to: number): void {
    const lane = this.#grid.laneNumber(task);
    this.#count(lane, this.#states[task], -1);
    this.#count(lane, to, 1);
    this.#states[task] = to;
    if (to === WAITING) this.#frontier[lane] = Math.min(itemAt(this.#frontier, lane), this.#grid.index(task));
  }

  #count(lane: number, state: number | undefined, change: number): void {
    const counts = itemAt(this.lanes, lane);
    if (state === BLOCKED) counts.blocked += change;
    else if (state === WAITING) counts.waiting += change;
    else if (state === LEASED) counts.leased += change;
    else this.done += change;
  }
}
