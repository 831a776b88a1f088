import { DurableObject } from "cloudflare:workers";
import { and, between, eq, sql } from "drizzle-orm";
import pLimit from "p-limit";
import { AUDIT_PAGE_BYTES, AUDIT_PAGE_ROWS, CHECKPOINT_DELAY_MS } from "../core/limits.ts";
import type { Env } from "../platform/env.ts";
import { logFault } from "../platform/errors.ts";
import { newId, now, SERVER_ACTOR } from "../platform/ids.ts";
import { firstPage } from "../platform/rows.ts";
import { outbox } from "../platform/schema/tenancy.ts";
import type { Tenant } from "../platform/tenant.ts";
import { database, tenantOf } from "../platform/tenant.ts";
import { CheckpointSigner, type Inspection, type LogParts } from "./checkpoint-signer.ts";
import { type IdentifiedEvent, type RowQuery, RowStore } from "./hash-chain.ts";
import { NO_PROOFS, type ProofRequest, type Proofs, prove, TreeStore } from "./merkle-tree.ts";
import { KeyHistory, signerOf } from "./signing-keys.ts";

/** One workspace's audit log, named by the workspace's id. Every read drains the outbox first. */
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
    this.#drain = coalesce(pLimit(1), () => emptyOutbox(tenant, (events) => this.#append(events)));
    const checkpoints = new CheckpointSigner(ctx.storage, this.#log);
    const signingQueue = pLimit(1);
    this.#inspectAll = coalesce(signingQueue, () => checkpoints.inspect("all"));
    this.#inspectRecent = coalesce(signingQueue, () => checkpoints.inspect("recent"));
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

  /** Rehashes every row, signs the head, and proves what is asked against it. A damaged log gives no proofs. */
  async verify(request: ProofRequest): Promise<Inspection & Proofs> {
    await this.#drain();
    const found = await this.#inspectAll();
    if (found.problems.length > 0 || !found.checkpoint) return { ...NO_PROOFS, ...found };
    return { ...found, ...prove(this.#log.rows, this.#log.tree, found.checkpoint, request) };
  }

  /** Signs the newest rows. Until a checkpoint covers them, they could be removed unnoticed. */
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

type Log = Pick<AuditLog, "drain" | "list" | "verifierKeys" | "checkpoint" | "verify">;

/** The workspace's log. Take a new stub for each call: one that has thrown may stay broken. */
export function logOf({ env, workspaceId }: Tenant): Log {
  return env.AUDIT_LOG.getByName(workspaceId) as unknown as Log;
}

/** Moves the workspace's committed events into its log, in order. Racing calls share the work. */
export function drainOutbox(tenant: Tenant): Promise<void> {
  return logOf(tenant).drain();
}

/** A failure is only logged: the events stay in the outbox for the next drain. */
export function tryToDrainOutbox(tenant: Tenant): Promise<void> {
  return drainOutbox(tenant).catch((error) =>
    logFault("outbox_drain_failed", error, { workspace: tenant.workspaceId }),
  );
}

/** For the cron: picks up the events whose own drain was cut short. */
export async function drainAllOutboxes(env: Env): Promise<void> {
  for (const { id } of await database(env).selectDistinct({ id: outbox.workspace_id }).from(outbox)) {
    await tryToDrainOutbox(tenantOf(env, id));
  }
}

/**
 * The log's side of a drain. The runtime holds each delete until the append before it is on disk, so a crash leaves an
 * event in the outbox, in the log or in both, and the log ignores the second copy.
 */
async function emptyOutbox({ db, workspaceId }: Tenant, append: (events: IdentifiedEvent[]) => void) {
  const { seq, event_id, at, actor, type, subject, data } = outbox;
  const own = eq(outbox.workspace_id, workspaceId);
  for (let mayHaveMore = true; mayHaveMore; ) {
    const sizes = { seq, bytes: sql<number>`octet_length(${data})` };
    const waiting = await db.select(sizes).from(outbox).where(own).orderBy(seq).limit(AUDIT_PAGE_ROWS);
    const page = firstPage(waiting, AUDIT_PAGE_BYTES);
    const [first, last] = [page[0], page.at(-1)];
    if (!first || !last) return;
    const inPage = and(own, between(seq, first.seq, last.seq));
    append(await db.select({ event_id, at, actor, type, subject, data }).from(outbox).where(inPage).orderBy(seq));
    await db.delete(outbox).where(inPage);
    mayHaveMore = page.length < waiting.length || waiting.length === AUDIT_PAGE_ROWS;
  }
}

/**
 * Merges concurrent calls of `task`. Each caller gets the result of a run that starts after its call, and callers that
 * wait in `queue` together share one, so a burst of any size costs two runs.
 */
function coalesce<T>(queue: (run: () => Promise<T>) => Promise<T>, task: () => Promise<T>): () => Promise<T> {
  let waiting: Promise<T> | undefined;
  return () => {
    waiting ??= queue(() => {
      waiting = undefined;
      return task();
    });
    return waiting;
  };
}
