import { DurableObject } from "cloudflare:workers";
import pLimit from "p-limit";
import { CHECKPOINT_DELAY_MS } from "../core/limits.ts";
import type { Env } from "../platform/env.ts";
import { newId, now, SERVER_ACTOR } from "../platform/ids.ts";
import { tenantOf } from "../platform/tenant.ts";
import { shared } from "./batches.ts";
import { type Inspection, type LogParts, Notary } from "./notary.ts";
import { emptyOutbox } from "./outbox.ts";
import { NO_PROOFS, type ProofRequest, type Proofs, prove } from "./proofs.ts";
import { type IdentifiedEvent, type RowQuery, RowStore } from "./row-store.ts";
import { KeyHistory, signerOf } from "./signing-keys.ts";
import { TreeStore } from "./tree-store.ts";

/** One workspace's audit log, named by the workspace's id. Every read first takes in what the outbox holds. */
export class AuditLog extends DurableObject<Env> {
  readonly #log: LogParts;
  readonly #drain: () => Promise<void>;
  readonly #inspectAll: () => Promise<Inspection>;
  readonly #inspectRecent: () => Promise<Inspection>;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    if (!ctx.id.name) throw new Error("An audit log is reached by its workspace's id.");
    const { sql, kv } = ctx.storage;
    const tenant = tenantOf(env, ctx.id.name);
    const rows = new RowStore(sql);
    this.#log = {
      tenant,
      rows,
      tree: new TreeStore(sql, rows),
      keys: new KeyHistory(kv, tenant),
      signer: signerOf(tenant),
    };
    this.#drain = shared(pLimit(1), () => emptyOutbox(tenant, (events) => this.#append(events)));
    const notary = new Notary(ctx.storage, this.#log);
    const signingTurn = pLimit(1);
    this.#inspectAll = shared(signingTurn, () => notary.inspect("all"));
    this.#inspectRecent = shared(signingTurn, () => notary.inspect("recent"));
    this.#recordRotation();
  }

  drain(): Promise<void> {
    return this.#drain();
  }

  async list(query: RowQuery) {
    await this.#drain();
    return this.#log.rows.page(query);
  }

  async verifierKeys() {
    return { verifier_key: this.#log.signer.verifierKey, previous_keys: this.#log.keys.previous() };
  }

  async checkpoint(): Promise<Inspection> {
    await this.#drain();
    return this.#inspectRecent();
  }

  /** Rehashes every row, signs the head, and proves what is asked against it. A log at fault proves nothing. */
  async verify(request: ProofRequest): Promise<Inspection & Proofs> {
    await this.#drain();
    const found = await this.#inspectAll();
    if (found.problems.length > 0 || !found.checkpoint) return { ...NO_PROOFS, ...found };
    return { ...found, ...prove(this.#log, found.checkpoint, request) };
  }

  /** Until a checkpoint covers them, the newest rows could be cut off unseen. */
  override async alarm(): Promise<void> {
    const [problem] = (await this.#inspectRecent()).problems;
    if (problem) console.error(JSON.stringify({ event: "audit_log_broken", workspace: this.ctx.id.name, ...problem }));
  }

  #append(events: IdentifiedEvent[]): void {
    this.#log.rows.append(events);
    this.ctx.waitUntil(this.#scheduleCheckpoint());
  }

  async #scheduleCheckpoint(): Promise<void> {
    const { storage } = this.ctx;
    if ((await storage.getAlarm()) === null) await storage.setAlarm(Date.now() + CHECKPOINT_DELAY_MS);
  }

  /** A change of secret restarts the object, so this runs before the new key signs anything. */
  #recordRotation(): void {
    const { keys, signer } = this.#log;
    const previous_key = keys.adopt(signer.verifierKey);
    if (previous_key === undefined) return;
    const event = {
      type: "signing_key.rotated",
      subject: signer.name,
      data: { previous_key, verifier_key: signer.verifierKey },
    };
    this.#append([{ event_id: newId("evt"), at: now(), actor: SERVER_ACTOR, ...event }]);
  }
}
