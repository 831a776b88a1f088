import { lengthOf } from "../../core/chat.ts";
import { MB } from "../../core/limits.ts";
import type { Semaphore } from "../concurrency.ts";
import type { Assignment, OutcomeBatch } from "../protocol.ts";
import { itemAt, type Stage, type TaskGrid } from "../task-grid.ts";
import { BYTES_IN_FLIGHT } from "./invocation-budget.ts";
import { WITHDRAWN } from "./model-caller.ts";
import type { ModelSlots } from "./model-slots.ts";
import type { TaskContext } from "./task-context.ts";
import { type Finished, generate, judge } from "./tasks.ts";

const BATCH_BYTES = 1 * MB;
/** A prompt exists as parsed, redacted and serialized, and text may take two bytes a character. */
const BYTES_PER_SAMPLE_BYTE = 4;
/** Half of what an answer of the greatest length takes, since few answers are that long. */
const BYTES_PER_OUTPUT_TOKEN = 2;

interface Setup {
  context: TaskContext;
  prefetcher: Prefetcher;
  /** The invocation's memory. */
  bytes: Semaphore;
  onChange(): void;
}

/** Runs the tasks that a consumer has leased, and gathers the finished ones into batches. */
export class TaskRunner {
  /** Leased and not yet reported. */
  readonly held = new Set<number>();
  /** The first error that was no provider's. The calls in flight are still reported before it is thrown. */
  crash: { error: unknown } | undefined;
  readonly #setup: Setup;
  #finished: Finished[] = [];
  /** The memory that the finished tasks' text still takes. */
  #finishedBytes = 0;
  #isClosed = false;

  constructor(setup: Setup) {
    this.#setup = setup;
  }

  get isReadyToReport(): boolean {
    return this.#finished.length === this.held.size || this.#finishedBytes >= BATCH_BYTES;
  }

  async perform(assignment: Assignment): Promise<void> {
    const { context, prefetcher, onChange } = this.#setup;
    const { task } = assignment;
    const slots = context.models.slots.get(context.grid.lane(task).route[0] ?? "");
    this.held.add(task);
    prefetcher.took(task);
    try {
      await slots?.takeTurn();
      await this.#work(assignment, slots);
    } catch (error) {
      this.held.delete(task);
      if (error !== WITHDRAWN) this.#crash(error);
    }
    prefetcher.dropped(task);
    onChange();
  }

  /** Transcripts are stored before they are reported, so the coordinator never points at text that is missing. */
  async takeBatch(): Promise<OutcomeBatch | null> {
    const [finished, bytes] = [this.#finished, this.#finishedBytes];
    const spending = this.#setup.context.models.takeSpending();
    if (finished.length === 0 && spending.size === 0) return null;
    this.#finished = [];
    this.#finishedBytes = 0;
    const batch: OutcomeBatch = { id: crypto.randomUUID(), outcomes: [], spending };
    try {
      await this.#store(batch.id, finished);
      batch.outcomes = finished.map(({ outcome }) => outcome);
    } catch (error) {
      // The answers are lost, but what they cost must still count against the run's cap.
      this.#crash(error);
    }
    this.#setup.bytes.release(bytes);
    for (const { outcome } of finished) this.held.delete(outcome.task);
    return batch;
  }

  /** Drops whatever is unreported. */
  close(): void {
    this.#isClosed = true;
    this.#setup.context.models.abort();
    this.#setup.bytes.release(this.#finishedBytes);
  }

  /** Only a task that has its memory counts as wanting a slot, or two consumers could each hold what the other needs. */
  async #work(assignment: Assignment, slots: ModelSlots | undefined): Promise<void> {
    const { context, bytes } = this.#setup;
    const { task } = assignment;
    const [lane, reserved] = [context.grid.lane(task), bytesFor(context.grid, task)];
    let kept = 0;
    await bytes.acquire(reserved);
    if (slots) slots.expected++;
    try {
      if (context.models.isHalted) throw WITHDRAWN;
      const finished = await (lane.kind === "answer"
        ? generate(context, task, lane)
        : judge(context, assignment, lane));
      if (!this.#isClosed) kept = Math.min(reserved, lengthOf(finished.transcript));
      this.#finished.push(finished);
      this.#finishedBytes += kept;
    } finally {
      bytes.release(reserved - kept);
      if (slots) slots.expected--;
      slots?.endTurn();
    }
  }

  async #store(batch: string, finished: Finished[]): Promise<void> {
    const { grid, files } = this.#setup.context;
    const isJudged = grid.lanes.length > grid.run.arms.length;
    const needed = finished.filter(({ outcome }) => grid.run.content_kept || (isJudged && outcome.answer));
    if (needed.length === 0) return;
    const entries = needed.map(({ outcome, transcript }) => `"${outcome.task}":${JSON.stringify(transcript)}`);
    await files.write(files.transcripts(batch), `{${entries.join(",")}}`);
  }

  #crash(error: unknown): void {
    this.crash ??= { error };
    this.#setup.context.models.halt();
  }
}

function bytesFor(grid: TaskGrid, task: number): number {
  const block = itemAt(grid.blocks, grid.blockOf(grid.index(task)));
  const { needs, route } = grid.lane(task);
  // A stored answer is a part of its sample.
  const answers = route.length === 0 ? 0 : Math.max(1, needs.length);
  const ofSample = Math.ceil(block.bytes / block.count) * BYTES_PER_SAMPLE_BYTE;
  return Math.min(BYTES_IN_FLIGHT, ofSample + answers * grid.run.max_output_tokens * BYTES_PER_OUTPUT_TOKEN);
}

const MAX_HELD = 1024;

interface LaneSupply {
  held: number;
  finishedSinceSync: number;
  /** How many tasks the lane gets through between two syncs. */
  pace: number;
  /** Whether the coordinator gave all that was last asked for, and so may have more. */
  wasFilled: boolean;
  asked: number;
}

/** Asks for enough tasks ahead, in each lane, that no model slot idles while a sync is under way. */
export class Prefetcher {
  readonly #lanes = new Map<number, LaneSupply>();
  readonly #grid: TaskGrid;
  #askedAt = Date.now();

  constructor(grid: TaskGrid, stage: Stage) {
    this.#grid = grid;
    for (const lane of grid.lanes.keys()) {
      const supply = { held: 0, finishedSinceSync: 0, pace: 0, wasFilled: false, asked: 0 };
      if (itemAt(grid.lanes, lane).stage === stage) this.#lanes.set(lane, supply);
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
      const target = Math.min(MAX_HELD, Math.ceil(3 * this.#grid.run.concurrency + 2 * lane.pace));
      lane.asked = Math.max(0, target - lane.held);
      lane.wasFilled = lane.asked === 0;
      wanted.set(number, lane.asked);
    }
    return wanted;
  }

  took(task: number): void {
    const lane = this.#laneOf(task);
    lane.held++;
    lane.wasFilled = --lane.asked === 0;
  }

  dropped(task: number): void {
    const lane = this.#laneOf(task);
    lane.held--;
    lane.finishedSinceSync++;
  }

  get isRunningLow(): boolean {
    for (const { wasFilled, held, pace } of this.#lanes.values()) {
      if (wasFilled && held < Math.min(MAX_HELD / 2, 1.5 * this.#grid.run.concurrency + pace / 4)) return true;
    }
    return false;
  }

  #laneOf(task: number): LaneSupply {
    const lane = this.#lanes.get(this.#grid.laneNumber(task));
    if (!lane) throw new RangeError("A task belongs to another stage.");
    return lane;
  }
}
