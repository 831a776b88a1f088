import type { Env } from "../../platform/env.ts";
import { logFault } from "../../platform/errors.ts";
import { retryStorage } from "../../platform/retry.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { tenantOf } from "../../platform/tenant.ts";
import { Signal } from "../concurrency.ts";
import type { Grant, OutcomeBatch, Sync, TaskMessage } from "../protocol.ts";
import { coordinatorOf, refOf } from "../protocol.ts";
import { runningRuns } from "../recovery.ts";
import { loadRun, type RunRef } from "../run-row.ts";
import type { Stage } from "../task-grid.ts";
import { InvocationBudget } from "./invocation-budget.ts";
import type { ModelCaller } from "./model-caller.ts";
import { openTaskContext, type TaskContext } from "./task-context.ts";
import { Prefetcher, TaskRunner } from "./task-runner.ts";

/** One query each time, which over four minutes stays inside D1's 1,000 an invocation. */
const FIND_RUNS_EVERY_MS = 500;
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
  readonly #budget: InvocationBudget;
  readonly #working = new Set<string>();
  /** Runs that made this consumer fail. Their messages are retried, and in the end dead-lettered. */
  readonly #failed = new Set<string>();
  /** When each running run may next be joined, by run and count of resumes. */
  #rests = new Map<string, { until: number }>();
  readonly #idle = new Signal();

  constructor(env: Env, stage: Stage) {
    this.#env = env;
    this.#stage = stage;
    this.#budget = new InvocationBudget(env);
  }

  async run(messages: readonly Message<TaskMessage>[]): Promise<void> {
    for (const { body } of messages) void this.#join(refOf(body));
    while (this.#working.size > 0) {
      await this.#idle.wait(FIND_RUNS_EVERY_MS);
      if (this.#working.size > 0 && this.#budget.isTaking) await this.#adopt();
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
      if (Date.now() < rest.until || !this.#budget.hasRoomForRun(this.#working.size)) continue;
      void this.#join(run, () => {
        rest.until = Date.now() + REST_MS;
      });
    }
    this.#rests = rests;
  }

  async #join(run: RunRef, onNoWork?: () => void): Promise<void> {
    const key = keyOf(run);
    if (this.#working.has(key)) return;
    this.#working.add(key);
    try {
      if (!(await this.#workIfNeeded(run))) onNoWork?.();
    } catch (error) {
      logFault("consumer_failed", error, { run: run.id, stage: this.#stage });
      this.#failed.add(key);
      onNoWork?.();
    }
    this.#working.delete(key);
    if (this.#working.size === 0) this.#idle.notify();
  }

  async #workIfNeeded(run: RunRef): Promise<boolean> {
    const [stage, budget] = [this.#stage, this.#budget];
    if (!(await retryStorage(() => coordinatorOf(this.#env, run).needsConsumer(run, stage)))) return false;
    const tenant = tenantOf(this.#env, run.workspace_id);
    budget.countRun();
    const row = await retryStorage(() => loadRun(tenant, run.id));
    await new SyncLoop({ tenant, row, stage, budget }, await openTaskContext(tenant, row, stage, budget)).run();
    return true;
  }
}

// Slow models report less often, which saves writes and delays them by a smaller share.
const MIN_SYNC_MS = 100;
const MAX_SYNC_MS = 1000;
/** No call starts once a sync has taken this long, since after ten seconds the coordinator may give the slots away. */
const SYNC_OVERDUE_MS = 8000;

interface Setting {
  tenant: Tenant;
  row: RunRow;
  stage: Stage;
  budget: InvocationBudget;
}

/**
 * Works on one stage of one run: it reports finished tasks to the coordinator and starts those that it is granted,
 * until none is left or the invocation's budget is spent.
 */
class SyncLoop {
  readonly #setting: Setting;
  readonly #lease = crypto.randomUUID();
  readonly #models: ModelCaller;
  readonly #prefetcher: Prefetcher;
  readonly #runner: TaskRunner;
  readonly #syncDue = new Signal();
  #order: Grant["order"] = "work";
  #lastSync: Sync | undefined;

  constructor(setting: Setting, context: TaskContext) {
    const onChange = () => this.#isSyncDue && this.#syncDue.notify();
    this.#setting = setting;
    this.#models = context.models;
    this.#models.onChange = onChange;
    this.#prefetcher = new Prefetcher(context.grid, setting.stage);
    this.#runner = new TaskRunner({ context, prefetcher: this.#prefetcher, bytes: setting.budget.bytes, onChange });
  }

  async run(): Promise<void> {
    try {
      while (this.#applyGrant(await this.#sync())) {
        if (!this.#isSyncDue) await this.#syncDue.wait(this.#intervalMs);
      }
    } finally {
      this.#runner.close();
    }
    await this.#reportLastSpending();
    if (this.#runner.crash) throw this.#runner.crash.error;
  }

  /** After a cancel nothing more is stored, but the calls that were under way must still be counted. */
  async #reportLastSpending(): Promise<void> {
    const spending = this.#models.takeSpending();
    if (spending.size === 0) return;
    const { tenant, row } = this.#setting;
    const sync = { ...this.#describeState({ id: crypto.randomUUID(), outcomes: [], spending }), held: [] };
    await retryStorage(() => coordinatorOf(tenant.env, row).sync(sync));
  }

  async #sync(): Promise<Grant> {
    const { tenant, row, budget } = this.#setting;
    // The queue may deliver nothing else until this consumer returns.
    if (!budget.isTaking) this.#models.windDown();
    if (budget.isOver) this.#models.abort();
    const pause = setTimeout(() => this.#models.grant(new Map()), SYNC_OVERDUE_MS);
    try {
      const sync = this.#describeState(await this.#runner.takeBatch());
      this.#lastSync = sync;
      return await retryStorage(() => coordinatorOf(tenant.env, row).sync(sync));
    } finally {
      clearTimeout(pause);
    }
  }

  #describeState(batch: OutcomeBatch | null): Sync {
    const { row, stage } = this.#setting;
    const { held, crash } = this.#runner;
    if (held.size === 0) this.#models.grant(new Map());
    return {
      ...{ run: refOf(row), lease: this.#lease, stage, resumes: row.resumes, batch },
      held: [...held],
      slots: new Map([...this.#models.slots].map(([model, slots]) => [model, slots.state()])),
      wanted: this.#isTaking ? this.#prefetcher.wanted(this.#intervalMs) : null,
      fault: this.#models.fault,
      hasCrashed: crash !== undefined,
    };
  }

  /** Says whether the loop goes on. */
  #applyGrant({ order, assignments, slots }: Grant): boolean {
    this.#order = order;
    if (order === "abort" || (order !== "work" && this.#lastSync?.held.length === 0)) return false;
    if (order === "halt") this.#models.halt();
    this.#models.grant(slots);
    for (const assignment of assignments) void this.#runner.perform(assignment);
    this.#setting.budget.countSync(assignments.length);
    return true;
  }

  get #isTaking(): boolean {
    return this.#order === "work" && this.#setting.budget.isTaking && !this.#models.isHalted;
  }

  /** Computed from the state, so that a change during a sync is not missed. */
  get #isSyncDue(): boolean {
    const hasNewFault = this.#models.fault !== this.#lastSync?.fault;
    const needsTasks = this.#isTaking && this.#prefetcher.isRunningLow;
    return this.#runner.isReadyToReport || hasNewFault || needsTasks || this.#models.needsSlots;
  }

  get #intervalMs(): number {
    return Math.min(MAX_SYNC_MS, Math.max(MIN_SYNC_MS, this.#models.latencyMs / 2));
  }
}
