import { stopsAt } from "../../core/gate/decide.ts";
import { PLATFORM } from "../../core/limits.ts";
import type { Tally } from "../../core/results/tally.ts";
import { Tallier } from "../../core/results/tally.ts";
import type { Block, RunError, RunRow } from "../../platform/schema/runs.ts";
import { assembleLineage } from "../assemble.ts";
import type { Assignment, Grant, OutcomeBatch, SlotUse, Sync } from "../protocol.ts";
import { addSpend, type Spending } from "../protocol.ts";
import { itemAt, STAGES, type Stage, TaskGrid } from "../task-grid.ts";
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
    while (!this.finalBlocks && states.isOpenedDone) {
      const end = this.#ends.shift() as number;
      const blocks = grid.blocks.filter(({ first }) => first < end);
      const [next] = this.#ends;
      if (next === undefined || stopsAt(grid.run, this.#tally(blocks.length))) this.finalBlocks = blocks;
      else states.open(next);
    }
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

/** Counted in the watchdog's ticks and not by the clock, so that a stalled process does not expire its own leases. */
const MAX_MISSED_TICKS = 5;
const SERVER_SLOTS_PER_SUCCESS = 0.25;

export interface Lease {
  stage: Stage;
  tasks: Set<number>;
  slots: Map<string, SlotUse>;
  isTaking: boolean;
  missedTicks: number;
}

/** Which consumer holds which tasks, and how many of each model's slots. */
class Leases {
  readonly #leases = new Map<string, Lease>();
  readonly #states: TaskStates;
  readonly #concurrency: number;
  /** By model. Models at one address may share its capacity, as those of a local server do. */
  readonly #servers: Map<string, string>;
  /** For each server that was lately overloaded, the most calls at once that it seems to take. */
  readonly #serverLimits = new Map<string, number>();

  constructor(states: TaskStates, { concurrency, model_pins }: TaskGrid["run"]) {
    this.#states = states;
    this.#concurrency = concurrency;
    this.#servers = new Map(model_pins.map(({ name, base_url }) => [name, base_url ?? name]));
  }

  get size(): number {
    return this.#leases.size;
  }

  /** Leases the tasks that the consumer says it holds, and frees any others that it was given. */
  renew({ lease: id, stage, held, slots, wanted }: Sync): Lease {
    const before = this.#leases.get(id)?.tasks ?? new Set<number>();
    const tasks = new Set(held.filter((task) => before.delete(task) || this.#states.lease(task)));
    for (const task of before) this.#states.release(task);
    const lease = { stage, tasks, slots, isTaking: wanted !== null, missedTicks: 0 };
    this.#leases.set(id, lease);
    for (const [model, use] of slots) this.#adjustServerLimit(model, use);
    return lease;
  }

  get(id: string): Lease | undefined {
    return this.#leases.get(id);
  }

  end(id: string): void {
    for (const task of this.#leases.get(id)?.tasks ?? []) this.#states.release(task);
    this.#leases.delete(id);
  }

  /** Called at each tick. Says whether any lease has expired. */
  expireSilent(): boolean {
    const { size } = this;
    for (const [id, lease] of this.#leases) {
      if (++lease.missedTicks > MAX_MISSED_TICKS) this.end(id);
    }
    return this.size < size;
  }

  takers(stage: Stage): number {
    return [...this.#leases.values()].filter((lease) => lease.stage === stage && lease.isTaking).length;
  }

  /** Slots of the model that no consumer can use. */
  spareSlots(model: string): number {
    return Math.max(0, this.#concurrency - sum(this.#uses(model), ({ demand }) => demand));
  }

  /**
   * The lease's share of each model's slots. A consumer that must shrink counts as holding its old share until its
   * next sync confirms the new one, so the sum of calls in flight never passes the cap. While other consumers
   * may be unknown, no share may grow.
   */
  grantSlots(lease: Lease, { mayGrow }: { mayGrow: boolean }): Grant["slots"] {
    const cap = this.#concurrency;
    const granted: Grant["slots"] = new Map();
    for (const [model, use] of lease.slots) {
      const others = this.#uses(model).filter((other) => other !== use);
      const fairShare = Math.ceil(cap / (1 + others.filter(({ demand }) => demand > 0).length));
      const unwanted = cap - sum(others, ({ demand }) => demand);
      const entitled = use.demand === 0 ? 0 : Math.max(Math.min(use.demand, fairShare), unwanted);
      const free = cap - sum(others, ({ holding }) => holding);
      const slots = Math.max(0, Math.min(entitled, free, this.#serverShare(model, use), mayGrow ? cap : use.holding));
      use.holding = Math.max(use.holding, slots);
      granted.set(model, { count: slots, isShared: false });
    }
    for (const [model, grant] of granted) {
      const others = this.#usesOfServer(model).filter((other) => other !== lease.slots.get(model));
      grant.isShared = others.some(({ holding, demand }) => holding > 0 && demand > 0);
    }
    return granted;
  }

  /** Halves the limit at each overload, and raises it slowly until it binds no longer. */
  #adjustServerLimit(model: string, { successes, overloads }: SlotUse): void {
    const server = this.#servers.get(model) ?? model;
    let limit = (this.#serverLimits.get(server) ?? Infinity) + successes * SERVER_SLOTS_PER_SUCCESS;
    if (overloads > 0) limit = Math.min(limit, this.#demandOf(this.#usesOfServer(model))) / 2 ** overloads;
    if (limit < this.#concurrency * this.#servers.size) this.#serverLimits.set(server, Math.max(1, limit));
    else this.#serverLimits.delete(server);
  }

  /**
   * An overloaded server's slots go to one use after another, and not in equal shares. Otherwise the last use would
   * make all the calls that test a higher limit, and its samples would take all the failures.
   */
  #serverShare(model: string, use: SlotUse): number {
    const limit = Math.floor(this.#serverLimits.get(this.#servers.get(model) ?? model) ?? Infinity);
    if (limit === Infinity) return limit;
    const uses = this.#usesOfServer(model);
    const entitled = limit - this.#demandOf(uses.slice(0, uses.indexOf(use)));
    const free = limit - sum(uses, (other) => (other === use ? 0 : other.holding));
    return Math.min(use.demand, entitled, Math.max(free, use.holding));
  }

  #demandOf(uses: SlotUse[]): number {
    return sum(uses, ({ demand }) => Math.min(demand, this.#concurrency));
  }

  /** Answers come before verdicts. */
  #usesOfServer(model: string): SlotUse[] {
    const server = this.#servers.get(model);
    return STAGES.flatMap((stage) => [...this.#leases.values()].filter((lease) => lease.stage === stage))
      .flatMap(({ slots }) => [...slots])
      .flatMap(([other, use]) => (this.#servers.get(other) === server ? use : []));
  }

  #uses(model: string): SlotUse[] {
    return [...this.#leases.values()].flatMap((lease) => lease.slots.get(model) ?? []);
  }
}

function sum<T>(items: Iterable<T>, amount: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += amount(item);
  return total;
}
