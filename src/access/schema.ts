import { z } from "zod";
import { MAX_PII_TERMS, RETENTION } from "../core/limits.ts";
import { Region } from "../core/run/model-pin.ts";
import { chosenId, Name, resource } from "../core/schemas/fields.ts";

const Settings = z.strictObject({
  name: Name,
  region: Region.describe("Where the project's content is stored and its models run. It never changes."),
  evals_required: z.boolean(),
  dual_control: z.boolean(),
  spot_check_required: z.boolean().describe("Whether every certified run and judged suite needs a spot check to pass."),
  redact_pii: z.boolean().describe("Whether personal data is replaced by placeholders before a call leaves."),
  pii_terms: z
    .array(Name)
    .max(MAX_PII_TERMS)
    .describe(
      "Further names or phrases to redact. They match in any case and as whole words, but anywhere in Chinese, Japanese, Korean, Thai, Lao, Khmer and Burmese.",
    ),
  retention_days: z
    .int()
    .min(1)
    .max(RETENTION.mostDays)
    .nullable()
    .describe(
      `After this many days, logs are erased with their labels, and so is runs' content. Runs are deleted ${RETENTION.furtherDaysOfResults} days later. Null keeps everything.`,
    ),
  judge_model: Name.nullable().describe("Judges a rubric where the run names no judge."),
  routing_policy_id: Name.nullable().describe("The policy that the model `auto` follows."),
});
const { shape } = Settings;

export const NewProject = Settings.extend({
  id: chosenId("prj"),
  region: shape.region.default("global"),
  evals_required: shape.evals_required.default(false),
  dual_control: shape.dual_control.default(true),
  spot_check_required: shape.spot_check_required.default(false),
  redact_pii: shape.redact_pii.default(true),
  pii_terms: shape.pii_terms.default([]),
  retention_days: shape.retention_days.default(null),
  judge_model: shape.judge_model.default(null),
  routing_policy_id: shape.routing_policy_id.default(null),
});

export const ProjectChanges = Settings.extend({ id: Name }).partial();

export const Project = resource("assay.project")
  .extend({ ...shape, pii_terms: shape.pii_terms.nullable().describe("Null without the scope `content:read`.") })
  .meta({ id: "Project" });
