import { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { commit } from "../audit/commit.ts";
import { MAX_POLICY_MODELS } from "../core/limits.ts";
import { Strategy } from "../core/run/model-pin.ts";
import { chosenId, listOf, Name, ProjectId, ProjectPageQuery, resource } from "../core/schemas/fields.ts";
import { loadRoutingPolicy, planRoute } from "../gateway/routing.ts";
import { newId, now } from "../platform/ids.ts";
import { listRows, matching } from "../platform/rows.ts";
import { routingPolicies } from "../platform/schema/models.ts";
import { loadProject } from "../platform/tenant.ts";
import { route } from "./http/route.ts";
import { promotionRoutes } from "./promotions.ts";

const Ordering = Strategy.describe("`cheapest` orders by input plus output price, unpriced models last.");

const NewPolicy = z.strictObject({
  id: chosenId("rtp"),
  project_id: ProjectId,
  models: z
    .array(Name)
    .min(1)
    .max(MAX_POLICY_MODELS)
    .refine((names) => new Set(names).size === names.length, "Must name each model once"),
  strategy: Ordering.default("ordered"),
});

const Policy = resource("assay.routing_policy")
  .extend({ project_id: z.string(), models: z.array(z.string()), strategy: Ordering })
  .meta({ id: "RoutingPolicy" });

function present({ id, created_at, project_id, models, strategy }: Omit<z.infer<typeof Policy>, "object">) {
  return { id, object: "assay.routing_policy" as const, created_at, project_id, models, strategy };
}

const show = async (caller: Caller, id: string) => present(await loadRoutingPolicy(caller, id));

export const routingPolicyRoutes = [
  route(
    {
      method: "post",
      path: "/v1/routing_policies",
      summary: "Create a routing policy",
      idempotent: true,
      scope: "admin",
      body: NewPolicy,
      status: 201,
      response: Policy,
    },
    async ({ caller, body: { id = newId("rtp"), ...policy } }) => {
      await planRoute(caller, await loadProject(caller, policy.project_id, "project_id"), policy, "models");
      const row = { ...policy, id, workspace_id: caller.workspaceId, created_at: now(), created_by: caller.actor };
      await commit(caller, {
        event: { type: "routing_policy.created", subject: id, data: policy },
        writes: [caller.db.insert(routingPolicies).values(row)],
      });
      return present(row);
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/routing_policies",
      summary: "List routing policies",
      scope: "evals:read",
      query: ProjectPageQuery,
      response: listOf(Policy),
    },
    ({ caller, query }) => {
      const inProject = matching(routingPolicies.project_id, query.project_id);
      return listRows(caller, routingPolicies, query, (rows) => rows.map(present), inProject);
    },
  ),
  route(
    {
      method: "get",
      path: "/v1/routing_policies/{id}",
      summary: "Get a routing policy",
      scope: "evals:read",
      response: Policy,
    },
    ({ caller, params }) => show(caller, params.id),
  ),
  ...promotionRoutes({
    kind: "routing_policy",
    path: "/v1/routing_policies/{id}",
    noun: "a routing policy",
    response: Policy,
    show,
  }),
];
