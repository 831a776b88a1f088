import { DurableObject } from "cloudflare:workers";
import type { RunSpec } from "../../core/run/spec.ts";
import type { Env } from "../../platform/env.ts";
import { logFault } from "../../platform/errors.ts";
import { findRow } from "../../platform/rows.ts";
import { type Progress, runs } from "../../platform/schema/runs.ts";
import { tenantOf } from "../../platform/tenant.ts";
import type { Grant, RecordedOutcome, Sync, TaskMessage } from "../protocol.ts";
import { RunFiles } from "../run-files.ts";
import { loadUncheckedRun, type RunRef } from "../run-row.ts";
import type { Stage } from "../task-grid.ts";
import { Ledger } from "./ledger.ts";
import { Supervisor } from "./supervisor.ts";

/** Longer than any request can spend creating a run. */
const ABANDONED_AFTER_MS = 60 * 60_000;
const RETRY_ALARM_MS = 5000;

type Identity = RunRef & Pick<RunSpec, "region">;

/**
 * One run's Durable Object. The run's row in D1 decides its status, and this object knows what is left to do.
 * It only loads a `Supervisor` and passes calls on.
 */
export class RunCoordinator extends DurableObject<Env> {
  #supervisor: Promise<Supervisor> | undefined;

  /** Called before the run's files are written, so that they are deleted if its row never follows. */
  async expect(identity: Identity): Promise<void> {
    this.ctx.storage.kv.put("identity", identity);
    await this.ctx.storage.setAlarm(Date.now() + ABANDONED_AFTER_MS);
  }

  /** Acts on the run's row: after a start, cancel or resume, and from the cron in case one of those calls was lost. */
  async wake(run: RunRef): Promise<void> {
    const isLoaded = this.#supervisor !== undefined;
    const supervisor = await this.#load(run);
    if (isLoaded) await supervisor.state.refresh();
    await supervisor.attend();
  }

  async sync(sync: Sync): Promise<Grant> {
    return (await this.#load(sync.run)).sync(sync);
  }

  async needsConsumer(run: RunRef, stage: Stage): Promise<boolean> {
    return (await this.#load(run)).needsConsumer(stage);
  }

  async deadLetter(message: TaskMessage): Promise<void> {
    await (await this.#load(message)).deadLetter(message.task);
  }

  async progress(run: RunRef): Promise<Progress> {
    return (await this.#load(run)).state.progress;
  }

  async untilSettled(run: RunRef, ms: number): Promise<void> {
    await (await this.#load(run)).watchdog.untilSettled(ms);
  }

  async outcomes(block: number): Promise<RecordedOutcome[]> {
    return new Ledger(this.ctx.storage).outcomes(block);
  }

  /** Drops the working state, and the alarm, of a run that is done or never began. */
  async forget(): Promise<void> {
    this.#supervisor = undefined;
    await this.ctx.storage.deleteAll();
  }

  override async alarm(): Promise<void> {
    const identity = this.ctx.storage.kv.get<Identity>("identity");
    if (!identity) return;
    try {
      await this.#watch(identity);
    } catch (error) {
      // The runtime drops an alarm that keeps throwing.
      logFault("alarm_failed", error, { run: identity.id });
      await this.ctx.storage.setAlarm(Date.now() + RETRY_ALARM_MS);
    }
  }

  async #watch(identity: Identity): Promise<void> {
    const tenant = tenantOf(this.env, identity.workspace_id);
    if (this.#supervisor || (await findRow(tenant, runs, identity.id)))
      return (await this.#load(identity)).watchdog.tick();
    const files = new RunFiles(tenant, identity);
    await files.deleteAll(files.root);
    await this.forget();
  }

  #load({ workspace_id, id }: RunRef): Promise<Supervisor> {
    const tenant = tenantOf(this.env, workspace_id);
    const { kv } = this.ctx.storage;
    this.#supervisor ??= loadUncheckedRun(tenant, id)
      .then((row) => {
        // A row can land after its creation was given up, and the alarm must still find it.
        const isUnexpected = row.status === "RUNNING" && !kv.get("identity");
        if (isUnexpected) kv.put<Identity>("identity", { workspace_id, id, region: row.frozen.region });
        return new Supervisor(tenant, row, this.ctx.storage);
      })
      .catch((error: unknown) => {
        this.#supervisor = undefined;
        throw error;
      });
    return this.#supervisor;
  }
}
