import { logFault } from "../../platform/errors.ts";
import { now } from "../../platform/ids.ts";
import { sweepRun } from "../erasure.ts";
import { Signal } from "../signal.ts";
import { freezeClaim, freezeContent, markDone, markFailed, recordTotals } from "./finalize.ts";
import type { RunState } from "./run-state.ts";
import { StallDetector } from "./stall-detector.ts";
import type { Summoner } from "./summoner.ts";

const TICK_MS = 2000;
/** An alarm this late is taken to be lost, and is set again. */
const OVERDUE_MS = 10_000;

/** The work of a run's alarm: it repairs what was lost, ends the run and tidies up. Every step can be repeated. */
export class Watchdog {
  readonly stalls: StallDetector;
  readonly #state: RunState;
  readonly #summoner: Summoner;
  readonly #storage: DurableObjectStorage;
  readonly #settled = new Signal();
  #alarmAt = Number.POSITIVE_INFINITY;
  #tick: Promise<void> | undefined;
  // Nothing tells a new instance whether the last one got round to these.
  #hasUnsavedTotals = true;
  #hasUnsweptFiles = true;

  constructor(state: RunState, summoner: Summoner, storage: DurableObjectStorage) {
    this.stalls = new StallDetector(state);
    this.#state = state;
    this.#summoner = summoner;
    this.#storage = storage;
  }

  /** A report has come, so money was spent and a transcript stored, perhaps after the run was swept. */
  noteReport(): void {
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

  /** Two ticks must never overlap: each would freeze the content with salts of its own. */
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
    this.#summoner.summon();
    await this.#saveTotals();
    await this.#sweep();
  }

  /** A large freeze takes several calls. */
  async #end(): Promise<void> {
    const state = this.#state;
    const { tenant, row, ledger, dispatcher, notes } = state;
    const totals = { spending: dispatcher.spending, progress: state.progress };
    this.#hasUnsweptFiles = true;
    if (notes.fault) {
      await markFailed(tenant, row, totals, notes.fault);
    } else if (await freezeContent(tenant, dispatcher.grid, ledger)) {
      const finishedAt = notes.finishedAt ?? now();
      state.note({ finishedAt });
      await markDone(tenant, row, totals, await freezeClaim(tenant, dispatcher.grid, ledger, finishedAt));
    } else {
      this.stalls.noteHeadway();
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
