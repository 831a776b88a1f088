// What differs between promoting a staged pin and promoting a routing policy.

import { eq, gte, or, sql } from "drizzle-orm";
import { digestOf } from "../core/digest.ts";
import { AUTO } from "../core/run/model-pin.ts";
import { loadModel, pinDigest, pinning, toPin } from "../gateway/pins.ts";
import { loadRoutingPolicy, planRoute } from "../gateway/routing.ts";
import { byId, rowExists } from "../platform/rows.ts";
import type { RoutingPolicyRow } from "../platform/schema/models.ts";
import { runs } from "../platform/schema/runs.ts";
import { projects } from "../platform/schema/tenancy.ts";
import { type ActorContext, loadProject } from "../platform/tenant.ts";
import type { Candidate } from "./promote.ts";
import { isUnchanged, requireStaged, setStaged } from "./staging.ts";
import { inSeries, latestRun, pinSeries, policySeries, seriesOf } from "./suites.ts";

/** Each reads the candidate that a name or an id stands for. */
export const CANDIDATES = { model: stagedModel, routing_policy: policyToAdopt };

async function stagedModel(context: ActorContext, name: string): Promise<Candidate> {
  const row = await loadModel(context, name);
  const { id: staged_id, pin, actor, since, api_key_changed } = requireStaged(row);
  const { event, writes = [] } = pinning(context, { pin, encryptedKey: api_key_changed ? row.staged_key : undefined });
  const digest = digestOf([name, pinDigest(pin)]);
  return {
    change: { kind: "model", name, pin },
    promotion: { kind: "model", subject: name, digest, from: toPin(row), to: pin, staged_id, api_key_changed },
    author: { actor, stake: "staged this pin" },
    mutation: {
      event: { ...event, type: "model.promoted" },
      guard: isUnchanged(row),
      writes: [...writes, setStaged(context, row, null)],
    },
    // The same pin may have been live once, and have failed since its last staged run.
    latestRun: ({ id, template_id }, version) =>
      latestRun(context, id, inSeries(pinSeries(template_id, version, pin)), gte(runs.created_at, since)),
    runBody: { staged: true },
  };
}

const shown = ({ id, models, strategy }: RoutingPolicyRow) => ({ id, models, strategy });

async function policyToAdopt(context: ActorContext, id: string): Promise<Candidate> {
  const policy = await loadRoutingPolicy(context, id);
  const project = await loadProject(context, policy.project_id);
  await planRoute(context, project, policy, "models");
  const { routing_policy_id: currentId } = project;
  const from = currentId === null ? null : shown(await loadRoutingPolicy(context, currentId));
  const thisProject = byId(context, projects, project.id);
  const digest = digestOf([project.id, policy.models, policy.strategy]);
  return {
    change: { kind: "routing_policy", projectId: project.id, policy },
    promotion: { kind: "routing_policy", subject: id, digest, from, to: shown(policy) },
    author: { actor: policy.created_by ?? context.actor, stake: "made this policy" },
    mutation: {
      event: { type: "routing_policy.promoted", subject: id, data: { project_id: project.id } },
      guard: rowExists(projects, thisProject, sql`${projects.routing_policy_id} is ${currentId}`),
      writes: [context.db.update(projects).set({ routing_policy_id: id }).where(thisProject)],
    },
    latestRun({ id: suiteId, template_id, models }, version) {
      // An ordinary run follows the suite's own routing_policy_id, so it may have tried the policy too.
      const followed = models.includes(AUTO) ? sql`${runs.frozen} ->> 'routing_policy_id' = ${id}` : sql`true`;
      const ordinary = sql`(${eq(runs.series, seriesOf(template_id, version))} and ${followed})`;
      return latestRun(context, suiteId, or(inSeries(policySeries(template_id, version, id)), ordinary));
    },
    runBody: { routing_policy_id: id },
  };
}
