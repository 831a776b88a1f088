/** Lets waiting requests in, so that a long pass over the log never holds up an append. */
export function giveWay(): Promise<void> {
  return scheduler.wait(0);
}

/**
 * Shares the runs of `task` among its callers. A caller gets the result of a run that starts after its call, and all
 * who wait for `turn` get the same one, so a burst of any size costs two runs.
 */
export function shared<T>(turn: (run: () => Promise<T>) => Promise<T>, task: () => Promise<T>): () => Promise<T> {
  let waiting: Promise<T> | undefined;
  return () => {
    waiting ??= turn(() => {
      waiting = undefined;
      return task();
    });
    return waiting;
  };
}
