import pRetry from "p-retry";

/** Tries a storage operation again for about six seconds. It must be safe to repeat after it took effect. */
export function persistently<T>(operation: () => Promise<T>): Promise<T> {
  return pRetry(operation, { retries: 6, minTimeout: 50, randomize: true });
}
