import { AUTO, type ModelPin, type Strategy } from "../core/run/model-pin.ts";
import { KEY_VARIABLES } from "../core/secrets.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { loader, requireSameProject } from "../platform/rows.ts";
import { type RoutingPolicyRow, routingPolicies } from "../platform/schema/models.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { Tenant } from "../platform/tenant.ts";
import { findModels, type Model, unregisteredPin } from "./pins.ts";

export type RoutedProject = Pick<ProjectRow, "id" | "region" | "routing_policy_id">;

interface RouteOptions {
  /** A policy for `auto` to follow in place of the project's. */
  policyId?: string | null;
  /** Pins to take in place of the stored ones of their names. They come without keys. */
  pins?: ReadonlyMap<string, ModelPin> | undefined;
  /** The field that held the model's name. */
  param?: string;
}

export const loadRoutingPolicy = loader(routingPolicies, "routing policy");

/** The pins to try for a model's name or `auto`, in order. There is at least one, and all are in the project's region. */
export async function resolveRoute(
  tenant: Tenant,
  project: RoutedProject,
  model: string,
  options: RouteOptions = {},
): Promise<{ pins: ModelPin[]; policyId: string | null }> {
  const { models, policyId } = await resolveModels(tenant, project, model, options);
  return { pins: models.map(({ pin }) => pin), policyId };
}

export async function resolveJudge(
  tenant: Tenant,
  project: RoutedProject,
  model: string,
  { param = "judge_model", pins: given }: RouteOptions = {},
) {
  if (model === AUTO) throw invalid("A judge is never auto: its error is measured for one model. Name it.", param);
  const { pins } = await resolveRoute(tenant, project, model, { param, pins: given });
  return pins[0] as ModelPin;
}

export async function findPins(tenant: Tenant, names: string[]): Promise<Map<string, ModelPin>> {
  return new Map([...(await findModels(tenant, names))].map(([name, { pin }]) => [name, pin]));
}

/** `resolveRoute`, with the stored keys. */
export async function resolveModels(tenant: Tenant, project: RoutedProject, model: string, options: RouteOptions = {}) {
  const { policyId, pins, param = "model" } = options;
  if (model !== AUTO) {
    return {
      models: await planRoute(tenant, project, { models: [model], strategy: "ordered" }, param, pins),
      policyId: null,
    };
  }
  const id = policyId ?? project.routing_policy_id;
  if (!id)
    throw invalid(`auto needs a routing policy, and project ${project.id} has none. Set its routing_policy_id.`, param);
  const policy = await loadRoutingPolicy(tenant, id, "routing_policy_id");
  requireSameProject(policy, project.id, "routing_policy_id");
  return { models: await planRoute(tenant, project, policy, param, pins), policyId: id };
}

/** A policy's models that the project may call, in the order of its strategy. */
export async function planRoute(
  tenant: Tenant,
  { id, region }: RoutedProject,
  { models: names, strategy }: Pick<RoutingPolicyRow, "models" | "strategy">,
  param: string,
  given: RouteOptions["pins"] = new Map(),
): Promise<Model[]> {
  const toFind = names.filter((name) => !given.has(name));
  const found = toFind.length > 0 ? await findModels(tenant, toFind) : new Map<string, Model>();
  for (const [name, pin] of given) found.set(name, { pin, encryptedKey: null });
  const listed = names.map((name) => found.get(name) ?? unknownModel(name, param));
  const allowed = inRouteOrder(
    { region },
    listed.map(({ pin }) => pin),
    strategy,
  );
  if (allowed.length === 0) {
    const regions = listed.map(({ pin }) => `${pin.name} is in ${pin.region}`).join(", ");
    const message = `Project ${id} calls only models in region ${region}, and ${regions}. Use a model pinned to ${region}.`;
    throw new ApiError("residency_violation", message, param);
  }
  return allowed.map(({ name }) => found.get(name) as Model);
}

/** Those of the pins that the project may call, in the order of the strategy. */
export function inRouteOrder({ region }: Pick<RoutedProject, "region">, pins: ModelPin[], strategy: Strategy) {
  const allowed = pins.filter((pin) => region === "global" || pin.region === region);
  return strategy === "cheapest" ? allowed.sort((a, b) => listPrice(a) - listPrice(b)) : allowed;
}

/** A model without a price goes last. */
function listPrice({ price }: ModelPin): number {
  return price ? price.input + price.output : Number.MAX_VALUE;
}

function unknownModel(name: string, param: string): never {
  const maker = unregisteredPin(name)?.provider;
  const remedy = maker
    ? `Pin it under a name of your own, or set ${KEY_VARIABLES[maker]} on the server and use the default workspace`
    : "Check the name against GET /v1/models, or pin it with PUT /v1/models/{name}";
  throw new ApiError("not_found", `This workspace has no model ${JSON.stringify(name)}. ${remedy}.`, param);
}
