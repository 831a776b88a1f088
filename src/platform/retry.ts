import pRetry from "p-retry";
import { ApiError } from "./errors.ts";

/**
 * Tries a storage operation again for three to six seconds, unless it gave a definite answer such as "missing". It
 * must be safe to repeat after it took effect.
 */
export function retryStorage<T>(operation: () => Promise<T>): Promise<T> {
  return pRetry(operation, {
    retries: 6,
    minTimeout: 50,
    randomize: true,
    shouldRetry: ({ error }) => !(error instanceof ApiError),
  });
}
