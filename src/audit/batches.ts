import { AUDIT_PAGE_BYTES } from "../platform/limits.ts";

export interface Sized {
  seq: number;
  bytes: number;
}

/** The leading rows that fit in one page. Rows vary in size, so a count alone would not bound the memory. */
export function firstPage(rows: Sized[]): Sized[] {
  let bytes = 0;
  const overflow = rows.findIndex((row, position) => {
    bytes += row.bytes;
    return position > 0 && bytes > AUDIT_PAGE_BYTES;
  });
  return overflow < 0 ? rows : rows.slice(0, overflow);
}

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
