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
