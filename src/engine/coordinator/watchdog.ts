import { logFault } from "../../platform/errors.ts";
import { now } from "../../platform/ids.ts";
import type { RunError } from "../../platform/schema/runs.ts";
import { Signal } from "../concurrency.ts";
import { sweepRun } from "../erasure.ts";
import { refOf } from "../protocol.ts";
import { STAGES, type Stage } from "../task-grid.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { finishRun, markFailed, recordTotals, storeContent } from "./finalize.ts";
import type { RunState } from "./run-state.ts";

const TICK_MS = 2000;
/** An alarm this late is taken to be lost, and is set again. */
const OVERDUE_MS = 10_000;

/** The work of a run's alarm: it repairs what was lost, ends the run and tidies up. Every step can be repeated. */
export class Watchdog {
  readonly stalls: StallDetector;
  readonly #state: RunState;
  readonly #notifier: QueueNotifier;
  readonly #storage: DurableObjectStorage;
  readonly #settled = new Signal();
  #alarmAt = Number.POSITIVE_INFINITY;
  #tick: Promise<void> | undefined;
  // A new instance cannot know whether the last one did these.
  #hasUnsavedTotals = true;
  #hasUnsweptFiles = true;

  constructor(state: RunState, notifier: QueueNotifier, storage: DurableObjectStorage) {
    this.stalls = new StallDetector(state);
    this.#state = state;
    this.#notifier = notifier;
    this.#storage = storage;
  }

  /** A batch has come, so money was spent and a transcript stored, perhaps after the run was swept. */
  noteBatch(): void {
    this.#hasUnsavedTotals = true;
    this.#hasUnsweptFiles = true;
  }

  /** Makes sure of a next tick, if there is anything to watch. */
  async arm({ mayHurry = true } = {}): Promise<void> {
    const { isRunning, isDueToEnd, dispatcher } = this.#state;
    if (!(isRunning || dispatcher.leases.size > 0 || this.#hasUnsavedTotals || this.#hasUnsweptFiles)) return;
    const due = Date.now() + (mayHurry && isDueToEnd ? 0 : TICK_MS);
    if (this.#alarmAt <= due && this.#alarmAt > Date.now() - OVERDUE_MS) return;
    const isSet = this.#storage.setAlarm(due);
    this.#alarmAt = due;
    await isSet.catch((error: unknown) => {
      this.#alarmAt = Number.POSITIVE_INFINITY;
      throw error;
    });
  }

  /** Two ticks must never overlap: each would store the content with salts of its own. */
  async tick(): Promise<void> {
    this.#alarmAt = Number.POSITIVE_INFINITY;
    this.#tick ??= this.#check().finally(() => {
      this.#tick = undefined;
      this.releaseWaiters();
    });
    try {
      await this.#tick;
    } catch (error) {
      logFault("watchdog_failed", error, { run: this.#state.row.id });
      return this.arm({ mayHurry: false });
    }
    await this.arm();
  }

  /** Waits for the run to end, and for the tick that ends it to tidy up. */
  async untilSettled(ms: number): Promise<void> {
    if (this.#state.isRunning || this.#tick) await this.#settled.wait(ms);
  }

  releaseWaiters(): void {
    if (!this.#state.isRunning) this.#settled.notify();
  }

  async #check(): Promise<void> {
    const state = this.#state;
    if (state.dispatcher.leases.expireSilent()) this.stalls.noteLostConsumer();
    await state.refresh();
    if (state.isWorking) state.fail(state.dispatcher.fault() ?? this.stalls.check());
    if (state.isDueToEnd) await this.#end();
    this.#notifier.notify();
    await this.#saveTotals();
    await this.#sweep();
    // So that the end of a large run does not wait for all of its transcripts to be read.
    if (state.isRunning && !state.isDueToEnd) await storeContent(state, state.dispatcher.doneBlocks);
  }

  /** Finalizing a large run takes several calls. */
  async #end(): Promise<void> {
    const state = this.#state;
    const { tenant, store, dispatcher, notes } = state;
    const row = { ...state.row, blocks: dispatcher.finalBlocks ?? state.row.blocks };
    const totals = { spending: dispatcher.spending, progress: state.progress };
    this.#hasUnsweptFiles = true;
    if (notes.fault) {
      await markFailed(tenant, row, totals, notes.fault);
    } else if (await storeContent(state, row.blocks)) {
      const finishedAt = notes.finishedAt ?? now();
      state.note({ finishedAt });
      await finishRun(tenant, row, store, totals, finishedAt);
    } else {
      this.stalls.noteProgress();
    }
    await state.refresh();
  }

  async #saveTotals(): Promise<void> {
    const { tenant, row, dispatcher, progress } = this.#state;
    const isDue = this.#hasUnsavedTotals && row.status !== "DONE";
    this.#hasUnsavedTotals = false;
    if (!isDue) return;
    await recordTotals(tenant, row, { spending: dispatcher.spending, progress }).catch((error: unknown) => {
      this.#hasUnsavedTotals = true;
      throw error;
    });
  }

  async #sweep(): Promise<void> {
    const { tenant, row, isRunning } = this.#state;
    if (isRunning || !this.#hasUnsweptFiles) return;
    this.#hasUnsweptFiles = false;
    await sweepRun(tenant, row).catch((error: unknown) => {
      this.#hasUnsweptFiles = true;
      throw error;
    });
  }
}

/** Three times the longest that a consumer can hold a task. */
const STALLED_AFTER_MS = 45 * 60_000;
/** A longer gap between two ticks means that the server was off, which is no fault of the run. */
const LONGEST_GAP_MS = 60_000;
/** Each lost consumer may have paid for calls that are then made again. */
const MAX_LOSSES = 5;

/** Notices a run that makes no progress. */
class StallDetector {
  readonly #state: RunState;
  #checkedAt = 0;
  #hasMadeProgress = false;
  #hasLostConsumer = false;
  /** Ticks at which a consumer was lost, since the last progress. Several lost in one tick count once. */
  #losses = 0;

  constructor(state: RunState) {
    this.#state = state;
  }

  noteProgress(): void {
    this.#hasMadeProgress = true;
  }

  noteLostConsumer(): void {
    this.#hasLostConsumer = true;
  }

  /** Called at each tick. The quiet time is stored, so that a coordinator that keeps crashing reaches it too. */
  check(): RunError | null {
    const { notes } = this.#state;
    const quietMs = this.#hasMadeProgress ? 0 : notes.quietMs + Math.min(Date.now() - this.#checkedAt, LONGEST_GAP_MS);
    const losses = this.#hasMadeProgress ? 0 : this.#losses + Number(this.#hasLostConsumer);
    if (quietMs !== notes.quietMs) this.#state.note({ quietMs });
    this.#checkedAt = Date.now();
    this.#hasMadeProgress = false;
    this.#hasLostConsumer = false;
    this.#losses = losses % MAX_LOSSES;
    if (losses === MAX_LOSSES) {
      const message = `The run's consumers failed ${MAX_LOSSES} times in a row without finishing anything. Check the server's log and its storage, then resume the run.`;
      return { code: "consumer_failed", message };
    }
    if (quietMs < STALLED_AFTER_MS) return null;
    const message = `The run made no progress for ${STALLED_AFTER_MS / 60_000} minutes. Check the server's log and its queues, then resume it.`;
    return { code: "stalled", message };
  }
}

const RESEND_AFTER_MS = 5000;

/** Sends the queue messages that bring consumers. Nobody waits for a send: a lost one is simply repeated. */
export class QueueNotifier {
  readonly #state: RunState;
  /** A resume brings a new dispatcher, whose messages need not wait for the old one's. */
  readonly #lastSent = new Map<Stage, { at: number; by: Dispatcher }>();

  constructor(state: RunState) {
    this.#state = state;
  }

  /** For every stage that could use a consumer, or one more. */
  notify(): void {
    for (const stage of STAGES) this.#send(stage);
  }

  /** For the stages that have no consumer at all. */
  notifyEmptyStages(): void {
    for (const stage of STAGES) if (this.#state.dispatcher.leases.takers(stage) === 0) this.#send(stage);
  }

  /** The last messages did bring a consumer, and it is leaving, so the next need not wait. */
  handOver(stage: Stage): void {
    this.#lastSent.delete(stage);
  }

  #send(stage: Stage): void {
    const { dispatcher, isWorking, row, tenant } = this.#state;
    const last = this.#lastSent.get(stage);
    if (!isWorking || (last?.by === dispatcher && Date.now() - last.at < RESEND_AFTER_MS)) return;
    const messages = dispatcher
      .unattended(stage)
      .map((task) => ({ body: { ...refOf(row), task, resumes: row.resumes } }));
    if (messages.length === 0) return;
    this.#lastSent.set(stage, { at: Date.now(), by: dispatcher });
    const queue = stage === "generate" ? tenant.env.GENERATE : tenant.env.JUDGE;
    queue.sendBatch(messages).catch((error: unknown) => logFault("queue_send_failed", error, { run: row.id }));
  }
}
