import type { SlotUse, Sync } from "../protocol.ts";
import type { Stage } from "../task-grid.ts";
import type { Board } from "./board.ts";

/** Counted in the watchdog's ticks and not by the clock, so that a stalled process does not expire its own leases. */
const MAX_MISSED_TICKS = 5;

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
  readonly #board: Board;
  readonly #concurrency: number;

  constructor(board: Board, concurrency: number) {
    this.#board = board;
    this.#concurrency = concurrency;
  }

  get size(): number {
    return this.#leases.size;
  }

  /** Takes the consumer's word for what it holds, and frees whatever else it was given. */
  renew({ lease: id, stage, held, slots, wanted }: Sync): Lease {
    const before = this.#leases.get(id)?.tasks ?? new Set<number>();
    const tasks = new Set(held.filter((task) => before.delete(task) || this.#board.lease(task)));
    for (const task of before) this.#board.release(task);
    const lease = { stage, tasks, slots, isTaking: wanted !== null, missedTicks: 0 };
    this.#leases.set(id, lease);
    return lease;
  }

  get(id: string): Lease | undefined {
    return this.#leases.get(id);
  }

  end(id: string): void {
    for (const task of this.#leases.get(id)?.tasks ?? []) this.#board.release(task);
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
   * The lease's share of each model's slots. A consumer that must shrink keeps its old share on the books until its
   * next sync confirms the new one, so the sum of calls in flight never passes the cap. While other consumers
   * may be unknown, no share may grow.
   */
  grantSlots(lease: Lease, { mayGrow }: { mayGrow: boolean }): Map<string, number> {
    const cap = this.#concurrency;
    const granted = new Map<string, number>();
    for (const [model, use] of lease.slots) {
      const others = this.#uses(model).filter((other) => other !== use);
      const fairShare = Math.ceil(cap / (1 + others.filter(({ demand }) => demand > 0).length));
      const unwanted = cap - sum(others, ({ demand }) => demand);
      const entitled = use.demand === 0 ? 0 : Math.max(Math.min(use.demand, fairShare), unwanted);
      const free = cap - sum(others, ({ holding }) => holding);
      const slots = Math.max(0, Math.min(entitled, free, mayGrow ? cap : use.holding));
      use.holding = Math.max(use.holding, slots);
      granted.set(model, slots);
    }
    return granted;
  }

  #uses(model: string): SlotUse[] {
    return [...this.#leases.values()].flatMap((lease) => lease.slots.get(model) ?? []);
  }
}

export function sum<T>(items: Iterable<T>, amount: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += amount(item);
  return total;
}
