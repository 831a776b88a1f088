import type { Env } from "../../platform/env.ts";
import { logFault } from "../../platform/errors.ts";
import { retryStorage } from "../../platform/retry.ts";
import { tenantOf } from "../../platform/tenant.ts";
import { coordinatorOf, refOf } from "../coordinator/stub.ts";
import type { TaskMessage } from "../protocol.ts";
import { runningRuns } from "../recovery.ts";
import { loadRun, type RunRef } from "../run-row.ts";
import { Signal } from "../signal.ts";
import type { Stage } from "../task-grid.ts";
import { workOn } from "./session.ts";
import { Shift } from "./shift.ts";

/** One query each time, which over a shift's four minutes stays inside D1's 1,000 an invocation. */
const LOOK_AROUND_MS = 500;
/** How long a run that needed no consumer, or made this one fail, is left alone. */
const REST_MS = 5000;

const keyOf = ({ workspace_id, id }: RunRef) => `${workspace_id}/${id}`;

export async function consume(batch: MessageBatch<TaskMessage>, env: Env): Promise<void> {
  if (batch.queue.endsWith("-dead-letter")) {
    for (const { body } of batch.messages) await retryStorage(() => coordinatorOf(env, body).deadLetter(body));
    return;
  }
  await new Consumer(env, batch.queue.endsWith("-judge") ? "judge" : "generate").run(batch.messages);
}

/**
 * Works on the runs that its messages name, and goes on to lease their other waiting tasks. The queue may deliver
 * nothing else until it returns, so it also adopts runs that start meanwhile: a small run never waits for a large one.
 */
class Consumer {
  readonly #env: Env;
  readonly #stage: Stage;
  readonly #shift: Shift;
  readonly #working = new Set<string>();
  /** Their messages are retried, and so in the end dead-lettered. */
  readonly #failed = new Set<string>();
  /** By run and count of resumes, for the runs that were running at the last look around. */
  #rests = new Map<string, { until: number }>();
  readonly #idle = new Signal();

  constructor(env: Env, stage: Stage) {
    this.#env = env;
    this.#stage = stage;
    this.#shift = new Shift(env);
  }

  async run(messages: readonly Message<TaskMessage>[]): Promise<void> {
    for (const { body } of messages) void this.#join(refOf(body));
    while (this.#working.size > 0) {
      await this.#idle.wait(LOOK_AROUND_MS);
      if (this.#working.size > 0 && this.#shift.isTaking) await this.#adopt();
    }
    for (const message of messages) {
      if (this.#failed.has(keyOf(message.body))) message.retry({ delaySeconds: 2 ** (message.attempts - 1) });
    }
  }

  async #adopt(): Promise<void> {
    const running = await runningRuns(this.#env).catch((error: unknown) => {
      logFault("adoption_failed", error);
      return [];
    });
    const rests = new Map<string, { until: number }>();
    for (const { resumes, ...run } of running) {
      const key = `${keyOf(run)}/${resumes}`;
      const rest = this.#rests.get(key) ?? { until: 0 };
      rests.set(key, rest);
      if (Date.now() < rest.until || !this.#shift.hasRoomBeside(this.#working.size)) continue;
      void this.#join(run, () => {
        rest.until = Date.now() + REST_MS;
      });
    }
    this.#rests = rests;
  }

  async #join(run: RunRef, onFruitless?: () => void): Promise<void> {
    const key = keyOf(run);
    if (this.#working.has(key)) return;
    this.#working.add(key);
    try {
      if (!(await this.#workIfNeeded(run))) onFruitless?.();
    } catch (error) {
      logFault("consumer_failed", error, { run: run.id, stage: this.#stage });
      this.#failed.add(key);
      onFruitless?.();
    }
    this.#working.delete(key);
    if (this.#working.size === 0) this.#idle.notify();
  }

  async #workIfNeeded(run: RunRef): Promise<boolean> {
    const [stage, shift] = [this.#stage, this.#shift];
    if (!(await retryStorage(() => coordinatorOf(this.#env, run).needsConsumer(run, stage)))) return false;
    const tenant = tenantOf(this.#env, run.workspace_id);
    shift.countSession();
    await workOn({ tenant, row: await retryStorage(() => loadRun(tenant, run.id)), stage, shift });
    return true;
  }
}
