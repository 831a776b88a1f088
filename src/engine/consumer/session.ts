import { KB, MB } from "../../platform/limits.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { coordinatorOf, refOf } from "../coordinator/stub.ts";
import { persistently } from "../persistently.ts";
import { itemAt, type Stage } from "../plan.ts";
import type { Assignment, Grant, Report, Sync } from "../protocol.ts";
import { Signal } from "../signal.ts";
import { generate } from "./generate.ts";
import { Intake } from "./intake.ts";
import { judge } from "./judge.ts";
import { WITHDRAWN } from "./model-caller.ts";
import { BYTES_IN_FLIGHT, type Shift } from "./shift.ts";
import { type Finished, openWorkbench, type Workbench } from "./workbench.ts";

// Slow models report less often, which saves writes and delays them by a smaller share.
const MIN_SYNC_MS = 100;
const MAX_SYNC_MS = 1000;
const REPORT_BYTES = 1 * MB;
/** A prompt exists as parsed, redacted and serialized, and text may take two bytes a character. */
const BYTES_PER_SAMPLE_BYTE = 4;
const BYTES_PER_ANSWER = 8 * KB;

/** Works on one stage of one run until there is nothing more to do there, or the shift ends. */
export async function workOn(tenant: Tenant, row: RunRow, stage: Stage, shift: Shift): Promise<void> {
  const alarm = new Alarm();
  const bench = await openWorkbench(tenant, row, stage, shift, () => alarm.ring());
  try {
    await new Session({ tenant, row, stage, shift, bench, alarm }).run();
  } finally {
    bench.models.abort();
  }
}

/** A wake-up call that is not lost if it comes while nobody sleeps. */
class Alarm {
  readonly #signal = new Signal();
  #hasRung = false;

  ring(): void {
    this.#hasRung = true;
    this.#signal.notify();
  }

  reset(): void {
    this.#hasRung = false;
  }

  async sleep(ms: number): Promise<void> {
    if (!this.#hasRung) await this.#signal.wait(ms);
  }
}

interface Setting {
  tenant: Tenant;
  row: RunRow;
  stage: Stage;
  shift: Shift;
  bench: Workbench;
  alarm: Alarm;
}

/** A loop of storing finished tasks, syncing with the coordinator, and starting the tasks that it grants. */
class Session {
  readonly #setting: Setting;
  readonly #lease = crypto.randomUUID();
  readonly #intake: Intake;
  /** Leased and not yet reported. */
  readonly #held = new Set<number>();
  #finished: Finished[] = [];
  #finishedBytes = 0;
  #order: Grant["order"] = "work";
  #crash: { error: unknown } | undefined;

  constructor(setting: Setting) {
    this.#setting = setting;
    this.#intake = new Intake(setting.bench.plan, setting.stage);
  }

  async run(): Promise<void> {
    const { tenant, row, shift, bench, alarm } = this.#setting;
    for (;;) {
      if (shift.isOver) bench.models.abort();
      const report = await this.#storeFinished();
      const sync = this.#position(report);
      const grant = await persistently(() => coordinatorOf(tenant.env, row).sync(sync));
      alarm.reset();
      this.#order = grant.order;
      if (grant.order === "abort") return this.#discard(report);
      if (grant.order === "halt") bench.models.halt();
      if (grant.order !== "work" && sync.held.length === 0) break;
      for (const [model, slots] of bench.models.slots) slots.granted = grant.slots.get(model) ?? 0;
      for (const assignment of grant.assignments) void this.#perform(assignment);
      shift.tasksTaken += grant.assignments.length;
      const hasNewFault = bench.models.fault !== sync.fault;
      if (this.#held.size > this.#finished.length && !hasNewFault) await alarm.sleep(this.#intervalMs);
    }
    if (this.#crash) throw this.#crash.error;
  }

  get #intervalMs(): number {
    return Math.min(MAX_SYNC_MS, Math.max(MIN_SYNC_MS, this.#setting.bench.models.latencyMs / 2));
  }

  #position(report: Report | null): Sync {
    const { row, stage, shift, bench } = this.#setting;
    const { slots, fault } = bench.models;
    if (this.#held.size === 0) for (const idle of slots.values()) idle.granted = 0;
    const isTaking = this.#order === "work" && shift.isTaking && !fault && !this.#crash;
    return {
      ...{ run: refOf(row), lease: this.#lease, stage, resumes: row.resumes, report, fault },
      held: [...this.#held],
      slots: new Map([...slots].map(([model, ofModel]) => [model, ofModel.use()])),
      wanted: isTaking ? this.#intake.wanted(this.#intervalMs) : null,
    };
  }

  async #perform(assignment: Assignment): Promise<void> {
    const { shift, bench, alarm } = this.#setting;
    const { task } = assignment;
    const lane = bench.plan.lane(task);
    const slots = bench.models.slots.get(lane.route[0] ?? "");
    const block = itemAt(bench.plan.blocks, bench.plan.blockOf(bench.plan.index(task)));
    const bytes = Math.min(
      BYTES_IN_FLIGHT,
      Math.ceil(block.bytes / block.count) * BYTES_PER_SAMPLE_BYTE + BYTES_PER_ANSWER,
    );
    this.#held.add(task);
    this.#intake.took(task);
    if (slots) slots.expected++;
    await shift.bytes.acquire(bytes);
    try {
      const finished = await (lane.kind === "answer" ? generate(bench, task, lane) : judge(bench, assignment, lane));
      this.#finished.push(finished);
      this.#finishedBytes += finished.transcript.text?.length ?? 0;
    } catch (error) {
      this.#held.delete(task);
      if (error !== WITHDRAWN) {
        // The calls in flight are still reported before the error fails this delivery.
        this.#crash ??= { error };
        bench.models.halt();
      }
    }
    shift.bytes.release(bytes);
    if (slots) slots.expected--;
    const isRunningLow = this.#intake.dropped(task) && this.#order === "work";
    if (isRunningLow || this.#finishedBytes >= REPORT_BYTES || this.#held.size === this.#finished.length) alarm.ring();
  }

  /** Transcripts are stored before they are reported, so the coordinator never points at text that is missing. */
  async #storeFinished(): Promise<Report | null> {
    const { stage, bench } = this.#setting;
    const { plan, files } = bench;
    const finished = this.#finished;
    const spending = bench.models.takeSpending();
    if (finished.length === 0 && spending.size === 0) return null;
    this.#finished = [];
    this.#finishedBytes = 0;
    const id = crypto.randomUUID();
    const willBeRead = plan.run.content_kept || (stage === "generate" && plan.lanes.length > plan.run.arms.length);
    if (willBeRead && finished.length > 0) {
      const entries = finished.map(({ outcome, transcript }) => `"${outcome.task}":${JSON.stringify(transcript)}`);
      await persistently(() => files.store.put(files.transcripts(id), `{${entries.join(",")}}`));
    }
    for (const { outcome } of finished) this.#held.delete(outcome.task);
    return { id, outcomes: finished.map(({ outcome }) => outcome), spending };
  }

  /** The run may have been swept just before this report was stored. */
  async #discard(report: Report | null): Promise<void> {
    const { store } = this.#setting.bench.files;
    if (report) await store.bucket.delete(store.key(this.#setting.bench.files.transcripts(report.id)));
  }
}
