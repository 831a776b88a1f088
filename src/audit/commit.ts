import { waitUntil } from "cloudflare:workers";
import { type SQL, sql } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import { ApiError } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import { outbox } from "../platform/schema/tenancy.ts";
import { noteCommit } from "../platform/settings-cache.ts";
import type { ActorContext } from "../platform/tenant.ts";
import { tryToDrainOutbox } from "./audit-log.ts";

export interface AuditEvent {
  /** Give one to find the row again. The log ignores an id that it has seen. */
  id?: string;
  type: string;
  subject: string;
  /** Ids, settings and digests. Never content. */
  data?: Record<string, unknown>;
}

export interface Mutation {
  event: AuditEvent;
  writes?: BatchItem<"sqlite">[];
  /** A condition on the state before the writes. If it is false, nothing is written. */
  guard?: SQL;
  /** What to throw when the guard is false or a unique index refuses a write. */
  conflict?: () => Error;
}

/** The one way to change state: the writes and their audit event land together, or not at all. */
export async function commit(context: ActorContext, mutation: Mutation): Promise<void> {
  await commitReturning(context, mutation);
}

/** The same, and gives the result of each write. */
export async function commitReturning(context: ActorContext, mutation: Mutation): Promise<unknown[]> {
  const { db, commitGuard, commitWrites } = context;
  const { event, writes = [], conflict } = mutation;
  const guard =
    commitGuard && mutation.guard ? sql`(${mutation.guard}) and ${commitGuard}` : (commitGuard ?? mutation.guard);
  const record = eventWrite(context, event, guard);
  try {
    const [, ...results] = await db.batch([record, ...writes, ...(commitWrites?.(event) ?? [])]);
    // The event is safe in the outbox, and is drained again before the log is read.
    waitUntil(tryToDrainOutbox(context));
    return results;
  } catch (error) {
    if (!brokeConstraint(error)) throw error;
    const cause = guard ? "was changed by another request. Read it again and retry" : "is taken. Choose another id";
    throw conflict?.() ?? new ApiError("conflict", `${event.subject} ${cause}.`);
  } finally {
    noteCommit();
  }
}

/** Put one among a mutation's writes to log a further event with it. */
export function eventWrite({ db, workspaceId, actor }: ActorContext, event: AuditEvent, guard?: SQL) {
  return db.insert(outbox).values({
    workspace_id: workspaceId,
    event_id: event.id ?? newId("evt"),
    at: now(),
    actor,
    type: event.type,
    subject: event.subject,
    data: event.data ?? {},
    guard_held: guard ? sql`case when ${guard} then 1 end` : 1,
  });
}

export function brokeConstraint(error: unknown): boolean {
  return error instanceof Error && /UNIQUE constraint failed|constraint failed: outbox\.guard_held/.test(error.message);
}
