import type { RunError } from "../../platform/schema/runs.ts";
import type { RunState } from "./run-state.ts";

/** Three times the longest that a consumer can hold a task. */
const STALLED_AFTER_MS = 45 * 60_000;
/** A longer gap between two ticks means that the server was off, which is no fault of the run. */
const LONGEST_GAP_MS = 60_000;
/** Each lost consumer may have paid for calls that are then made again. */
const MAX_LOSSES = 5;

/** Notices a run that is getting nowhere. */
export class StallDetector {
  readonly #state: RunState;
  #checkedAt = 0;
  #hasMadeHeadway = false;
  #hasLostConsumer = false;
  /** Ticks since the last headway at which a consumer had been lost. Many lost at once are one mishap. */
  #losses = 0;

  constructor(state: RunState) {
    this.#state = state;
  }

  noteHeadway(): void {
    this.#hasMadeHeadway = true;
  }

  noteLostConsumer(): void {
    this.#hasLostConsumer = true;
  }

  /** Called at each tick. The quiet time is stored, so that a coordinator that keeps crashing reaches it too. */
  check(): RunError | null {
    const { notes } = this.#state;
    const quietMs = this.#hasMadeHeadway ? 0 : notes.quietMs + Math.min(Date.now() - this.#checkedAt, LONGEST_GAP_MS);
    const losses = this.#hasMadeHeadway ? 0 : this.#losses + Number(this.#hasLostConsumer);
    if (quietMs !== notes.quietMs) this.#state.note({ quietMs });
    this.#checkedAt = Date.now();
    this.#hasMadeHeadway = false;
    this.#hasLostConsumer = false;
    this.#losses = losses % MAX_LOSSES;
    if (losses === MAX_LOSSES) {
      const message = `The run's consumers failed ${MAX_LOSSES} times in a row without finishing anything. Check the server's log and its storage, then resume the run.`;
      return { code: "consumer_failed", message };
    }
    if (quietMs < STALLED_AFTER_MS) return null;
    const message = `The run made no headway for ${STALLED_AFTER_MS / 60_000} minutes. Check the server's log and its queues, then resume it.`;
    return { code: "stalled", message };
  }
}
