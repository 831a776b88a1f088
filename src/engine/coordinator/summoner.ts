import { logFault } from "../../platform/errors.ts";
import { STAGES, type Stage } from "../task-grid.ts";
import type { Dispatcher } from "./dispatcher.ts";
import type { RunState } from "./run-state.ts";
import { refOf } from "./stub.ts";

const RESEND_AFTER_MS = 5000;

/** Sends the queue messages that bring consumers. Nobody waits for a send: a lost one is simply repeated. */
export class Summoner {
  readonly #state: RunState;
  /** A resume brings a new dispatcher, whose messages need not wait for the old one's. */
  readonly #lastSent = new Map<Stage, { at: number; by: Dispatcher }>();

  constructor(state: RunState) {
    this.#state = state;
  }

  /** For every stage that could use a consumer, or one more. */
  summon(): void {
    for (const stage of STAGES) this.#send(stage);
  }

  /** For the stages that have no consumer at all. */
  summonFirst(): void {
    for (const stage of STAGES) if (this.#state.dispatcher.leases.takers(stage) === 0) this.#send(stage);
  }

  /** The last messages did bring a consumer, and it is leaving, so the next need not wait. */
  handOver(stage: Stage): void {
    this.#lastSent.delete(stage);
  }

  #send(stage: Stage): void {
    const { dispatcher, isWorking, row, tenant } = this.#state;
    const last = this.#lastSent.get(stage);
    if (!isWorking || (last?.by === dispatcher && Date.now() - last.at < RESEND_AFTER_MS)) return;
    const messages = dispatcher.unattended(stage).map((task) => ({ body: { ...refOf(row), task } }));
    if (messages.length === 0) return;
    this.#lastSent.set(stage, { at: Date.now(), by: dispatcher });
    const queue = stage === "generate" ? tenant.env.GENERATE : tenant.env.JUDGE;
    queue.sendBatch(messages).catch((error: unknown) => logFault("summons_failed", error, { run: row.id }));
  }
}
