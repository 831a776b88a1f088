import type { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { OverrideQuery, PromoteRequest } from "../core/schemas/serving.ts";
import { PromotionReadiness, ShownApproval } from "../publishing/approval-schema.ts";
import { CANDIDATES } from "../publishing/candidates.ts";
import { commitChange } from "../publishing/changes.ts";
import { proposeChange, standingOfChange } from "../publishing/promote.ts";
import { submit } from "../publishing/proposal.ts";
import { presentStanding } from "../publishing/readiness.ts";
import type { Editable } from "./http/preconditions.ts";
import { type Route, route } from "./http/route.ts";

interface Promotable {
  kind: keyof typeof CANDIDATES;
  /** The object's own, which has one parameter. */
  path: string;
  noun: string;
  response: z.ZodObject;
  editable?: Editable;
  show(caller: Caller, id: string): Promise<Record<string, unknown>>;
}

/** The two routes that a staged pin and a routing policy both have. */
export function promotionRoutes({ kind, path, noun, response, editable, show }: Promotable): Route[] {
  const idIn = (params: unknown) => Object.values(params as Record<string, string>)[0] as string;
  return [
    route(
      {
        method: "get",
        path: `${path}/readiness`,
        summary: `See what stands between ${noun} and production`,
        scope: "evals:read",
        response: PromotionReadiness,
      },
      async ({ caller, params }) => {
        const { blockers, suites, dualControl } = await standingOfChange(
          caller,
          await CANDIDATES[kind](caller, idIn(params)),
        );
        return {
          object: "assay.promotion.readiness" as const,
          ready: blockers.length === 0,
          dual_control: dualControl,
          blockers,
          suites: suites.map(presentStanding),
        };
      },
    ),
    route(
      {
        method: "post",
        path: `${path}/promote`,
        summary: `Promote ${noun}, or ask for its approval`,
        idempotent: true,
        editable,
        scope: "admin",
        query: OverrideQuery,
        body: PromoteRequest,
        response,
        otherResponses: { 202: ShownApproval },
      },
      async ({ caller, params, query: { override }, body }) => {
        const id = idIn(params);
        const candidate = await CANDIDATES[kind](caller, id);
        if (override !== undefined) {
          await commitChange(caller, candidate.change, override, () => candidate.mutation);
          return show(caller, id);
        }
        const approval = await submit(caller, await proposeChange(caller, candidate, body.report_id));
        return approval ? Response.json(approval, { status: 202 }) : show(caller, id);
      },
    ),
  ];
}
