// A staged pin waits beside the live one. Only a staged run calls it.

import { and, eq, isNotNull } from "drizzle-orm";
import { commit, type Mutation } from "../audit/commit.ts";
import { digestOf } from "../core/digest.ts";
import { stagedEventId } from "../core/report/approval.ts";
import type { ModelPin } from "../core/run/model-pin.ts";
import type { StagedPin } from "../core/schemas/models.ts";
import { isSameDestination, type NewPin, nextRevision, pinDigest, pinning, toPin } from "../gateway/pins.ts";
import { ApiError } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import { findRow, inList, rowExists } from "../platform/rows.ts";
import { type ModelRow, models } from "../platform/schema/models.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";

export const isUnchanged = ({ seq, revision }: ModelRow) =>
  rowExists(models, eq(models.seq, seq), eq(models.revision, revision));

export function setStaged(
  { db }: Tenant,
  { seq }: ModelRow,
  staged: StagedPin | null,
  staged_key: string | null = null,
) {
  return db.update(models).set({ staged, staged_key, revision: nextRevision }).where(eq(models.seq, seq));
}

export async function stage(context: ActorContext, { pin, encryptedKey }: NewPin): Promise<void> {
  const row = await findRow(context, models, pin.name);
  if (!row) {
    const message = `This workspace has no model ${JSON.stringify(pin.name)}, so nothing is served by it. Pin it without ?stage=true.`;
    throw new ApiError("not_found", message);
  }
  const earlier = row.staged;
  if (encryptedKey === undefined && digestOf(earlier?.pin) === digestOf(pin)) return;
  const keepsStagedKey = encryptedKey === undefined && earlier?.api_key_changed && isSameDestination(earlier.pin, pin);
  const key = keepsStagedKey ? row.staged_key : encryptedKey;
  const [id, staged_at, api_key_changed] = [newId("stg"), now(), key !== undefined];
  const since = earlier && pinDigest(earlier.pin) === pinDigest(pin) ? earlier.since : staged_at;
  await commit(context, {
    event: {
      id: stagedEventId(id),
      type: "model.staged",
      subject: pin.name,
      data: { staged_id: id, pin, api_key_changed },
    },
    guard: isUnchanged(row),
    writes: [setStaged(context, row, { id, pin, actor: context.actor, staged_at, since, api_key_changed }, key)],
  });
}

/**
 * Replaces the live pin. If that was the staged one, it may have failed ordinary runs while it served, so its staged
 * runs stop counting.
 */
export async function repinning(context: ActorContext, next: NewPin): Promise<Mutation> {
  const mutation = pinning(context, next);
  const row = await findRow(context, models, next.pin.name);
  if (!row?.staged) return mutation;
  const [live, staged, coming] = [toPin(row), row.staged.pin, next.pin].map(pinDigest);
  if (staged !== live || staged === coming) return mutation;
  const restaging = setStaged(context, row, { ...row.staged, since: now() }, row.staged_key);
  return { ...mutation, guard: isUnchanged(row), writes: [...(mutation.writes ?? []), restaging] };
}

export function requireStaged({ id, staged }: ModelRow): StagedPin {
  if (staged) return staged;
  throw new ApiError("conflict", `Model ${id} has no staged change. Stage one with PUT /v1/models/${id}?stage=true.`);
}

export async function unstage(context: ActorContext, row: ModelRow): Promise<void> {
  await commit(context, {
    event: { type: "model.unstaged", subject: row.id, data: { staged_id: requireStaged(row).id } },
    guard: isUnchanged(row),
    writes: [setStaged(context, row, null)],
  });
}

/** The staged pins of those of these models that have one. */
export async function findStagedPins(tenant: Tenant, names: string[]): Promise<ModelPin[]> {
  const rows = await tenant.db
    .select({ staged: models.staged })
    .from(models)
    .where(and(eq(models.workspace_id, tenant.workspaceId), inList(models.id, names), isNotNull(models.staged)));
  return rows.flatMap(({ staged }) => staged?.pin ?? []);
}
