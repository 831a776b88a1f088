import type { RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import type { Grant, Report, Sync } from "../protocol.ts";
import type { Stage } from "../task-grid.ts";
import type { Lease } from "./leases.ts";
import { RunState } from "./run-state.ts";
import { Summoner } from "./summoner.ts";
import { Watchdog } from "./watchdog.ts";

const LONG_POLL_MS = 1000;

/** Answers a run's consumers. What happens by the clock is the watchdog's work. */
export class Supervisor {
  readonly state: RunState;
  readonly watchdog: Watchdog;
  readonly #summoner: Summoner;

  constructor(tenant: Tenant, row: RunRow, storage: DurableObjectStorage) {
    this.state = new RunState(tenant, row, storage);
    this.#summoner = new Summoner(this.state);
    this.watchdog = new Watchdog(this.state, this.#summoner, storage);
  }

  /** Acts on a change of the row. */
  async attend(): Promise<void> {
    this.#summoner.summon();
    this.watchdog.releaseWaiters();
    await this.watchdog.arm();
  }

  /** A stage's first consumer is welcome before any of its tasks is ready, so that it need not keep asking. */
  needsConsumer(stage: Stage): boolean {
    const { isWorking, dispatcher } = this.state;
    if (!isWorking) return false;
    return dispatcher.leases.takers(stage) === 0
      ? dispatcher.hasUnleased(stage)
      : dispatcher.unattended(stage).length > 0;
  }

  async sync(sync: Sync): Promise<Grant> {
    if (sync.resumes > this.state.row.resumes) await this.state.refresh();
    const lease = this.#hear(sync);
    let grant = this.#answer(sync, lease);
    if (grant.order === "work" && lease.tasks.size === 0) {
      await this.state.changed.wait(LONG_POLL_MS);
      grant = this.#answer(sync, lease);
    }
    await this.watchdog.arm();
    return grant;
  }

  /** The queue gave up on a message. If others have the work in hand, nothing was lost. */
  async deadLetter(task: number): Promise<void> {
    const { isWorking, isRelearning, dispatcher } = this.state;
    const { board, grid, leases } = dispatcher;
    if (!isWorking || isRelearning || !board.isWaiting(task) || leases.takers(grid.lane(task).stage) > 0) return;
    const message = `The queue gave up on sample ${grid.index(task)} after its consumer failed repeatedly. Check the server's log, then resume the run.`;
    this.state.fail({ code: "dead_letter", message });
    await this.watchdog.arm();
  }

  /** Takes in the consumer's report and position. */
  #hear(sync: Sync): Lease {
    const { dispatcher } = this.state;
    const isOutdated = this.#isOutdated(sync);
    if (sync.report) this.#record(sync.report, isOutdated);
    const isLeaving = sync.wanted === null && dispatcher.leases.get(sync.lease)?.isTaking;
    if (isLeaving && !sync.hasCrashed) this.#summoner.handOver(sync.stage);
    if (sync.hasCrashed && sync.held.length === 0) this.watchdog.stalls.noteLostConsumer();
    const lease = dispatcher.leases.renew(sync);
    this.state.fail((isOutdated ? null : sync.fault) ?? dispatcher.fault());
    this.#summoner.summonFirst();
    return lease;
  }

  #record(report: Report, isOutdated: boolean): void {
    const { row, dispatcher, changed } = this.state;
    this.watchdog.noteReport();
    if (row.status === "DONE") return;
    // A resume tries failed calls again, and that includes those that were still failing when it came.
    const outcomes = isOutdated ? report.outcomes.filter(({ failure }) => !failure) : report.outcomes;
    if (dispatcher.record({ ...report, outcomes }) > 0) this.watchdog.stalls.noteHeadway();
    changed.notify();
  }

  #answer(sync: Sync, lease: Lease): Grant {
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
