import { itemAt, type Stage, type TaskGrid } from "../task-grid.ts";

const MAX_IN_HAND = 1024;

interface LaneIntake {
  inHand: number;
  finishedSinceSync: number;
  /** How many tasks the lane gets through between two syncs. */
  pace: number;
  /** Whether the coordinator gave all that was last asked for, and so may have more. */
  wasFilled: boolean;
  asked: number;
}

/** Keeps enough tasks in hand, for each lane, that no model slot idles while a sync is under way. */
export class Intake {
  readonly #lanes = new Map<number, LaneIntake>();
  readonly #grid: TaskGrid;
  #askedAt = Date.now();

  constructor(grid: TaskGrid, stage: Stage) {
    this.#grid = grid;
    for (const lane of grid.lanes.keys()) {
      const intake = { inHand: 0, finishedSinceSync: 0, pace: 0, wasFilled: false, asked: 0 };
      if (itemAt(grid.lanes, lane).stage === stage) this.#lanes.set(lane, intake);
    }
  }

  /** How many more tasks to ask for, by lane, when syncs are `intervalMs` apart. */
  wanted(intervalMs: number): Map<number, number> {
    const elapsedMs = Math.max(Date.now() - this.#askedAt, intervalMs / 4);
    this.#askedAt = Date.now();
    const wanted = new Map<number, number>();
    for (const [number, lane] of this.#lanes) {
      lane.pace = (lane.finishedSinceSync * intervalMs) / elapsedMs;
      lane.finishedSinceSync = 0;
      const target = Math.min(MAX_IN_HAND, Math.ceil(3 * this.#grid.run.concurrency + 2 * lane.pace));
      lane.asked = Math.max(0, target - lane.inHand);
      lane.wasFilled = lane.asked === 0;
      wanted.set(number, lane.asked);
    }
    return wanted;
  }

  took(task: number): void {
    const lane = this.#laneOf(task);
    lane.inHand++;
    lane.wasFilled = --lane.asked === 0;
  }

  dropped(task: number): void {
    const lane = this.#laneOf(task);
    lane.inHand--;
    lane.finishedSinceSync++;
  }

  get isRunningLow(): boolean {
    for (const { wasFilled, inHand, pace } of this.#lanes.values()) {
      if (wasFilled && inHand < Math.min(MAX_IN_HAND / 2, 1.5 * this.#grid.run.concurrency + pace / 4)) return true;
    }
    return false;
  }

  #laneOf(task: number): LaneIntake {
    const lane = this.#lanes.get(this.#grid.laneNumber(task));
    if (!lane) throw new RangeError("A task belongs to another stage.");
    return lane;
  }
}
