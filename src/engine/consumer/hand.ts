import { MB } from "../../core/limits.ts";
import type { Assignment, Report } from "../protocol.ts";
import { itemAt, type TaskGrid } from "../task-grid.ts";
import type { Intake } from "./intake.ts";
import { WITHDRAWN } from "./model-caller.ts";
import type { Semaphore } from "./semaphore.ts";
import { BYTES_IN_FLIGHT } from "./shift.ts";
import type { Finished, TaskContext } from "./tasks.ts";
import { generate, judge } from "./tasks.ts";

const REPORT_BYTES = 1 * MB;
/** A prompt exists as parsed, redacted and serialized, and text may take two bytes a character. */
const BYTES_PER_SAMPLE_BYTE = 4;
/** Half of what an answer that reaches its limit takes, as few do so at once. */
const BYTES_PER_OUTPUT_TOKEN = 2;

interface Setup {
  context: TaskContext;
  intake: Intake;
  /** The shift's memory. */
  bytes: Semaphore;
  onChange(): void;
}

/** The tasks that a session holds: it does them, and turns the finished ones into reports. */
export class Hand {
  /** Leased and not yet reported. */
  readonly held = new Set<number>();
  /** The first error that was no provider's. The calls in flight are still reported before it is thrown. */
  crash: { error: unknown } | undefined;
  readonly #setup: Setup;
  #finished: Finished[] = [];
  /** Of the shift's memory, what the finished tasks' text still takes. */
  #finishedBytes = 0;
  #isClosed = false;

  constructor(setup: Setup) {
    this.#setup = setup;
  }

  get isReadyToReport(): boolean {
    return this.#finished.length === this.held.size || this.#finishedBytes >= REPORT_BYTES;
  }

  async perform(assignment: Assignment): Promise<void> {
    const { context, intake, bytes, onChange } = this.#setup;
    const { task } = assignment;
    const reserved = bytesFor(context.grid, task);
    let kept = 0;
    this.held.add(task);
    intake.took(task);
    await bytes.acquire(reserved);
    try {
      const finished = await this.#work(assignment);
      if (!this.#isClosed) kept = Math.min(reserved, finished.transcript.text?.length ?? 0);
      this.#finished.push(finished);
      this.#finishedBytes += kept;
    } catch (error) {
      this.held.delete(task);
      if (error !== WITHDRAWN) this.#crash(error);
    }
    bytes.release(reserved - kept);
    intake.dropped(task);
    onChange();
  }

  /** Transcripts are stored before they are reported, so the coordinator never points at text that is missing. */
  async report(): Promise<Report | null> {
    const [finished, bytes] = [this.#finished, this.#finishedBytes];
    const spending = this.#setup.context.models.takeSpending();
    if (finished.length === 0 && spending.size === 0) return null;
    this.#finished = [];
    this.#finishedBytes = 0;
    const report: Report = { id: crypto.randomUUID(), outcomes: [], spending };
    try {
      await this.#store(report.id, finished);
      report.outcomes = finished.map(({ outcome }) => outcome);
    } catch (error) {
      // The answers are lost, but what they cost must still count against the run's cap.
      this.#crash(error);
    }
    this.#setup.bytes.release(bytes);
    for (const { outcome } of finished) this.held.delete(outcome.task);
    return report;
  }

  /** Drops whatever is unreported. */
  close(): void {
    this.#isClosed = true;
    this.#setup.context.models.abort();
    this.#setup.bytes.release(this.#finishedBytes);
  }

  /** Only a task that has its memory counts as wanting a slot, or two consumers could each hold what the other needs. */
  async #work(assignment: Assignment): Promise<Finished> {
    const { context } = this.#setup;
    if (context.models.isHalted) throw WITHDRAWN;
    const lane = context.grid.lane(assignment.task);
    const slots = context.models.slots.get(lane.route[0] ?? "");
    if (slots) slots.expected++;
    try {
      return await (lane.kind === "answer"
        ? generate(context, assignment.task, lane)
        : judge(context, assignment, lane));
    } finally {
      if (slots) slots.expected--;
    }
  }

  async #store(report: string, finished: Finished[]): Promise<void> {
    const { grid, files } = this.#setup.context;
    const isJudged = grid.lanes.length > grid.run.arms.length;
    const needed = finished.filter(({ outcome }) => grid.run.content_kept || (isJudged && outcome.answer));
    if (needed.length === 0) return;
    const entries = needed.map(({ outcome, transcript }) => `"${outcome.task}":${JSON.stringify(transcript)}`);
    await files.write(files.transcripts(report), `{${entries.join(",")}}`);
  }

  #crash(error: unknown): void {
    this.crash ??= { error };
    this.#setup.context.models.halt();
  }
}

function bytesFor(grid: TaskGrid, task: number): number {
  const block = itemAt(grid.blocks, grid.blockOf(grid.index(task)));
  const answers = Math.max(1, grid.lane(task).needs.length);
  const ofSample = Math.ceil(block.bytes / block.count) * BYTES_PER_SAMPLE_BYTE;
  return Math.min(BYTES_IN_FLIGHT, ofSample + answers * grid.run.max_output_tokens * BYTES_PER_OUTPUT_TOKEN);
}
