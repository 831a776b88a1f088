import { PLATFORM } from "../../core/limits.ts";
import type { RunError, RunRow } from "../../platform/schema/runs.ts";
import type { Assignment, Report } from "../protocol.ts";
import { addSpend, type Spending } from "../protocol.ts";
import { itemAt, type Stage, TaskGrid } from "../task-grid.ts";
import { Board } from "./board.ts";
import { type Lease, Leases, sum } from "./leases.ts";
import type { Ledger } from "./ledger.ts";

/** Decides who does what next in one run. It makes no outside call, so each method is atomic. */
export class Dispatcher {
  readonly grid: TaskGrid;
  readonly board: Board;
  readonly leases: Leases;
  readonly spending: Spending;
  readonly #ledger: Ledger;
  readonly #costCap: number | null;

  constructor(row: RunRow, ledger: Ledger) {
    this.grid = new TaskGrid(row);
    this.board = new Board(this.grid);
    this.leases = new Leases(this.board, row.frozen.concurrency);
    this.spending = row.status === "DONE" ? new Map() : ledger.spending();
    this.#ledger = ledger;
    this.#costCap = row.max_cost_usd;
    if (row.status === "DONE") return;
    for (const block of row.blocks.keys()) {
      for (const outcome of ledger.outcomes(block)) this.board.record(outcome);
    }
  }

  /** Gives the number of tasks that the report finished. */
  record(report: Report): number {
    if (this.#ledger.has(report.id)) return 0;
    const outcomes = report.outcomes.filter(({ task }) => this.board.isOpen(task));
    this.#ledger.add(this.grid, { ...report, outcomes });
    for (const outcome of outcomes) this.board.record({ ...outcome, report: report.id });
    for (const [model, spend] of report.spending) addSpend(this.spending, model, spend);
    return outcomes.length;
  }

  assign(lease: Lease, wanted: Map<number, number>): Assignment[] {
    let affordable = this.#affordableCalls();
    return [...wanted].flatMap(([lane, count]) => {
      const [model] = itemAt(this.grid.lanes, lane).route;
      const tasks = this.board.peek(lane, model === undefined ? count : Math.min(count, affordable));
      if (model !== undefined) {
        affordable -= tasks.length;
        const use = lease.slots.get(model);
        if (use) use.demand += tasks.length;
      }
      return tasks.map((task) => {
        this.board.lease(task);
        lease.tasks.add(task);
        return this.board.assignment(task);
      });
    });
  }

  /** Whether the stage has tasks that nobody holds, now or once their answers exist. */
  hasUnleased(stage: Stage): boolean {
    return this.board.lanes.some(
      ({ blocked, waiting }, lane) => this.#stageOf(lane) === stage && blocked + waiting > 0,
    );
  }

  /** Waiting tasks that no present consumer is about to take: those that need a message. */
  unattended(stage: Stage): number[] {
    const isAttended = this.leases.takers(stage) > 0;
    if (isAttended && this.#affordableCalls() === 0) return [];
    const tasks = this.grid.lanes.flatMap(({ route: [model] }, lane) => {
      if (this.#stageOf(lane) !== stage) return [];
      const spare = model === undefined ? 0 : this.leases.spareSlots(model);
      return this.board.peek(lane, isAttended ? spare : Math.max(1, spare));
    });
    return tasks.slice(0, PLATFORM.queueMessagesPerSend);
  }

  /** Why the run cannot go on, or cannot be called done. */
  fault(): RunError | null {
    if (this.board.isComplete) return this.#nothingScored();
    if (this.#costCap === null) return null;
    const unpriced = [...this.spending].find(([, { cost_usd }]) => cost_usd === null);
    if (unpriced) {
      const message = `Model ${unpriced[0]} did not report its token usage, so max_cost_usd cannot be enforced. Resume with max_cost_usd: null.`;
      return { code: "usage_not_reported", message };
    }
    const hasCallsToMake = this.board.lanes.some(({ waiting }, lane) => waiting > 0 && this.#isPaid(lane));
    if (this.#spent() < this.#costCap || !hasCallsToMake) return null;
    const message = `The run has spent $${this.#spent().toPrecision(3)}, which reaches its max_cost_usd of $${this.#costCap}. Resume it with a higher max_cost_usd.`;
    return { code: "cost_cap_reached", message };
  }

  #nothingScored(): RunError | null {
    for (const [lane, { succeeded, lastFailure }] of this.board.lanes.entries()) {
      if (succeeded > 0 || !lastFailure) continue;
      const { label } = itemAt(this.grid.run.arms, itemAt(this.grid.lanes, lane).arm);
      const code = lastFailure.transient ? "provider_unavailable" : "nothing_scored";
      return { code, message: `No sample of ${label} could be scored. ${lastFailure.message}` };
    }
    return null;
  }

  /** How many more calls the cap pays for at the average price so far. Until one is known, a single call. */
  #affordableCalls(): number {
    if (this.#costCap === null) return Number.POSITIVE_INFINITY;
    const calls = sum(this.spending.values(), (spend) => spend.calls);
    const spent = this.#spent();
    const leased = sum(this.board.lanes.entries(), ([lane, counts]) => (this.#isPaid(lane) ? counts.leased : 0));
    const remaining = calls === 0 ? 1 : Math.ceil((this.#costCap - spent) / (spent / calls));
    return Math.max(0, remaining - leased);
  }

  #spent(): number {
    return sum(this.spending.values(), ({ cost_usd }) => cost_usd ?? 0);
  }

  #stageOf(lane: number): Stage {
    return itemAt(this.grid.lanes, lane).stage;
  }

  #isPaid(lane: number): boolean {
    return itemAt(this.grid.lanes, lane).route.length > 0;
  }
}
