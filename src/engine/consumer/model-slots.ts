import { Semaphore } from "../concurrency.ts";
import type { SlotUse } from "../protocol.ts";

const BACK_OFF_FACTOR = 0.7;
const RECOVERY_PER_SUCCESS = 0.25;
/** Rate-limit replies come in bursts, and a burst counts once. */
const BACK_OFF_EVERY_MS = 1000;
/** A request that had the server to itself after this share of its time was not held up by the run's other calls. */
const HEAD_START = 0.1;

/** Beyond the calls in flight, this share of tasks have their prompt in hand for the next free slot. */
const READY_SHARE = 0.5;

/** One request's hold on a slot. */
export interface Ticket {
  release(): void;
  /** Call it if the request failed as those to an overloaded server do. Says whether the run was crowding the server. */
  noteOverload(): boolean;
}

/** One consumer's calls in flight to one model: no more than it was granted, and fewer while the provider pushes back. */
export class ModelSlots {
  /** Tasks under way that will call this model next, whether or not they have reached `admit`. */
  expected = 0;
  /** Requests that have been sent and have not ended. */
  inFlight = 0;
  readonly #slots = new Semaphore(0);
  /** Tasks that are under way and not waiting to try again. The others that are leased take no memory yet. */
  readonly #turns: Semaphore;
  #granted = 0;
  #statedDemand = 0;
  /** The most calls at once that the model's rate limit seems to allow. */
  #window = Number.POSITIVE_INFINITY;
  #backedOffAt = 0;
  /** Whether the coordinator last said that another model or consumer of the run is calling the same server. */
  #isShared = false;
  /** When the run last had several calls at the server. */
  #crowdedAt = Number.NEGATIVE_INFINITY;
  /** Rises with each overload, so that the requests that were in flight together count as one. */
  #round = 0;
  #unreported = { successes: 0, overloads: 0 };

  constructor(concurrency: number) {
    this.#turns = new Semaphore(Math.ceil(concurrency * (1 + READY_SHARE)));
  }

  /** After an overload, or when calls wait for slots that were never asked for, as a route's fallback does at first. */
  get needsGrant(): boolean {
    const isUnasked = this.#slots.waiting > 0 && this.#granted === 0 && this.#statedDemand === 0;
    return isUnasked || this.#unreported.overloads > 0;
  }

  grant(slots: number, isShared: boolean): void {
    if (this.#isShared) this.#crowdedAt = Date.now();
    this.#isShared = isShared;
    // A grant that crossed with an overload does not allow for it.
    this.#setGranted(this.#unreported.overloads > 0 ? Math.min(slots, this.#granted) : slots);
  }

  /** What to tell the coordinator. */
  state(): SlotUse {
    const { inUse, waiting } = this.#slots;
    this.#statedDemand = Math.max(this.expected, inUse + waiting);
    const use = { holding: Math.max(this.#granted, inUse), demand: this.#statedDemand, ...this.#unreported };
    this.#unreported = { successes: 0, overloads: 0 };
    return use;
  }

  /** Waits until a task may begin. Call `endTurn` when it is over. */
  takeTurn(): Promise<void> {
    return this.#turns.acquire();
  }

  endTurn(): void {
    this.#turns.release();
  }

  /** Lets another task begin while this one needs no slot. */
  async stepAside<T>(wait: Promise<T>): Promise<T> {
    this.#turns.limit++;
    try {
      return await wait;
    } finally {
      this.#turns.limit--;
    }
  }

  async admit(): Promise<Ticket> {
    await this.#slots.acquire();
    const [startedAt, round] = [Date.now(), this.#round];
    let [inFlightAtEnd, wasCrowded] = [0, false];
    this.inFlight++;
    const release = () => {
      inFlightAtEnd = this.inFlight--;
      if (inFlightAtEnd > 1 || this.#isShared) this.#crowdedAt = Date.now();
      wasCrowded = this.#crowdedAt >= startedAt + HEAD_START * (Date.now() - startedAt);
      this.#slots.release();
    };
    const noteOverload = () => {
      if (wasCrowded && round === this.#round) {
        this.#round++;
        this.#unreported.overloads++;
        this.#setGranted(Math.min(this.#granted, inFlightAtEnd) >> 1);
      }
      return wasCrowded;
    };
    return { release, noteOverload };
  }

  noteRateLimit(): void {
    if (Date.now() - this.#backedOffAt < BACK_OFF_EVERY_MS) return;
    this.#backedOffAt = Date.now();
    this.#window = Math.max(1, Math.min(this.#window, this.#granted) * BACK_OFF_FACTOR);
    this.#setGranted(this.#granted);
  }

  noteSuccess(): void {
    this.#unreported.successes++;
    if (this.#window >= this.#granted) return;
    this.#window += RECOVERY_PER_SUCCESS;
    this.#setGranted(this.#granted);
  }

  /** Refuses the tasks that have not begun. */
  closeTurns(reason: unknown): void {
    this.#turns.close(reason);
  }

  close(reason: unknown): void {
    this.closeTurns(reason);
    this.#slots.close(reason);
  }

  #setGranted(slots: number): void {
    this.#granted = slots;
    this.#slots.limit = Math.min(slots, Math.floor(this.#window));
  }
}
