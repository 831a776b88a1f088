// On Cloudflare a read or a write of R2 is mostly a wait, so a long series of them has a few under way at once.

/** Reads each item, up to `atOnce` at a time, and gives the results in order. */
export async function* readInOrder<Item, Result>(
  items: Iterable<Item>,
  atOnce: number,
  read: (item: Item) => Promise<Result>,
): AsyncGenerator<Result> {
  const pending: Promise<Result>[] = [];
  for (const item of items) {
    if (pending.push(handledLater(read(item))) === atOnce) yield pending.shift() as Promise<Result>;
  }
  yield* pending;
}

/** Writes each item, up to `atOnce` at a time. However it ends, no write is then in flight, so a clean-up finds them all. */
export async function writeEach<Item>(
  items: AsyncIterable<Item> | Iterable<Item>,
  atOnce: number,
  write: (item: Item) => Promise<void>,
): Promise<void> {
  const pending: Promise<void>[] = [];
  try {
    for await (const item of items) {
      if (pending.push(handledLater(write(item))) === atOnce) await pending.shift();
    }
    await Promise.all(pending);
  } finally {
    await Promise.allSettled(pending);
  }
}

/** Its failure is thrown in its turn, or never if the caller stops first. */
function handledLater<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}
