import { MB } from "../../platform/limits.ts";
import { itemAt, type Plan } from "../plan.ts";
import type { Assignment, Report } from "../protocol.ts";
import { generate } from "./generate.ts";
import type { Intake } from "./intake.ts";
import { judge } from "./judge.ts";
import { WITHDRAWN } from "./model-caller.ts";
import type { Semaphore } from "./semaphore.ts";
import { BYTES_IN_FLIGHT } from "./shift.ts";
import type { Finished, Workbench } from "./workbench.ts";

const REPORT_BYTES = 1 * MB;
/** A prompt exists as parsed, redacted and serialized, and text may take two bytes a character. */
const BYTES_PER_SAMPLE_BYTE = 4;
/** Half of what an answer that reaches its limit takes, as few do so at once. */
const BYTES_PER_OUTPUT_TOKEN = 2;

interface Setup {
  bench: Workbench;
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
    const { bench, intake, bytes, onChange } = this.#setup;
    const { task } = assignment;
    const reserved = bytesFor(bench.plan, task);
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
    const spending = this.#setup.bench.models.takeSpending();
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
    this.#setup.bench.models.abort();
    this.#setup.bytes.release(this.#finishedBytes);
  }

  /** Only a task that has its memory counts as wanting a slot, or two consumers could each hold what the other needs. */
  async #work(assignment: Assignment): Promise<Finished> {
    const { bench } = this.#setup;
    if (bench.models.isHalted) throw WITHDRAWN;
    const lane = bench.plan.lane(assignment.task);
    const slots = bench.models.slots.get(lane.route[0] ?? "");
    if (slots) slots.expected++;
    try {
      return await (lane.kind === "answer" ? generate(bench, assignment.task, lane) : judge(bench, assignment, lane));
    } finally {
      if (slots) slots.expected--;
    }
  }

  async #store(report: string, finished: Finished[]): Promise<void> {
    const { plan, files } = this.#setup.bench;
    const isJudged = plan.lanes.length > plan.run.arms.length;
    const needed = finished.filter(({ outcome }) => plan.run.content_kept || (isJudged && outcome.answer));
    if (needed.length === 0) return;
    const entries = needed.map(({ outcome, transcript }) => `"${outcome.task}":${JSON.stringify(transcript)}`);
    await files.write(files.transcripts(report), `{${entries.join(",")}}`);
  }

  #crash(error: unknown): void {
    this.crash ??= { error };
    this.#setup.bench.models.halt();
  }
}

function bytesFor(plan: Plan, task: number): number {
  const block = itemAt(plan.blocks, plan.blockOf(plan.index(task)));
  const answers = Math.max(1, plan.lane(task).needs.length);
  const ofSample = Math.ceil(block.bytes / block.count) * BYTES_PER_SAMPLE_BYTE;
  return Math.min(BYTES_IN_FLIGHT, ofSample + answers * plan.run.max_output_tokens * BYTES_PER_OUTPUT_TOKEN);
}
