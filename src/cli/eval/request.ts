// From an eval file to the body of its run.
import type { Assay, NewRun, Run } from "../../client/index.ts";
import { digestOf } from "../../core/digest.ts";
import type { Arm, EvalFile } from "./eval-file.ts";
import { checkCases, ensureDataset, ensureTemplate, type Job } from "./inputs.ts";
import { ensureCriterion, type Judge } from "./judges.ts";
import type { Models } from "./models.ts";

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

/** The exit code will speak for the file, so only a run that tests what the file describes is resumed. */
export async function resumeRun({ client, file }: Job, models: Models, id: string, body: NewRun): Promise<Run> {
  const run = await client.evals.get(id);
  models.requireFrozenIn(run);
  const arms = [body.baseline_model, ...(body.candidate_models ?? [])].map((arm) => {
    const {
      model,
      system = null,
      template_id = body.template_id ?? null,
    } = typeof arm === "string" ? { model: arm } : arm;
    return { model, system, template_id };
  });
  const pairs = {
    arms: [arms, run.arms.map(({ model, system, template_id }) => ({ model, system, template_id }))],
    cases: [body.sample_filters, run.sample_filters],
    criterion: [body.criterion_id, run.criterion_id],
    rubric: [body.rubric, run.rubric],
    assertions: [body.assertions, run.assertions],
    judge_model: [body.judge_model ?? run.judge_model, run.judge_model],
    seed: [body.seed ?? run.seed, run.seed],
    sample_count: [await sampleCountOf(client, body, run), run.sample_count],
    max_output_tokens: [body.max_output_tokens, run.max_output_tokens],
    project_id: [body.project_id, run.project_id],
    gate: [{ ...run.gate, ...body.gate }, run.gate ?? {}],
  };
  const [changed] = Object.entries(pairs).find(([, [now, then]]) => digestOf(now) !== digestOf(then)) ?? [];
  if (changed) throw new Error(`${file.path} and run ${id} differ in their ${changed}. Start a new run.`);
  return client.evals.resume(id, { max_cost_usd: body.max_cost_usd ?? null });
}

/** How many samples the file asks for, of those that there were. Logs come and go, so only the run knows of them. */
async function sampleCountOf(client: Assay, { sample_filters, sample_count }: NewRun, run: Run): Promise<number> {
  if (sample_filters?.dataset_id) {
    const { case_count } = await client.evals.datasets.get(sample_filters.dataset_id);
    return Math.min(sample_count ?? case_count, case_count);
  }
  const tookAll = run.warnings.some(({ code }) => code === "fewer_samples");
  return Math.min(sample_count ?? run.sample_count, tookAll ? run.sample_count : Number.POSITIVE_INFINITY);
}
