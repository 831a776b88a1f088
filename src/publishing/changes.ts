// Every change to a pin or to a project's policy is committed here, so that none alters what serves a published
// template unnoticed.

import { and, eq, isNotNull, type SQL, sql } from "drizzle-orm";
import pRetry from "p-retry";
import { commit, eventWrite, type Mutation } from "../audit/commit.ts";
import { AUTO, type ModelPin } from "../core/run/model-pin.ts";
import type { Clearance, ClearedPin, Override } from "../core/schemas/serving.ts";
import { pinDigest } from "../gateway/pins.ts";
import { loadRoutings, type Routing, routeUnder, servedUnder } from "../gateway/serving.ts";
import { ApiError } from "../platform/errors.ts";
import { newId, now } from "../platform/ids.ts";
import type { RoutingPolicyRow } from "../platform/schema/models.ts";
import { templates } from "../platform/schema/publishing.ts";
import type { TemplateRow } from "../platform/template-store.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { isAmong } from "./clearance.ts";
import { guardServing } from "./guards.ts";

/** A null deletes the model, or leaves the project without a policy. */
export type Change =
  | { kind: "model"; name: string; pin: ModelPin | null }
  | { kind: "routing_policy"; projectId: string; policy: RoutingPolicyRow | null };

export const subjectOf = (change: Change) => (change.kind === "model" ? change.name : change.projectId);

/** A published template that a change would leave served by something else. */
export interface Affected {
  template: TemplateRow & { clearance: Clearance; published_version: number };
  before: Routing;
  after: Routing;
}

/** Finds few templates besides those that the change affects. A policy may hold a model that no clearance names. */
export function mayBeAffected({ workspaceId }: Tenant, change: Change): SQL {
  const followsPolicy = sql`${templates.clearance} ->> 'auto' is not null`;
  const concerned =
    change.kind === "model"
      ? sql`(${followsPolicy} or instr(${templates.clearance}, ${JSON.stringify(change.name)}))`
      : and(eq(templates.project_id, change.projectId), followsPolicy);
  return sql`${and(eq(templates.workspace_id, workspaceId), isNotNull(templates.clearance), concerned)}`;
}

function applied(routing: Routing, change: Change): Routing {
  if (change.kind === "routing_policy") return { ...routing, policy: change.policy };
  const pins = new Map(routing.pins);
  if (change.pin) pins.set(change.name, change.pin);
  else pins.delete(change.name);
  return { ...routing, pins };
}

/** Looks in the projects that have `evals_required`, and in `alsoIn`. */
export async function affectedBy(tenant: Tenant, change: Change, alsoIn: string[] = []): Promise<Affected[]> {
  const found = await tenant.db.select().from(templates).where(mayBeAffected(tenant, change)).orderBy(templates.seq);
  if (found.length === 0) return [];
  const routingOf = await loadRoutings(tenant, found, change.kind === "model" ? [] : change.policy?.models);
  return (found as Affected["template"][]).flatMap((template) => {
    const before = routingOf(template);
    if (!before.project.evals_required && !alsoIn.includes(before.project.id)) return [];
    const after = applied(before, change);
    const [was, would] = [servedUnder(template.clearance, before), servedUnder(template.clearance, after)];
    const isKept = (list: "models" | "auto_route") => was[list].every((name) => would[list].includes(name));
    return isKept("models") && isKept("auto_route") ? [] : { template, before, after };
  });
}

/**
 * The clearance under which what served before the change goes on serving after it. A pin that has not
 * passed as it would then be is marked `waived`.
 */
export function carriedOver({ template: { clearance }, before, after }: Affected, change: Change) {
  const served = servedUnder(clearance, before);
  const order = served.auto_route.length > 0 ? routeUnder(after, AUTO).map(({ name }) => name) : [];
  const auto = after.policy && order.length > 0 ? { policy_id: after.policy.id, order } : null;
  const models = served.models.filter((name) => after.pins.has(name));
  const routed = change.kind === "model" ? served.auto_route.filter((name) => order.includes(name)) : order;
  const passed = clearance.pins.filter(({ waived }) => !waived);
  const pins = [...new Set([...models, ...routed])].map((name): ClearedPin => {
    const pin = { name, digest: pinDigest(after.pins.get(name) as ModelPin) };
    return isAmong(passed, pin) ? pin : { ...pin, waived: true };
  });
  return { ...clearance, id: newId("clr"), pins, models, auto };
}

/** One statement, however many templates there are. */
export function clearanceWrite({ db }: Tenant, changed: { seq: number; clearance: Clearance }[]) {
  const rows = changed.map(({ seq, clearance }) => [seq, clearance, clearance.overrides.at(-1)?.at ?? null]);
  return db
    .update(templates)
    .set({ clearance: sql`changed.value -> 1`, overridden_at: sql`changed.value ->> 2` })
    .from(sql`json_each(${JSON.stringify(rows)}) as changed`)
    .where(eq(templates.seq, sql`changed.value ->> 0`));
}

export function overridesBesides({ overrides }: Clearance, change: Change): Override[] {
  return overrides.filter(({ kind, subject }) => kind !== change.kind || subject !== subjectOf(change));
}

const MAX_NAMED = 5;

function refusal(change: Change, affected: Affected[]): ApiError {
  const ids = affected.slice(0, MAX_NAMED).map(({ template }) => template.id);
  const more = affected.length > ids.length ? ` and ${affected.length - ids.length} more` : "";
  const remedy =
    change.kind === "model"
      ? change.pin
        ? `Stage it with PUT /v1/models/${change.name}?stage=true, run the suites with staged: true, and promote it.`
        : `Take ${change.name} out of the suites and publish again first.`
      : change.policy
        ? `Run the suites with routing_policy_id ${change.policy.id}, then POST /v1/routing_policies/${change.policy.id}/promote.`
        : "Take auto out of the suites and publish again first.";
  const message = `This would change what serves ${ids.join(", ")}${more}, published under evals_required. ${remedy} In an outage, add ?override=REASON.`;
  return new ApiError("precondition_failed", message);
}

/** A script may set the prices of several models at once, and some writer wins every round. */
const RETRIES = { retries: 10, minTimeout: 0 };

/**
 * Commits the mutation that makes the change, unless the change affects a published template. With `override`, it
 * does so then too, and flags each such template.
 */
export function commitChange(
  context: ActorContext,
  change: Change,
  override: string | undefined,
  mutation: () => Mutation | Promise<Mutation>,
): Promise<void> {
  const lostRace = new ApiError(
    "conflict",
    `${subjectOf(change)}, or what it serves, changed meanwhile. Read it again and retry.`,
  );
  async function attempt(): Promise<void> {
    const unchanged = await guardServing(context, mayBeAffected(context, change));
    const affected = await affectedBy(context, change);
    if (affected.length > 0 && override === undefined) throw refusal(change, affected);
    const { event, guard, writes = [] } = await mutation();
    const overriding =
      override === undefined || affected.length === 0 ? [] : overrideWrites(context, change, affected, override);
    await commit(context, {
      event: { ...event, data: { ...event.data, override } },
      guard: and(unchanged, guard),
      writes: [...writes, ...overriding],
      conflict: () => lostRace,
    });
  }
  return pRetry(attempt, { ...RETRIES, shouldRetry: ({ error }) => error === lostRace });
}

function overrideWrites(context: ActorContext, change: Change, affected: Affected[], reason: string) {
  const override = { kind: change.kind, subject: subjectOf(change), reason, actor: context.actor, at: now() };
  const changed = affected.map((each) => {
    const clearance = carriedOver(each, change);
    return {
      seq: each.template.seq,
      clearance: { ...clearance, overrides: [...overridesBesides(clearance, change), override] },
    };
  });
  const data = { kind: change.kind, reason, template_ids: affected.map(({ template }) => template.id) };
  return [
    clearanceWrite(context, changed),
    eventWrite(context, { type: "template.overridden", subject: override.subject, data }),
  ];
}
