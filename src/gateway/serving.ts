// Which models may serve a published template. The gateway, the API and the checks on a change all ask here.

import { isDeepStrictEqual } from "node:util";
import { and, eq } from "drizzle-orm";
import type { Served } from "../core/report/approval.ts";
import { AUTO, type ModelPin } from "../core/run/model-pin.ts";
import type { Clearance } from "../core/schemas/serving.ts";
import { ApiError } from "../platform/errors.ts";
import { inList } from "../platform/rows.ts";
import { type RoutingPolicyRow, routingPolicies } from "../platform/schema/models.ts";
import { type ProjectRow, projects } from "../platform/schema/tenancy.ts";
import type { TemplateRow } from "../platform/template-store.ts";
import type { Tenant } from "../platform/tenant.ts";
import { pinDigest } from "./pins.ts";
import { findPins, inRouteOrder } from "./routing.ts";

/** What the names in a project's calls stand for, today or after some change. */
export interface Routing {
  project: ProjectRow;
  policy: RoutingPolicyRow | null;
  pins: ReadonlyMap<string, ModelPin>;
}

/** The pins of the route of `model` that may serve. It compares what they stand for, so a name alone gains nothing. */
export function clearedRoute(
  { pins: cleared, models, auto }: Clearance,
  model: string,
  { pins, policyId }: { pins: ModelPin[]; policyId: string | null },
): ModelPin[] {
  const route = { policy_id: policyId, order: pins.map(({ name }) => name) };
  if (!(model === AUTO ? isDeepStrictEqual(auto, route) : models.includes(model))) return [];
  return pins.filter((pin) => cleared.some(({ name, digest }) => name === pin.name && digest === pinDigest(pin)));
}

/** What `model` would try, cleared or not. */
export function routeUnder({ project, policy, pins }: Routing, model: string): ModelPin[] {
  const names = model === AUTO ? (policy?.models ?? []) : [model];
  const found = names.flatMap((name) => pins.get(name) ?? []);
  return inRouteOrder(project, found, policy?.strategy ?? "ordered");
}

export function servedUnder(clearance: Clearance, routing: Routing): Served {
  const routeOf = (model: string) =>
    clearedRoute(clearance, model, { pins: routeUnder(routing, model), policyId: routing.policy?.id ?? null });
  return {
    models: [...clearance.models, AUTO].filter((model) => routeOf(model).length > 0),
    auto_route: routeOf(AUTO).map(({ name }) => name),
  };
}

/** Gives today's routing of each template's project, in three queries. Its pins include those called `alsoNamed`. */
export async function loadRoutings(
  tenant: Tenant,
  templates: Pick<TemplateRow, "project_id" | "clearance">[],
  alsoNamed: string[] = [],
): Promise<(template: Pick<TemplateRow, "project_id">) => Routing> {
  const { db, workspaceId } = tenant;
  const projectIds = [...new Set(templates.map(({ project_id }) => project_id))];
  const owners = await db
    .select()
    .from(projects)
    .where(and(eq(projects.workspace_id, workspaceId), inList(projects.id, projectIds)));
  const policyIds = owners.flatMap(({ routing_policy_id }) => routing_policy_id ?? []);
  const policies = await db
    .select()
    .from(routingPolicies)
    .where(and(eq(routingPolicies.workspace_id, workspaceId), inList(routingPolicies.id, policyIds)));
  const named = [...templates.map(({ clearance }) => clearance), ...policies].flatMap((each) => each?.models ?? []);
  const pins = await findPins(tenant, [...new Set([...named, ...alsoNamed])]);
  const policyOf = new Map(policies.map((policy) => [policy.project_id, policy]));
  const routings = new Map(
    owners.map((project) => [project.id, { project, policy: policyOf.get(project.id) ?? null, pins }]),
  );
  return ({ project_id }) => routings.get(project_id) as Routing;
}

export async function loadRouting(tenant: Tenant, template: TemplateRow, alsoNamed?: string[]): Promise<Routing> {
  return (await loadRoutings(tenant, [template], alsoNamed))(template);
}

/** The refusal of a call whose model may not serve the template. */
export async function notCleared(tenant: Tenant, template: TemplateRow, model: string): Promise<ApiError> {
  const { id, clearance, published_version } = template;
  const usable = clearance ? servedUnder(clearance, await loadRouting(tenant, template)).models : [];
  const choice = usable.length > 0 ? `Use ${usable.join(" or ")}, or run` : "No model may serve it now. Run";
  const message = `Version ${published_version} of ${id} has not passed its suites with ${model}, as that is set up today, and the project has evals_required. ${choice} the suites with ${model} and publish again.`;
  return new ApiError("precondition_failed", message, "model");
}
