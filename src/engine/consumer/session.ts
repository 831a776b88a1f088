import { retryStorage } from "../../platform/retry.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { coordinatorOf, refOf } from "../coordinator/stub.ts";
import type { Grant, Report, Sync } from "../protocol.ts";
import { Signal } from "../signal.ts";
import type { Stage } from "../task-grid.ts";
import { Hand } from "./hand.ts";
import { Intake } from "./intake.ts";
import type { ModelCaller } from "./model-caller.ts";
import type { Shift } from "./shift.ts";
import { openTaskContext, type TaskContext } from "./tasks.ts";

// Slow models report less often, which saves writes and delays them by a smaller share.
const MIN_SYNC_MS = 100;
const MAX_SYNC_MS = 1000;
/** With `MAX_SYNC_MS`, less than the ten seconds of silence after which the coordinator may give the slots away. */
const OUT_OF_TOUCH_MS = 8000;

interface Setting {
  tenant: Tenant;
  row: RunRow;
  stage: Stage;
  shift: Shift;
}

/** Works on one stage of one run until there is nothing more to do there, or the shift ends. */
export async function workOn(setting: Setting): Promise<void> {
  const context = await openTaskContext(setting.tenant, setting.row, setting.stage, setting.shift);
  await new Session(setting, context).run();
}

/** A loop of reporting finished tasks to the coordinator, and starting the tasks that it grants. */
class Session {
  readonly #setting: Setting;
  readonly #lease = crypto.randomUUID();
  readonly #models: ModelCaller;
  readonly #intake: Intake;
  readonly #hand: Hand;
  readonly #hasNews = new Signal();
  #order: Grant["order"] = "work";
  #lastSync: Sync | undefined;

  constructor(setting: Setting, context: TaskContext) {
    const onChange = () => this.#isSyncDue && this.#hasNews.notify();
    this.#setting = setting;
    this.#models = context.models;
    this.#models.onChange = onChange;
    this.#intake = new Intake(context.grid, setting.stage);
    this.#hand = new Hand({ context, intake: this.#intake, bytes: setting.shift.bytes, onChange });
  }

  async run(): Promise<void> {
    try {
      while (this.#obey(await this.#sync())) {
        if (!this.#isSyncDue) await this.#hasNews.wait(this.#intervalMs);
      }
    } finally {
      this.#hand.close();
    }
    if (this.#hand.crash) throw this.#hand.crash.error;
  }

  async #sync(): Promise<Grant> {
    const { tenant, row, shift } = this.#setting;
    if (shift.isOver) this.#models.abort();
    const pause = setTimeout(() => this.#models.grant(new Map()), OUT_OF_TOUCH_MS);
    try {
      const sync = this.#position(await this.#hand.report());
      this.#lastSync = sync;
      return await retryStorage(() => coordinatorOf(tenant.env, row).sync(sync));
    } finally {
      clearTimeout(pause);
    }
  }

  #position(report: Report | null): Sync {
    const { row, stage } = this.#setting;
    const { held, crash } = this.#hand;
    if (held.size === 0) this.#models.grant(new Map());
    return {
      ...{ run: refOf(row), lease: this.#lease, stage, resumes: row.resumes, report },
      held: [...held],
      slots: new Map([...this.#models.slots].map(([model, slots]) => [model, slots.state()])),
      wanted: this.#isTaking ? this.#intake.wanted(this.#intervalMs) : null,
      fault: this.#models.fault,
      hasCrashed: crash !== undefined,
    };
  }

  /** Says whether the session goes on. */
  #obey({ order, assignments, slots }: Grant): boolean {
    this.#order = order;
    if (order === "abort" || (order !== "work" && this.#lastSync?.held.length === 0)) return false;
    if (order === "halt") this.#models.halt();
    this.#models.grant(slots);
    for (const assignment of assignments) void this.#hand.perform(assignment);
    this.#setting.shift.countSync(assignments.length);
    return true;
  }

  get #isTaking(): boolean {
    return this.#order === "work" && this.#setting.shift.isTaking && !this.#models.isHalted;
  }

  /** A condition and not an event, so that news that comes during a sync is not missed. */
  get #isSyncDue(): boolean {
    const hasNewFault = this.#models.fault !== this.#lastSync?.fault;
    const needsTasks = this.#isTaking && this.#intake.isRunningLow;
    return this.#hand.isReadyToReport || hasNewFault || needsTasks || this.#models.needsSlots;
  }

  get #intervalMs(): number {
    return Math.min(MAX_SYNC_MS, Math.max(MIN_SYNC_MS, this.#models.latencyMs / 2));
  }
}
