/** Reads each item, up to `atOnce` at a time, and gives the results in order. A read from R2 is mostly a wait. */
export async function* readInOrder<Item, Result>(
  items: Iterable<Item>,
  atOnce: number,
  read: (item: Item) => Promise<Result>,
): AsyncGenerator<Result> {
  const pending: Promise<Result>[] = [];
  for (const item of items) {
    const reading = read(item);
    // Its failure is thrown in its turn, or never if the caller stops first.
    reading.catch(() => {});
    if (pending.push(reading) === atOnce) yield pending.shift() as Promise<Result>;
  }
  yield* pending;
}
