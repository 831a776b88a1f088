import type { NewRun } from "../../client/index.ts";
import { ensureCriterion, type Judge } from "./criterion.ts";
import type { EvalFile } from "./eval-file.ts";
import { checkCases, ensureDataset, ensureTemplate, type Job } from "./inputs.ts";
import type { Models } from "./models.ts";
import type { Arm } from "./schema.ts";

type CaseFiles = Awaited<ReturnType<typeof checkCaseFiles>>;

export async function checkCaseFiles(file: EvalFile) {
  const { dataset, criterion } = file.spec;
  const cases = dataset === undefined ? undefined : await checkCases(file, "dataset", dataset);
  const labels =
    criterion?.labels === undefined ? undefined : await checkCases(file, "criterion.labels", criterion.labels);
  const missing = (["output", "label"] as const).find((field) => labels && !labels.fields.includes(field));
  if (missing) {
    const remedy = `If its column has another name, write labels: {file: PATH, columns: {${missing}: NAME}}.`;
    throw file.mistake("criterion.labels", `No case of ${labels?.path} has the field ${missing}. ${remedy}`);
  }
  return { cases, labels };
}

/** Puts on the server what the file defines, and gives the run's body with ids in their place. */
export async function buildRequest(
  job: Job,
  models: Models,
  { cases, labels }: CaseFiles,
): Promise<{ body: NewRun; judge: Judge | undefined }> {
  const { file } = job;
  const { models: _, dataset: __, template, criterion, rubric, judge_model, ...asInApi } = file.spec;

  async function armOf(field: string, arm: Arm) {
    const { model, label = model, system, template, template_id } = typeof arm === "string" ? { model: arm } : arm;
    return {
      model: await models.use(field, model),
      label,
      system: system && (await file.text(`${field}.system`, system)),
      template_id: template ? await ensureTemplate(job, `${field}.template`, template) : template_id,
    };
  }

  const baseline_model = await armOf("baseline_model", asInApi.baseline_model);
  const candidate_models = await Array.fromAsync(asInApi.candidate_models, (arm, at) =>
    armOf(`candidate_models[${at}]`, arm),
  );
  const template_id = template ? await ensureTemplate(job, "template", template) : asInApi.template_id;
  const sample_filters = cases ? { dataset_id: (await ensureDataset(job, cases)).id } : asInApi.sample_filters;
  const baselineTemplateId = baseline_model.template_id ?? template_id;
  const judge = criterion && (await ensureCriterion(job, criterion, { models, labels, baselineTemplateId }));
  const body = {
    ...{ ...asInApi, baseline_model, candidate_models, template_id, sample_filters },
    criterion_id: judge?.id ?? asInApi.criterion_id,
    rubric: rubric && (await file.text("rubric", rubric)),
    judge_model: judge_model && (await models.use("judge_model", judge_model)),
  };
  return { body, judge };
}
