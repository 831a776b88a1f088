import { z } from "zod";
import { MAX_OVERRIDE_LENGTH } from "../limits.ts";
import { Served } from "../report/approval.ts";
import { Name } from "./fields.ts";

export const Override = z
  .object({
    kind: z.enum(["model", "routing_policy"]),
    subject: z.string().describe("The model that was changed, or the project whose policy was."),
    reason: z.string(),
    actor: z.string(),
    at: z.string(),
  })
  .meta({ id: "Override" });
export type Override = z.infer<typeof Override>;

export const OverrideQuery = z.strictObject({
  override: z
    .string()
    .trim()
    .min(1, "Must give a reason")
    .max(MAX_OVERRIDE_LENGTH)
    .regex(/^\P{Cc}*$/u, "Must be one line, without control characters")
    .optional()
    .describe("In an outage, the reason to change what serves a published template untested. It is logged for good."),
});

/** A model's name, and the `pinDigest` of what it stood for. */
export interface ClearedPin {
  name: string;
  digest: string;
  /** Set if an override put it here, and no run. */
  waived?: true;
}

/** What may serve a template's published version. */
export interface Clearance {
  /** New at each change, so that a guard need compare nothing else. */
  id: string;
  pins: ClearedPin[];
  /** Those of the pins that a call may name. */
  models: string[];
  /** The policy that `auto` passed with, and the order that its models had. */
  auto: { policy_id: string; order: string[] } | null;
  overrides: Override[];
}

export const Serving = z
  .object({
    status: z
      .enum(["tested", "overridden", "untested"])
      .describe("`untested` was published before the project required evals, and any model serves it."),
    models: Served.shape.models.nullable(),
    auto_route: Served.shape.auto_route,
    overrides: z.array(Override).describe("Those that no passing run has cleared."),
  })
  .meta({ id: "Serving" });
export type Serving = z.infer<typeof Serving>;

export const PromoteRequest = z.strictObject({
  report_id: Name.optional().describe("The report of an affected suite's run on the change. Required if there is one."),
});
