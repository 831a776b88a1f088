import type { Env } from "../../platform/env.ts";
import { logFault } from "../../platform/log.ts";
import { tenantOf } from "../../platform/tenant.ts";
import { coordinatorOf, refOf } from "../coordinator/stub.ts";
import { persistently } from "../persistently.ts";
import type { Stage } from "../plan.ts";
import type { TaskMessage } from "../protocol.ts";
import { loadRun, type RunRef } from "../run-row.ts";
import { Signal } from "../signal.ts";
import { runningRuns } from "../upkeep.ts";
import { workOn } from "./session.ts";
import { Shift } from "./shift.ts";

/** One query each time, which over a shift's four minutes stays inside D1's 1,000 an invocation. */
const LOOK_AROUND_MS = 500;
const MAX_RUNS_ADOPTED = 32;

const keyOf = ({ workspace_id, id }: RunRef) => `${workspace_id}/${id}`;

export async function consume(batch: MessageBatch<TaskMessage>, env: Env): Promise<void> {
  if (batch.queue.endsWith("-dead-letter")) {
    for (const { body } of batch.messages) await coordinatorOf(env, body).deadLetter(body);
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
  /** Left to their own messages, whose retries are counted. */
  readonly #failed = new Set<string>();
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
    for (const run of running) {
      if (this.#working.size < MAX_RUNS_ADOPTED) void this.#join(run);
    }
  }

  async #join(run: RunRef): Promise<void> {
    const key = keyOf(run);
    if (this.#working.has(key) || this.#failed.has(key)) return;
    this.#working.add(key);
    const tenant = tenantOf(this.#env, run.workspace_id);
    const isNeeded = () => persistently(() => coordinatorOf(this.#env, run).needsConsumer(run, this.#stage));
    try {
      if (await isNeeded())
        await workOn(tenant, await persistently(() => loadRun(tenant, run.id)), this.#stage, this.#shift);
    } catch (error) {
      logFault("consumer_failed", error, { run: run.id, stage: this.#stage });
      this.#failed.add(key);
    }
    this.#working.delete(key);
    if (this.#working.size === 0) this.#idle.notify();
  }
}
