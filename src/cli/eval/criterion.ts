import { ApiError, type Assay, type Dataset } from "../../client/index.ts";
import { digestOf } from "../../core/digest.ts";
import { judgeRecord } from "../output/figures.ts";
import { watchRun } from "../output/progress.ts";
import { note } from "../output/terminal.ts";
import { cancelledOnSignal } from "./cancel.ts";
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

/** Whether today's judge was measured on these very labels, recently. A voided calibration shows as none. */
export async function isCalibrated(client: Assay, { id, labels, templateId }: Judge): Promise<boolean> {
  const { trust, calibration_run_id, calibration_dataset_digest } = await client.criteria.wait(id);
  if (!calibration_run_id || trust === "stale" || calibration_dataset_digest !== labels?.digest) return false;
  const { status, template_id, sample_tags } = await client.evals.get(calibration_run_id);
  return status === "DONE" && template_id === (templateId ?? null) && sample_tags[0] === labels.tag;
}

export async function calibrate(job: Job, judge: Judge): Promise<void> {
  const { client, file } = job;
  const body = { dataset_id: judge.labels?.id, template_id: judge.templateId, concurrency: file.spec.concurrency };
  const start = async () => (await client.criteria.calibrate(judge.id, body)).calibration_run_id as string;
  try {
    const run = await cancelledOnSignal(client, start, (id) => watchRun(client, id, "Calibrating"));
    if (run.status !== "DONE") throw new Error(`The calibration ended as ${run.status}. ${run.error?.message ?? ""}`);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const anotherJobDidIt = error.code === "conflict" && (await isCalibrated(client, judge));
    if (anotherJobDidIt) return;
    const advice = error.param === "template_id" ? " The labels' own is criterion.template, which may be null." : "";
    throw file.mistake("criterion.labels", error.message + advice);
  }
}

export async function noteRecord(client: Assay, { id }: Judge, isReused: boolean): Promise<void> {
  const criterion = await client.criteria.get(id);
  const since = isReused ? ` Calibration of ${criterion.calibration?.calibrated_at.slice(0, 10)} reused.` : "";
  note(judgeRecord(criterion) + since);
}
