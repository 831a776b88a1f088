import type { Progress, RunError, RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { Signal } from "../concurrency.ts";
import { UNREADABLE } from "../protocol.ts";
import { isIntact, loadEvenDeletedRun, tamperedRun } from "../run-row.ts";
import { Dispatcher } from "./dispatcher.ts";
import { OutcomeStore } from "./outcome-store.ts";

/** Consumers sync at least once a second, so after a restart they have all stated their leases by then. */
const RELEARN_MS = 3000;

/** The small part of the state that is stored; the rest is rebuilt from the outcomes. A resume starts it afresh. */
interface Notes {
  resumes: number;
  /** A fault that is, or is about to be, the row's error. */
  fault: RunError | null;
  /** How long the watchdog has seen no progress. */
  quietMs: number;
  /** Fixed before the claim is first written, so that every try at it gives the same bytes. */
  finishedAt: string | null;
}

const freshNotes = ({ resumes }: RunRow): Notes => ({ resumes, fault: null, quietMs: 0, finishedAt: null });

/** What a coordinator knows of its run. `row` and `dispatcher` may be replaced during any `await`. */
export class RunState {
  readonly tenant: Tenant;
  readonly store: OutcomeStore;
  /** Notified when a consumer that waits for tasks should look again. */
  readonly changed = new Signal();
  row: RunRow;
  notes: Notes;
  dispatcher: Dispatcher;
  readonly #kv: SyncKvStorage;
  #relearnUntil = 0;

  constructor(tenant: Tenant, row: RunRow, storage: DurableObjectStorage) {
    this.tenant = tenant;
    this.store = new OutcomeStore(storage);
    this.row = row;
    this.dispatcher = new Dispatcher(row, this.store);
    this.#kv = storage.kv;
    const stored = this.#kv.get<Notes>("notes");
    this.notes = stored ?? freshNotes(row);
    if (stored) this.#relearnUntil = Date.now() + RELEARN_MS;
    else if (this.isRunning) this.note(this.notes);
    this.#follow(row);
  }

  get isRunning(): boolean {
    return this.row.status === "RUNNING";
  }

  get isWorking(): boolean {
    return this.isRunning && this.notes.fault === null;
  }

  get isDueToEnd(): boolean {
    return this.isRunning && (this.notes.fault !== null || this.dispatcher.finalBlocks !== undefined);
  }

  /** Whether consumers may hold tasks and slots that the dispatcher has not heard of yet. */
  get isRelearning(): boolean {
    return Date.now() < this.#relearnUntil;
  }

  get progress(): Progress {
    const { states, grid } = this.dispatcher;
    return this.row.status === "DONE" ? this.row.progress : { done: states.done, total: grid.taskCount };
  }

  async refresh(): Promise<void> {
    this.#follow(await loadEvenDeletedRun(this.tenant, this.row.id));
  }

  /** Stops the work. The first fault stands, and the watchdog writes it to the row. */
  fail(fault: RunError | null): void {
    if (!fault || !this.isWorking) return;
    this.note({ fault });
    this.changed.notify();
  }

  note(changes: Partial<Notes>): void {
    const notes = { ...this.notes, ...changes };
    this.#kv.put("notes", notes);
    this.notes = notes;
  }

  #follow(row: RunRow): void {
    // Reads can overtake each other, and only a resume makes a run RUNNING again.
    const { resumes } = this.row;
    if (row.resumes > this.notes.resumes) this.#resume(row);
    else if (row.resumes === resumes && row.status !== "RUNNING") this.row = row;
    if (!isIntact(this.tenant, row)) this.fail({ code: "integrity_error", message: tamperedRun(row.id).message });
    if (!this.isRunning) this.changed.notify();
  }

  /** Failed calls cost nothing, so they are made again. Unreadable verdicts are, only if they ended the run. */
  #resume(row: RunRow): void {
    const redoUnreadable = this.notes.fault?.code === "nothing_scored";
    for (const block of row.blocks.keys()) {
      this.store.discard(
        block,
        ({ failure }) => failure !== undefined && (failure.code !== UNREADABLE || redoUnreadable),
      );
    }
    const dispatcher = new Dispatcher(row, this.store);
    this.note(freshNotes(row));
    if (this.dispatcher.leases.size > 0) this.#relearnUntil = Date.now() + RELEARN_MS;
    this.row = row;
    this.dispatcher = dispatcher;
  }
}
