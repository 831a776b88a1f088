import { DurableObject } from "cloudflare:workers";
import type { RunSpec } from "../../core/run/spec.ts";
import type { Env } from "../../platform/env.ts";
import { logFault } from "../../platform/errors.ts";
import { findRow } from "../../platform/rows.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import { type Progress, runs } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { tenantOf } from "../../platform/tenant.ts";
import type { Grant, OutcomeBatch, RecordedOutcome, Sync, TaskMessage } from "../protocol.ts";
import { RunFiles } from "../run-files.ts";
import { loadEvenDeletedRun, type RunRef } from "../run-row.ts";
import type { Stage } from "../task-grid.ts";
import type { Lease } from "./leases.ts";
import { OutcomeStore } from "./outcome-store.ts";
import { RunState } from "./run-state.ts";
import { QueueNotifier, Watchdog } from "./watchdog.ts";

/** Longer than any request can spend creating a run. */
const ABANDONED_AFTER_MS = 60 * 60_000;
const RETRY_ALARM_MS = 5000;

type Identity = RunRef & Pick<RunSpec, "region">;

/**
 * One run's Durable Object. The run's row in D1 decides its status, and this object knows what is left to do.
 * It only loads a `Supervisor` and passes calls on.
 */
export class RunCoordinator extends DurableObject<Env> {
  #supervisor: Promise<Supervisor> | undefined;
  /** Whether this instance has been told of no change to the run since before its row was written. */
  #isExpecting = false;

  /** Called before the run's files are written, so that they are deleted if its row never follows. */
  async expect(identity: Identity): Promise<void> {
    this.#isExpecting = true;
    this.ctx.storage.kv.put("identity", identity);
    await this.ctx.storage.setAlarm(Date.now() + ABANDONED_AFTER_MS);
  }

  /**
   * Acts on the run's row: after a start, cancel or resume, and from the cron in case one of those calls was lost.
   * A start gives the row as it was written, which spares reading it.
   */
  async wake(run: RunRef, newRow?: RunRow): Promise<void> {
    const isLoaded = this.#supervisor !== undefined;
    const supervisor = await this.#load(run, this.#isExpecting ? newRow : undefined);
    if (isLoaded) await supervisor.state.refresh();
    await supervisor.onRowChanged();
  }

  async sync(sync: Sync): Promise<Grant> {
    return (await this.#load(sync.run)).sync(sync);
  }

  async needsConsumer(run: RunRef, stage: Stage): Promise<boolean> {
    return (await this.#load(run)).needsConsumer(stage);
  }

  async deadLetter(message: TaskMessage): Promise<void> {
    await (await this.#load(message)).deadLetter(message);
  }

  async progress(run: RunRef): Promise<Progress> {
    return (await this.#load(run)).state.progress;
  }

  async untilSettled(run: RunRef, ms: number): Promise<void> {
    await (await this.#load(run)).watchdog.untilSettled(ms);
  }

  async outcomes(block: number): Promise<RecordedOutcome[]> {
    return new OutcomeStore(this.ctx.storage).outcomes(block);
  }

  /** Drops the working state, and the alarm, of a run that is done or never began. */
  async forget(): Promise<void> {
    this.#supervisor = undefined;
    this.#isExpecting = false;
    await this.ctx.storage.deleteAll();
  }

  override async alarm(): Promise<void> {
    const identity = this.ctx.storage.kv.get<Identity>("identity");
    if (!identity) return;
    try {
      await this.#watch(identity);
    } catch (error) {
      // The runtime drops an alarm that keeps throwing.
      logFault("alarm_failed", error, { run: identity.id });
      await this.ctx.storage.setAlarm(Date.now() + RETRY_ALARM_MS);
    }
  }

  async #watch(identity: Identity): Promise<void> {
    const tenant = tenantOf(this.env, identity.workspace_id);
    if (this.#supervisor || (await findRow(tenant, runs, identity.id)))
      return (await this.#load(identity)).watchdog.tick();
    const files = new RunFiles(tenant, identity);
    await files.deleteAll(files.root);
    await this.forget();
  }

  #load({ workspace_id, id }: RunRef, newRow?: RunRow): Promise<Supervisor> {
    this.#isExpecting = false;
    const tenant = tenantOf(this.env, workspace_id);
    const { kv } = this.ctx.storage;
    this.#supervisor ??= (newRow ? Promise.resolve(newRow) : loadEvenDeletedRun(tenant, id))
      .then((row) => {
        // A row can land after its creation was given up, and the alarm must still find it.
        const isUnexpected = row.status === "RUNNING" && !kv.get("identity");
        if (isUnexpected) kv.put<Identity>("identity", { workspace_id, id, region: row.frozen.region });
        return new Supervisor(tenant, row, this.ctx.storage);
      })
      .catch((error: unknown) => {
        this.#supervisor = undefined;
        throw error;
      });
    return this.#supervisor;
  }
}

const LONG_POLL_MS = 1000;

/** Answers a run's consumers. What happens by the clock is the watchdog's work. */
export class Supervisor {
  readonly state: RunState;
  readonly watchdog: Watchdog;
  readonly #notifier: QueueNotifier;

  constructor(tenant: Tenant, row: RunRow, storage: DurableObjectStorage) {
    this.state = new RunState(tenant, row, storage);
    this.#notifier = new QueueNotifier(this.state);
    this.watchdog = new Watchdog(this.state, this.#notifier, storage);
  }

  /** Sends for consumers or wakes waiters, whichever the row's status calls for. */
  async onRowChanged(): Promise<void> {
    this.#notifier.notify();
    this.watchdog.releaseWaiters();
    await this.watchdog.arm();
  }

  /** A stage's first consumer is accepted before any of its tasks is ready, so that it need not keep asking. */
  needsConsumer(stage: Stage): boolean {
    const { isWorking, dispatcher } = this.state;
    if (!isWorking) return false;
    return dispatcher.leases.takers(stage) === 0
      ? dispatcher.hasUnleased(stage)
      : dispatcher.unattended(stage).length > 0;
  }

  async sync(sync: Sync): Promise<Grant> {
    if (sync.resumes > this.state.row.resumes) await this.state.refresh();
    const lease = this.#applySync(sync);
    let grant = this.#grant(sync, lease);
    if (grant.order === "work" && lease.tasks.size === 0) {
      await this.state.changed.wait(LONG_POLL_MS);
      grant = this.#grant(sync, lease);
    }
    await this.watchdog.arm();
    return grant;
  }

  /** The queue gave up on a message. If others are doing the work, nothing was lost. */
  async deadLetter({ task, resumes }: TaskMessage): Promise<void> {
    const { isWorking, isRelearning, dispatcher, row } = this.state;
    // The fault that ended an earlier stretch of the run must not end it again.
    if (resumes !== undefined && resumes < row.resumes) return;
    const { states, grid, leases } = dispatcher;
    if (!isWorking || isRelearning || !states.isWaiting(task) || leases.takers(grid.lane(task).stage) > 0) return;
    const message = `The queue gave up on sample ${grid.index(task)} after its consumer failed repeatedly. Check the server's log, then resume the run.`;
    this.state.fail({ code: "dead_letter", message });
    await this.watchdog.arm();
  }

  /** Records the consumer's outcomes, and renews its lease. */
  #applySync(sync: Sync): Lease {
    const { dispatcher } = this.state;
    const isOutdated = this.#isOutdated(sync);
    if (sync.batch) this.#record(sync.batch, isOutdated);
    const isLeaving = sync.wanted === null && dispatcher.leases.get(sync.lease)?.isTaking;
    if (isLeaving && !sync.hasCrashed) this.#notifier.handOver(sync.stage);
    if (sync.hasCrashed && sync.held.length === 0) this.watchdog.stalls.noteLostConsumer();
    const lease = dispatcher.leases.renew(sync);
    this.state.fail((isOutdated ? null : sync.fault) ?? dispatcher.fault());
    this.#notifier.notifyEmptyStages();
    return lease;
  }

  #record(batch: OutcomeBatch, isOutdated: boolean): void {
    const { row, dispatcher, changed } = this.state;
    this.watchdog.noteBatch();
    if (row.status === "DONE") return;
    // A resume tries failed calls again, and that includes those that were still failing when it came.
    const outcomes = isOutdated ? batch.outcomes.filter(({ failure }) => !failure) : batch.outcomes;
    if (dispatcher.record({ ...batch, outcomes }) > 0) this.watchdog.stalls.noteProgress();
    changed.notify();
  }

  #grant(sync: Sync, lease: Lease): Grant {
    const { dispatcher, isRelearning } = this.state;
    const { leases } = dispatcher;
    // During a long poll the lease may expire, be stated again, or be left behind by a resume.
    if (leases.get(sync.lease) !== lease) return { order: "halt", assignments: [], slots: new Map() };
    const stop = this.#stopOrder(sync, lease);
    const assignments = !stop && sync.wanted && !isRelearning ? dispatcher.assign(lease, sync.wanted) : [];
    const isIdle = sync.held.length === 0;
    // One idle consumer is enough to wait for tasks that are not ready.
    const mayGetMore = dispatcher.hasUnleased(sync.stage) && (!isIdle || leases.takers(sync.stage) === 1);
    const order = stop ?? (assignments.length > 0 || (sync.wanted && mayGetMore) ? "work" : "drain");
    if (order !== "work") lease.isTaking = false;
    if (order === "abort" || (order !== "work" && isIdle)) leases.end(sync.lease);
    return { order, assignments, slots: leases.grantSlots(lease, { mayGrow: !isRelearning }) };
  }

  #stopOrder(sync: Sync, lease: Lease): "abort" | "halt" | null {
    const { row, isWorking } = this.state;
    if (row.status === "DONE" || row.status === "CANCELLED" || row.content !== "held") return "abort";
    // After its lease expired, some of its tasks went to others, and it must not pay for them as well.
    const hasLostTasks = sync.held.some((task) => !lease.tasks.has(task));
    return !isWorking || this.#isOutdated(sync) || hasLostTasks ? "halt" : null;
  }

  /** Whether the consumer loaded its credentials before the run was last resumed. */
  #isOutdated(sync: Sync): boolean {
    return sync.resumes < this.state.row.resumes;
  }
}
