import { sum } from "../../core/stats/sum.ts";
import type { Grant, SlotUse, Sync } from "../protocol.ts";
import { STAGES, type Stage, type TaskGrid } from "../task-grid.ts";
import type { TaskStates } from "./task-states.ts";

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
export class Leases {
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
