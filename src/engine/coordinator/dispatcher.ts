import { stopsAt } from "../../core/gate/decide.ts";
import { PLATFORM } from "../../core/limits.ts";
import type { Tally } from "../../core/results/tally.ts";
import { Tallier } from "../../core/results/tally.ts";
import { sum } from "../../core/stats/sum.ts";
import type { Block, RunError, RunRow } from "../../platform/schema/runs.ts";
import { assembleLineage } from "../assemble.ts";
import type { Assignment, OutcomeBatch } from "../protocol.ts";
import { addSpend, type Spending } from "../protocol.ts";
import { itemAt, type Stage, TaskGrid } from "../task-grid.ts";
import { type Lease, Leases } from "./leases.ts";
import type { OutcomeStore } from "./outcome-store.ts";
import { TaskStates } from "./task-states.ts";

/** A judge that has given this many unreadable replies and no verdict is not worth paying any further. */
const HOPELESS_VERDICTS = 50;

/** Decides who does what next in one run. It makes no outside call, so each method is atomic. */
export class Dispatcher {
  readonly grid: TaskGrid;
  readonly states: TaskStates;
  readonly leases: Leases;
  readonly spending: Spending;
  readonly #store: OutcomeStore;
  readonly #costCap: number | null;
  /** Set once the run needs no more tasks: the blocks that its results cover. */
  finalBlocks: Block[] | undefined;
  /** The numbers of samples at which the run looks at its gate, then all of them. The first is the one in hand. */
  readonly #ends: number[];
  #tallier: Tallier | undefined;
  #talliedBlocks = 0;

  constructor(row: RunRow, store: OutcomeStore) {
    this.grid = new TaskGrid(row);
    this.states = new TaskStates(this.grid);
    this.leases = new Leases(this.states, this.grid.run);
    this.spending = row.status === "DONE" ? new Map() : store.spending();
    this.#store = store;
    this.#costCap = row.max_cost_usd;
    this.#ends = [...(this.grid.run.looks ?? []), this.grid.run.sample_count];
    if (row.status === "DONE") return;
    this.states.open(itemAt(this.#ends, 0));
    for (const block of row.blocks.keys()) {
      for (const outcome of store.outcomes(block)) this.states.record(outcome);
    }
    this.#advance();
  }

  /**
   * A look waits for every sample before it, and no later sample begins until it is over. So where a run stops does not
   * depend on which calls were fast, and it pays for nothing that its results leave out.
   */
  #advance(): void {
    const { grid, states } = this;
    while (!this.finalBlocks && states.doneSamples === this.#ends[0]) {
      const end = this.#ends.shift() as number;
      const blocks = grid.blocks.filter(({ first }) => first < end);
      const [next] = this.#ends;
      if (next === undefined || stopsAt(grid.run, this.#tally(blocks.length))) this.finalBlocks = blocks;
      else states.open(next);
    }
  }

  /** The first blocks that the results are sure to cover, and whose outcomes are all in. */
  get doneBlocks(): Block[] {
    const { doneSamples } = this.states;
    return this.grid.blocks.filter(({ first, count }) => first + count <= doneSamples);
  }

  #tally(blocks: number): Tally {
    this.#tallier ??= new Tallier(this.grid.run);
    for (; this.#talliedBlocks < blocks; this.#talliedBlocks++) {
      const outcomes = this.#store.outcomes(this.#talliedBlocks);
      for (const sample of assembleLineage(this.grid, this.#talliedBlocks, outcomes)) this.#tallier.add(sample);
    }
    return this.#tallier.tally();
  }

  /** Gives the number of tasks that the batch finished. */
  record(batch: OutcomeBatch): number {
    if (this.#store.has(batch.id)) return 0;
    const outcomes = batch.outcomes.filter(({ task }) => this.states.isOpen(task));
    this.#store.add(this.grid, { ...batch, outcomes });
    for (const outcome of outcomes) this.states.record({ ...outcome, report: batch.id });
    for (const [model, spend] of batch.spending) addSpend(this.spending, model, spend);
    this.#advance();
    return outcomes.length;
  }

  assign(lease: Lease, wanted: Map<number, number>): Assignment[] {
    let affordable = this.#affordableCalls();
    return [...wanted].flatMap(([lane, count]) => {
      const [model] = itemAt(this.grid.lanes, lane).route;
      const tasks = this.states.peek(lane, count).filter((task) => !this.grid.mayCost(task) || affordable-- > 0);
      if (model !== undefined) {
        const use = lease.slots.get(model);
        if (use) use.demand += tasks.length;
      }
      return tasks.map((task) => {
        this.states.lease(task);
        lease.tasks.add(task);
        return this.states.assignment(task);
      });
    });
  }

  /** Whether the stage has tasks that nobody holds, now or once their answers exist. */
  hasUnleased(stage: Stage): boolean {
    return this.states.lanes.some(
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
      return this.states.peek(lane, isAttended ? spare : Math.max(1, spare));
    });
    return tasks.slice(0, PLATFORM.queueMessagesPerSend);
  }

  /** Why the run cannot go on, or cannot be called done. */
  fault(): RunError | null {
    const nothingScored = this.#nothingScored();
    if (nothingScored || this.finalBlocks) return nothingScored;
    if (this.#costCap === null) return null;
    const unpriced = [...this.spending].find(([, { cost_usd }]) => cost_usd === null);
    if (unpriced) {
      const message = `Model ${unpriced[0]} did not report its token usage, so max_cost_usd cannot be enforced. Resume with max_cost_usd: null.`;
      return { code: "usage_not_reported", message };
    }
    const hasCallsToMake = this.states.lanes.some(({ waiting }, lane) => waiting > 0 && this.#isPaid(lane));
    if (this.#spent() < this.#costCap || !hasCallsToMake) return null;
    const message = `The run has spent $${this.#spent().toPrecision(3)}, which reaches its max_cost_usd of $${this.#costCap}. Resume it with a higher max_cost_usd.`;
    return { code: "cost_cap_reached", message };
  }

  #nothingScored(): RunError | null {
    for (const [lane, { succeeded, unreadable, lastFailure }] of this.states.lanes.entries()) {
      if (succeeded > 0 || !lastFailure || !(this.finalBlocks || unreadable >= HOPELESS_VERDICTS)) continue;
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
    const leased = sum(this.states.lanes.entries(), ([lane, counts]) => (this.#isPaid(lane) ? counts.leased : 0));
    const remaining = calls === 0 ? 1 : Math.ceil((this.#costCap - spent) / (spent / calls));
    return Math.max(0, remaining - leased);
  }

  /** A call that was cut short is taken to cost as much as the model's others. */
  #spent(): number {
    return sum(
      this.spending.values(),
      ({ cost_usd, calls, cut_short = 0 }) => (cost_usd ?? 0) * (1 + cut_short / (calls || 1)),
    );
  }

  #stageOf(lane: number): Stage {
    return itemAt(this.grid.lanes, lane).stage;
  }

  #isPaid(lane: number): boolean {
    return itemAt(this.grid.lanes, lane).route.length > 0;
  }
}
