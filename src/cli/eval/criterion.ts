import type { Dataset } from "../../client/index.ts";
import { digestOf } from "../../core/digest.ts";
import { type CheckedCases, ensureDataset, ensureTemplate, type Job, reuseOrCreate } from "./inputs.ts";
import type { Models } from "./models.ts";
import type { Criterion as CriterionSpec } from "./schema.ts";

/** A criterion, and what it is to be calibrated on. */
export interface Judge {
  id: string;
  labels: Dataset | undefined;
  templateId: string | undefined;
}

interface Context {
  models: Models;
  labels: CheckedCases | undefined;
  baselineTemplateId: string | undefined;
}

/** Each judge and set of labels has a criterion of its own, so that branches and jobs never disturb each other's. */
export async function ensureCriterion(job: Job, spec: CriterionSpec, context: Context): Promise<Judge> {
  const { client, file } = job;
  const labels = context.labels && (await ensureDataset(job, context.labels));
  const settings = {
    project_id: file.spec.project_id,
    judge_prompt: await file.text("criterion.judge_prompt", spec.judge_prompt),
    judge_model: await context.models.use("criterion.judge_model", spec.judge_model),
    population: labels?.tag ?? null,
  };
  let templateId = spec.template === null ? undefined : context.baselineTemplateId;
  if (spec.template) templateId = await ensureTemplate(job, "criterion.template", spec.template);

  const content = { ...settings, labels: labels && { digest: labels.digest, templateId } };
  // A suite finds its judge by name, so this one must not take the name of a criterion that a team relies on.
  const name = `${(spec.name ?? "criterion").slice(0, 100)} (${digestOf(content).slice(0, 8)})`;
  const { id } = await file.at("criterion", () =>
    reuseOrCreate({
      prefix: "crt",
      content,
      get: client.criteria.get,
      create: (id) => client.criteria.create({ id, name, ...settings }),
      isUnchanged: (found) =>
        digestOf({ ...found, ...settings }) === digestOf(found) && (labels !== undefined || !found.calibration),
    }),
  );
  return { id, labels, templateId };
}
