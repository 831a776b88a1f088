import { PLATFORM } from "../../platform/limits.ts";
import type { SlotUse } from "../protocol.ts";
import { Semaphore } from "./semaphore.ts";

const BACK_OFF_FACTOR = 0.7;
const RECOVERY_PER_SUCCESS = 0.25;
/** Rate-limit replies come in bursts, and one burst is one signal. */
const BACK_OFF_EVERY_MS = 1000;

/** One consumer's calls in flight to one model: no more than it was granted, and fewer while the provider pushes back. */
export class ModelSlots {
  /** Tasks in hand that have not yet reached `admit`, or are between two tries. */
  expected = 0;
  readonly #slots = new Semaphore(0);
  readonly #connections: Semaphore | null;
  #granted = 0;
  #window = Number.POSITIVE_INFINITY;
  #backedOffAt = 0;
  #awaitingConnection = 0;

  constructor(connections: Semaphore | null) {
    this.#connections = connections;
  }

  get granted(): number {
    return this.#granted;
  }

  set granted(slots: number) {
    this.#granted = slots;
    this.#slots.limit = Math.min(slots, Math.floor(this.#window));
  }

  use(): SlotUse {
    const { inUse, waiting } = this.#slots;
    const wanted = Math.max(this.expected, inUse + waiting);
    // Slots that would only queue for a connection are better given to another consumer.
    const reach = inUse - this.#awaitingConnection + 2 * PLATFORM.connectionsAwaitingHeaders;
    return { holding: Math.max(this.#granted, inUse), demand: this.#connections ? Math.min(wanted, reach) : wanted };
  }

  async admit(): Promise<{ responded(): void; release(): void }> {
    await this.#slots.acquire();
    let connections = this.#connections;
    if (connections) {
      this.#awaitingConnection++;
      await connections.acquire();
      this.#awaitingConnection--;
    }
    const responded = () => {
      connections?.release();
      connections = null;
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
