import { Semaphore } from "../concurrency.ts";
import type { SlotUse } from "../protocol.ts";

const BACK_OFF_FACTOR = 0.7;
const RECOVERY_PER_SUCCESS = 0.25;
/** Rate-limit replies come in bursts, and a burst counts once. */
const BACK_OFF_EVERY_MS = 1000;

/** One consumer's calls in flight to one model: no more than it was granted, and fewer while the provider pushes back. */
export class ModelSlots {
  /** Tasks under way whose route starts with this model, whether or not they have reached `admit`. */
  expected = 0;
  readonly #slots = new Semaphore(0);
  /** The model's own share of the connections, then the invocation's. */
  readonly #connections: Semaphore[];
  readonly #connectionLimit: number;
  #granted = 0;
  #statedDemand = 0;
  #window = Number.POSITIVE_INFINITY;
  #backedOffAt = 0;
  #awaitingConnection = 0;

  constructor(connections: Semaphore) {
    this.#connectionLimit = connections.limit + 1;
    // One fewer than the invocation has, so that a model that sends no headers cannot shut out the others.
    this.#connections = [new Semaphore(connections.limit - 1), connections];
  }

  /** Whether calls wait for slots that the coordinator was never asked for, as a route's fallback does at first. */
  get needsFirstGrant(): boolean {
    return this.#slots.waiting > 0 && this.#granted === 0 && this.#statedDemand === 0;
  }

  set granted(slots: number) {
    this.#granted = slots;
    this.#slots.limit = Math.min(slots, Math.floor(this.#window));
  }

  /** What to tell the coordinator. */
  state(): SlotUse {
    const { inUse, waiting } = this.#slots;
    const wanted = Math.max(this.expected, inUse + waiting);
    // Slots that would only queue for a connection are better given to another consumer.
    const reach = inUse - this.#awaitingConnection + 2 * this.#connectionLimit;
    this.#statedDemand = Math.min(wanted, reach);
    return { holding: Math.max(this.#granted, inUse), demand: this.#statedDemand };
  }

  async admit(): Promise<{ responded(): void; release(): void }> {
    await this.#slots.acquire();
    const connections = [...this.#connections];
    this.#awaitingConnection++;
    for (const limit of connections) await limit.acquire();
    this.#awaitingConnection--;
    const responded = () => {
      for (const limit of connections.splice(0)) limit.release();
    };
    const release = () => {
      responded();
      this.#slots.release();
    };
    return { responded, release };
  }

  backOff(): void {
    if (Date.now() - this.#backedOffAt < BACK_OFF_EVERY_MS) return;
    this.#backedOffAt = Date.now();
    this.#resize(Math.max(1, Math.min(this.#window, this.#granted) * BACK_OFF_FACTOR));
  }

  recover(): void {
    if (this.#window < this.#granted) this.#resize(this.#window + RECOVERY_PER_SUCCESS);
  }

  close(reason: unknown): void {
    this.#slots.close(reason);
  }

  #resize(window: number): void {
    this.#window = window;
    this.granted = this.#granted;
  }
}
