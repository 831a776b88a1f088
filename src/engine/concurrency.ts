/** Lets any number of waiters sleep until something happens or their time is up. */
export class Signal {
  readonly #waiters = new Set<() => void>();

  wait(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.#waiters.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, ms);
      this.#waiters.add(wake);
    });
  }

  notify(): void {
    for (const wake of this.#waiters) wake();
  }
}

interface Waiter {
  weight: number;
  admit(): void;
  refuse(reason: unknown): void;
}

/** A first-come, first-served limit on a quantity in use. Unlike a library's, it can shrink to nothing and close. */
export class Semaphore {
  inUse = 0;
  #limit: number;
  #waiters: Waiter[] = [];
  #closed: { reason: unknown } | undefined;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get waiting(): number {
    return this.#waiters.length;
  }

  get limit(): number {
    return this.#limit;
  }

  set limit(limit: number) {
    this.#limit = limit;
    this.#admitWaiters();
  }

  acquire(weight = 1): Promise<void> {
    if (this.#closed) return Promise.reject(this.#closed.reason);
    if (this.#waiters.length > 0 || this.inUse + weight > this.#limit)
      return new Promise((admit, refuse) => this.#waiters.push({ weight, admit, refuse }));
    this.inUse += weight;
    return Promise.resolve();
  }

  release(weight = 1): void {
    this.inUse -= weight;
    this.#admitWaiters();
  }

  /** Refuses everyone who waits, now or later. */
  close(reason: unknown): void {
    this.#closed = { reason };
    for (const waiter of this.#waiters.splice(0)) waiter.refuse(reason);
  }

  #admitWaiters(): void {
    for (let next = this.#waiters[0]; next && this.inUse + next.weight <= this.#limit; next = this.#waiters[0]) {
      this.#waiters.shift();
      this.inUse += next.weight;
      next.admit();
    }
  }
}
