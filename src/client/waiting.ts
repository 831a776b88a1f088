export interface WaitOptions<T> {
  /** Ends the wait, but not the work. `AbortSignal.timeout(ms)` makes it a time limit. */
  signal?: AbortSignal;
  /** Called with each state seen, a few times a second. */
  onProgress?(state: T): void;
}

/** The server holds each reply for this many seconds, or until the work ends. */
const HOLD_SECONDS = { quiet: 30, watched: 0.25 };

export async function longPoll<T>(
  ask: (wait: number) => Promise<T>,
  isBusy: (state: T) => boolean,
  { onProgress }: WaitOptions<T>,
): Promise<T> {
  for (;;) {
    const state = await ask(onProgress ? HOLD_SECONDS.watched : HOLD_SECONDS.quiet);
    onProgress?.(state);
    if (!isBusy(state)) return state;
  }
}

export interface StartOptions {
  signal?: AbortSignal;
  /** Default: a new one, which makes the client's own retries safe. Give one to make yours safe too. */
  idempotencyKey?: string;
}

export function startingOnce({ signal, idempotencyKey }: StartOptions) {
  // `randomUUID` is missing from pages served over plain HTTP.
  const key = idempotencyKey ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  return { signal, headers: { "idempotency-key": key } };
}
