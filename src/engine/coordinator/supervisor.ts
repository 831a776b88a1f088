import { logFault } from "../../platform/log.ts";
import type { Progress, RunError, RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { UNREADABLE } from "../outcome.ts";
import { STAGES, type Stage } from "../plan.ts";
import type { Grant, Sync } from "../protocol.ts";
import { isIntact, loadUncheckedRun, tamperedRun } from "../run-row.ts";
import { Signal } from "../signal.ts";
import { sweepRun } from "../sweep.ts";
import { Dispatcher } from "./dispatcher.ts";
import { markDone, markFailed, recordTotals } from "./endings.ts";
import { freezeClaim, freezeContent } from "./freeze.ts";
import { Ledger } from "./ledger.ts";
import { refOf } from "./stub.ts";

export const TICK_MS = 2000;
/** Consumers sync at least once a second, so after a restart they have all stated their leases by then. */
const RELEARN_MS = 3000;
const LONG_POLL_MS = 1000;
const RESEND_AFTER_MS = 5000;
/** Three times the longest that a consumer can hold a task. */
const STALLED_AFTER_MS = 45 * 60_000;

/** The small part of the state that is stored; the rest is rebuilt from the ledger. */
interface Notes {
  resumes: number;
  /** A fault that is, or is about to be, the row's error. */
  fault: RunError | null;
  /** When this go at the run began, or last made headway, to the nearest minute. */
  headwayAt: number;
}

/** Takes one run from its start to its end. Every step can be repeated after a crash. */
export class Supervisor {
  readonly #tenant: Tenant;
  readonly #storage: DurableObjectStorage;
  readonly #ledger: Ledger;
  readonly #changed = new Signal();
  readonly #settled = new Signal();
  readonly #announcedAt = new Map<Stage, number>();
  #row: RunRow;
  #notes: Notes;
  #dispatcher: Dispatcher;
  #leasingFrom = 0;
  #isEnding = false;
  #hasMoreToFreeze = false;
  #hasUnrecordedTotals = false;

  constructor(tenant: Tenant, row: RunRow, storage: DurableObjectStorage) {
    this.#tenant = tenant;
    this.#storage = storage;
    this.#ledger = new Ledger(storage.sql);
    this.#row = row;
    const notes = storage.kv.get<Notes>("notes");
    this.#notes = notes ?? { resumes: row.resumes, fault: null, headwayAt: 0 };
    this.#dispatcher = new Dispatcher(row, this.#ledger);
    if (notes) this.#leasingFrom = Date.now() + RELEARN_MS;
    if (row.status === "RUNNING") this.#note({ headwayAt: this.#notes.headwayAt || Date.now() });
    this.#follow(row);
  }

  /** Whether the watchdog still has anything to watch. */
  get isActive(): boolean {
    return this.#row.status === "RUNNING" || this.#dispatcher.leases.size > 0 || this.#hasUnrecordedTotals;
  }

  get isUrgent(): boolean {
    return this.#hasMoreToFreeze;
  }

  get #isWorking(): boolean {
    return this.#row.status === "RUNNING" && this.#notes.fault === null;
  }

  progress(): Progress {
    const { board, plan } = this.#dispatcher;
    return this.#row.status === "DONE" ? this.#row.progress : { done: board.done, total: plan.taskCount };
  }

  async untilSettled(ms: number): Promise<void> {
    if (this.#row.status === "RUNNING" || this.#isEnding) await this.#settled.wait(ms);
  }

  needsConsumer(stage: Stage): boolean {
    return this.#isWorking && this.#dispatcher.unattended(stage).length > 0;
  }

  async refresh(): Promise<void> {
    this.#follow(await loadUncheckedRun(this.#tenant, this.#row.id));
  }

  /** Sends a message for the tasks that need one, and makes sure that the watchdog is set. */
  async attend(): Promise<void> {
    if (!this.isActive) return;
    const due = Date.now() + (this.#isWorking && !this.#dispatcher.board.isComplete ? TICK_MS : 0);
    if (((await this.#storage.getAlarm()) ?? Number.POSITIVE_INFINITY) > due) await this.#storage.setAlarm(due);
    await Promise.all(STAGES.map((stage) => this.#announce(stage)));
  }

  async sync(sync: Sync): Promise<Grant> {
    if (sync.resumes > this.#row.resumes) await this.refresh();
    const dispatcher = this.#dispatcher;
    const { leases, board } = dispatcher;
    if (sync.report && this.#row.status !== "DONE") {
      dispatcher.record(sync.report);
      this.#hasUnrecordedTotals = true;
      if (Date.now() - this.#notes.headwayAt > 60_000) this.#note({ headwayAt: Date.now() });
      this.#changed.notify();
    }
    const lease = leases.renew(sync);
    const isOutdated = sync.resumes < this.#row.resumes;
    this.#fail((isOutdated ? null : sync.fault) ?? dispatcher.fault());

    const isIdle = sync.held.length === 0;
    const take = () => {
      const mayTake = dispatcher === this.#dispatcher && leases.isCurrent(sync.lease, lease) && this.#isWorking;
      return mayTake && !isOutdated && sync.wanted && Date.now() >= this.#leasingFrom
        ? dispatcher.assign(lease, sync.wanted)
        : [];
    };
    let assignments = take();
    const isNeeded = () => dispatcher.hasUnleased(sync.stage) && (!isIdle || leases.takers(sync.stage) === 1);
    if (isIdle && assignments.length === 0 && sync.wanted && this.#isWorking && !isOutdated && isNeeded()) {
      await this.#changed.wait(LONG_POLL_MS);
      assignments = take();
    }

    const hasWork = assignments.length > 0 || (sync.wanted !== null && isNeeded());
    const order = this.#stopOrder(isOutdated || dispatcher !== this.#dispatcher) ?? (hasWork ? "work" : "drain");
    if (order !== "work") lease.isTaking = false;
    if (order === "abort" || (order !== "work" && isIdle)) leases.end(sync.lease);
    const slots = leases.grantSlots(lease);
    if (board.isComplete || !this.#isWorking || STAGES.some((stage) => this.#isDeserted(stage))) await this.attend();
    return { order, assignments, slots };
  }

  /** The queue gave up on a message. If others have the work in hand, nothing was lost. */
  async deadLetter(task: number): Promise<void> {
    const { board, plan, leases } = this.#dispatcher;
    if (!board.isOpen(task) || leases.takers(plan.lane(task).stage) > 0) return;
    const message = `The queue gave up on sample ${plan.index(task)} after its consumer failed repeatedly. Check the server's log, then resume the run.`;
    this.#fail({ code: "dead_letter", message });
    await this.attend();
  }

  /** The watchdog. It never throws, because an alarm that keeps failing is dropped. */
  async tick(): Promise<void> {
    this.#hasMoreToFreeze = false;
    try {
      this.#dispatcher.leases.tick();
      await this.refresh();
      this.#fail(this.#dispatcher.fault() ?? this.#stall());
      if (this.#row.status === "RUNNING" && (this.#notes.fault || this.#dispatcher.board.isComplete)) await this.#end();
      else await Promise.all(STAGES.map((stage) => this.#announce(stage)));
      if (this.#hasUnrecordedTotals) await this.#recordTotals();
    } catch (error) {
      logFault("watchdog_failed", error, { run: this.#row.id });
    }
  }

  async #end(): Promise<void> {
    const [row, { fault }, { plan, spending }] = [this.#row, this.#notes, this.#dispatcher];
    const totals = { spending, progress: this.progress() };
    this.#isEnding = true;
    try {
      if (fault) await markFailed(this.#tenant, row, totals, fault);
      else if (await freezeContent(this.#tenant, plan, this.#ledger)) {
        await markDone(this.#tenant, row, totals, await freezeClaim(this.#tenant, plan, this.#ledger));
        this.#hasUnrecordedTotals = false;
      } else this.#hasMoreToFreeze = true;
      await this.refresh();
      if (this.#row.status === "DONE" || this.#row.status === "CANCELLED") await sweepRun(this.#tenant, this.#row);
    } finally {
      this.#isEnding = false;
      if (this.#row.status !== "RUNNING") this.#settled.notify();
    }
  }

  async #recordTotals(): Promise<void> {
    this.#hasUnrecordedTotals = false;
    await recordTotals(this.#tenant, this.#row, {
      spending: this.#dispatcher.spending,
      progress: this.progress(),
    }).catch((error: unknown) => {
      this.#hasUnrecordedTotals = true;
      throw error;
    });
  }

  #follow(row: RunRow): void {
    const known = this.#row;
    const isStaleRead = row.resumes < known.resumes || (row.resumes === known.resumes && row.status === "RUNNING");
    if (!isStaleRead) this.#row = row;
    if (row.resumes > this.#notes.resumes) this.#resume(row);
    if (!isIntact(this.#tenant, row)) this.#fail({ code: "integrity_error", message: tamperedRun(row.id).message });
    if (this.#row.status === "RUNNING") return;
    this.#changed.notify();
    if (!this.#isEnding) this.#settled.notify();
  }

  /** Failed calls cost nothing, so they are made again. Unreadable verdicts are, only if they ended the run. */
  #resume(row: RunRow): void {
    const redoUnreadable = this.#notes.fault?.code === "nothing_scored";
    for (const block of row.blocks.keys()) {
      this.#ledger.discard(
        block,
        ({ failure }) => failure !== undefined && (failure.code !== UNREADABLE || redoUnreadable),
      );
    }
    if (this.#dispatcher.leases.size > 0) this.#leasingFrom = Date.now() + RELEARN_MS;
    this.#row = row;
    this.#dispatcher = new Dispatcher(row, this.#ledger);
    this.#announcedAt.clear();
    this.#note({ resumes: row.resumes, fault: null, headwayAt: Date.now() });
  }

  #stopOrder(isOutdated: boolean): Grant["order"] | null {
    const { status, content } = this.#row;
    if (status === "DONE" || status === "CANCELLED" || content !== "held") return "abort";
    return this.#isWorking && !isOutdated ? null : "halt";
  }

  #isDeserted(stage: Stage): boolean {
    return this.#dispatcher.leases.takers(stage) === 0 && this.needsConsumer(stage);
  }

  async #announce(stage: Stage): Promise<void> {
    const now = Date.now();
    if (!this.needsConsumer(stage) || now - (this.#announcedAt.get(stage) ?? 0) < RESEND_AFTER_MS) return;
    this.#announcedAt.set(stage, now);
    const queue = stage === "generate" ? this.#tenant.env.GENERATE : this.#tenant.env.JUDGE;
    const messages = this.#dispatcher.unattended(stage).map((task) => ({ body: { ...refOf(this.#row), task } }));
    // A lost message is sent again by the watchdog.
    await queue
      .sendBatch(messages)
      .catch((error: unknown) => logFault("announce_failed", error, { run: this.#row.id }));
  }

  #stall(): RunError | null {
    if (Date.now() - this.#notes.headwayAt < STALLED_AFTER_MS) return null;
    const message = `The run made no headway for ${STALLED_AFTER_MS / 60_000} minutes. Check the server's log and its queues, then resume it.`;
    return { code: "stalled", message };
  }

  #fail(fault: RunError | null): void {
    if (!fault || !this.#isWorking) return;
    this.#note({ fault });
    this.#changed.notify();
  }

  #note(changes: Partial<Notes>): void {
    this.#notes = { ...this.#notes, ...changes };
    this.#storage.kv.put("notes", this.#notes);
  }
}
