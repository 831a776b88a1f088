// From an eval file to the body of its run.
import { defaultLabel } from "../../client/evaluate.ts";
import type { Assay, DryRun, NewRun, Run } from "../../client/index.ts";
import { digestOf } from "../../core/digest.ts";
import type { Applications } from "../applications/applications.ts";
import type { EvalFile } from "./eval-file.ts";
import { type Arm, isApplication } from "./eval-spec.ts";
import { type CheckedCases, checkCases, ensureDataset, ensureTemplate, type Job } from "./inputs.ts";
import { ensureCriterion, type Judge } from "./judges.ts";
import type { Models } from "./models.ts";

interface CaseFiles {
  cases: CheckedCases | undefined;
  /** By the name of their criterion. */
  labels: Map<string, CheckedCases>;
}

type FullArm = Exclude<NewRun["baseline_model"], string>;
type Body = NewRun & { baseline_model: FullArm; candidate_models: FullArm[] };

/** A run that is ready to be asked for. */
export interface RunRequest {
  body: Body;
  judges: Judge[];
  applications: Applications | undefined;
  dryRun(changes?: Partial<NewRun>): Promise<DryRun>;
  start(): Promise<Run>;
}

export async function checkCaseFiles(file: EvalFile): Promise<CaseFiles> {
  const { dataset, slice_by } = file.spec;
  const application = file.arms.find(({ arm }) => isApplication(arm));
  if (application && dataset === undefined) {
    throw file.mistake(
      application.field,
      "This arm needs the cases on this machine. Give dataset in place of sample_filters.",
    );
  }
  const needs = { wanted: { metadata: slice_by, outputs: file.storedNames }, keep: application !== undefined };
  const cases = dataset === undefined ? undefined : await checkCases(file, "dataset", dataset, needs);

  const labels = new Map<string, CheckedCases>();
  for (const { field, name, criterion } of file.criteria) {
    if (typeof criterion === "string" || criterion.labels === undefined) continue;
    const checked = await checkCases(file, `${field}.labels`, criterion.labels);
    const missing = (["output", "label"] as const).find((each) => !checked.fields.includes(each));
    if (missing) {
      const remedy = `If its column has another name, write labels: {file: PATH, columns: {${missing}: NAME}}.`;
      throw file.mistake(checked.field, `No case of ${checked.path} has the field ${missing}. ${remedy}`);
    }
    labels.set(name, checked);
  }
  return { cases, labels };
}

/** Puts on the server what the file defines, and gives the run's body with ids in their place. */
export async function buildRequest(job: Job, models: Models, { cases, labels }: CaseFiles): Promise<RunRequest> {
  const { client, file } = job;
  const { models: _, gate_baseline, timeout_seconds, ...ofRun } = file.spec;
  const { dataset, criterion, template, rubric, judge_model, ...asInApi } = ofRun;
  const hasApplications = cases && file.arms.some(({ arm }) => isApplication(arm));
  const applications = hasApplications
    ? await (await import("../applications/applications.ts")).Applications.load(job, cases)
    : undefined;

  const arms = await Array.fromAsync(file.arms, ({ field, arm }, at) => armOf(job, models, field, arm, at));
  const [baseline_model, ...candidate_models] = arms as [FullArm, ...FullArm[]];
  const template_id = template ? await ensureTemplate(job, "template", template) : asInApi.template_id;
  const uploaded = cases && !applications ? await ensureDataset(job, cases) : undefined;

  const baselineTemplateId = ("model" in baseline_model ? baseline_model.template_id : undefined) ?? template_id;
  const judges: Judge[] = [];
  const ids = await Array.fromAsync(file.criteria, async ({ field, name, criterion }) => {
    if (typeof criterion === "string") return [name, criterion];
    const judge = await ensureCriterion(job, criterion, {
      field,
      name,
      models,
      labels: labels.get(name),
      baselineTemplateId,
    });
    judges.push(judge);
    return [name, judge.id];
  });

  const body: Body = {
    ...{ ...asInApi, baseline_model, candidate_models, template_id },
    sample_filters: uploaded ? { dataset_id: uploaded.id } : asInApi.sample_filters,
    // Supplied cases have a row for each repeat already.
    repeats: applications ? 1 : asInApi.repeats,
    criteria: ids.length > 0 ? Object.fromEntries(ids) : undefined,
    rubric: rubric && (await file.text("rubric", rubric)),
    judge_model: judge_model && (await models.use("judge_model", judge_model)),
  };
  return {
    ...{ body, judges, applications },
    dryRun: (changes) => (applications?.cases ?? client.evals).dryRun({ ...body, ...changes }),
    start: () => (applications ? applications.cases.start(body) : client.evals.create(body)),
  };
}

async function armOf(job: Job, models: Models, field: string, arm: Arm, position: number): Promise<FullArm> {
  const { model, stored, label, system, system_mode, template, template_id } = arm;
  if (model === undefined)
    return { stored: typeof stored === "string" ? stored : (label ?? defaultLabel(position)), label };
  return {
    model: await models.use(field, model),
    // The pin may have another name than the file uses.
    label: label ?? model,
    system: system && (await job.file.text(`${field}.system`, system)),
    system_mode,
    template_id: template ? await ensureTemplate(job, `${field}.template`, template) : template_id,
  };
}

/** The exit code will speak for the file, so only a run that tests what the file describes is resumed. */
export async function resumeRun({ client, file }: Job, models: Models, id: string, request: RunRequest): Promise<Run> {
  const { body, applications } = request;
  const run = await client.evals.get(id);
  models.requireFrozenIn(run);
  const arms = [body.baseline_model, ...body.candidate_models];
  // The key may not be able to read the run's system prompts, and only the server can make their digests.
  const hasSystem = arms.some((arm) => "model" in arm && arm.system);
  const digests = hasSystem ? (await request.dryRun({ max_cost_usd: undefined })).system_digests : [];
  const wantedArms = arms.map((arm, at) =>
    "model" in arm
      ? [arm.model, arm.template_id ?? body.template_id ?? null, digests[at] ?? null, arm.system_mode === "prepend"]
      : [arm.stored, body.template_id ?? null, null, false],
  );
  const frozenArms = run.arms.map(({ source, model, template_id, system_digest }) =>
    source.kind === "model"
      ? [model, template_id, system_digest, source.system_mode === "prepend"]
      : [source.output ?? model, template_id, null, false],
  );
  const criteria = run.scorers.flatMap((scorer) => (scorer.kind === "judge" && !scorer.metric ? scorer : []));
  const pairs = {
    arms: [wantedArms, frozenArms],
    cases: applications
      ? [applications.idPrefix, run.sample_filters.dataset_id?.slice(0, applications.idPrefix.length) ?? null]
      : [body.sample_filters, run.sample_filters],
    criterion: [
      [body.criterion_id ?? [], body.criterion_ids ?? [], Object.values(body.criteria ?? {})].flat(),
      criteria.map(({ criterion }) => criterion?.id),
    ],
    metrics: [body.metrics, run.metrics.map(({ name }) => name)],
    rubric: [body.rubric, run.rubric],
    assertions: [body.assertions, run.assertions],
    judge_model: [body.judge_model ?? run.judge_model, run.judge_model],
    // Only a file that asks for it may pass on reused answers.
    reuse: [body.reuse && run.reuse, run.reuse],
    seed: [body.seed ?? run.seed, run.seed],
    repeats: [body.repeats, run.repeats],
    sample_count: [await sampleCountOf(client, request, run), run.sample_count / run.repeats],
    slice_by: [body.slice_by, run.slice_by],
    revision: [body.revision, run.revision],
    redact_pii: [body.redact_pii ?? run.redact_pii, run.redact_pii],
    max_output_tokens: [body.max_output_tokens, run.max_output_tokens],
    project_id: [body.project_id, run.project_id],
    gate: [{ ...run.gate, ...body.gate }, run.gate ?? {}],
  };
  const [changed] = Object.entries(pairs).find(([, [now, then]]) => digestOf(now) !== digestOf(then)) ?? [];
  if (changed) throw new Error(`${file.path} and run ${id} differ in their ${changed}. Start a new run.`);
  return client.evals.resume(id, { max_cost_usd: body.max_cost_usd ?? null });
}

/** How many cases the file asks for, of those that there were. Logs come and go, so only the run knows of them. */
async function sampleCountOf(client: Assay, { body, applications }: RunRequest, run: Run): Promise<number> {
  const { sample_filters: { dataset_id } = {}, sample_count } = body;
  const all = dataset_id ? (await client.evals.datasets.get(dataset_id)).case_count : applications?.cases.rows.length;
  if (all !== undefined) return Math.min(sample_count ?? all, all);
  const drawn = run.sample_count / run.repeats;
  const tookAll = run.warnings.some(({ code }) => code === "fewer_samples");
  return Math.min(sample_count ?? drawn, tookAll ? drawn : Number.POSITIVE_INFINITY);
}
