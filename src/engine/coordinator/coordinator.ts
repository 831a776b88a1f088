import { DurableObject } from "cloudflare:workers";
import type { FrozenRun } from "../../core/run/frozen-run.ts";
import type { Env } from "../../platform/env.ts";
import { findRow } from "../../platform/rows.ts";
import { type Progress, runs } from "../../platform/schema/runs.ts";
import { tenantOf } from "../../platform/tenant.ts";
import type { RecordedOutcome } from "../outcome.ts";
import type { Stage } from "../plan.ts";
import type { Grant, Sync, TaskMessage } from "../protocol.ts";
import { RunFiles } from "../run-files.ts";
import { loadUncheckedRun, type RunRef } from "../run-row.ts";
import { Ledger } from "./ledger.ts";
import { Supervisor, TICK_MS } from "./supervisor.ts";

/** Longer than any request can spend creating a run. */
const ABANDONED_AFTER_MS = 60 * 60_000;

type Identity = RunRef & Pick<FrozenRun, "region">;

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
    if (isLoaded) await supervisor.refresh();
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
    return (await this.#load(run)).progress();
  }

  async untilSettled(run: RunRef, ms: number): Promise<void> {
    await (await this.#load(run)).untilSettled(ms);
  }

  async outcomes(block: number): Promise<RecordedOutcome[]> {
    return new Ledger(this.ctx.storage.sql).outcomes(block);
  }

  /** Drops the working state of a run that is done. */
  async forget(): Promise<void> {
    this.#supervisor = undefined;
    await this.ctx.storage.deleteAlarm();
    await this.ctx.storage.deleteAll();
  }

  override async alarm(): Promise<void> {
    const identity = this.ctx.storage.kv.get<Identity>("identity");
    if (!identity) return;
    const tenant = tenantOf(this.env, identity.workspace_id);
    if (!this.#supervisor && !(await findRow(tenant, runs, identity.id))) {
      const files = new RunFiles(tenant, identity);
      await files.store.deleteAll(files.root);
      return this.forget();
    }
    const supervisor = await this.#load(identity);
    await supervisor.tick();
    if (supervisor.isActive) await this.ctx.storage.setAlarm(Date.now() + (supervisor.isUrgent ? 0 : TICK_MS));
  }

  #load(run: RunRef): Promise<Supervisor> {
    const tenant = tenantOf(this.env, run.workspace_id);
    this.#supervisor ??= loadUncheckedRun(tenant, run.id)
      .then((row) => new Supervisor(tenant, row, this.ctx.storage))
      .catch((error: unknown) => {
        this.#supervisor = undefined;
        throw error;
      });
    return this.#supervisor;
  }
}
