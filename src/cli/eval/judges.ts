// The criteria that an eval file defines, and their calibrations.
import { ApiError, type Assay, type Criterion, type Dataset, type Run } from "../../client/index.ts";
import { digestOf } from "../../core/digest.ts";
import { isSheet } from "../../core/spot/sheet.ts";
import { STALE_AFTER_MS } from "../../core/stats/calibration.ts";
import { judgeRecord, note } from "../terminal.ts";
import { cancelledOnSignal, watchRun } from "../watch.ts";
import type { Criterion as CriterionSpec } from "./eval-spec.ts";
import { type CheckedCases, ensureDataset, ensureTemplate, type Job, reuseOrCreate } from "./inputs.ts";
import type { Models } from "./models.ts";

const REMEDIES: Partial<Record<Criterion["trust"], string>> = {
  under_measured: "Label more answers, both good and bad ones.",
  no_signal: "Use a stronger judge_model or a clearer judge_prompt, and check the labels.",
};

/** A criterion, and what it is to be calibrated on. */
export interface Judge {
  /** Its place in the eval file. */
  field: string;
  /** Of its score. */
  name: string;
  id: string;
  labels: Dataset | undefined;
  templateId: string | undefined;
}

interface Context extends Pick<Judge, "field" | "name"> {
  models: Models;
  labels: CheckedCases | undefined;
  baselineTemplateId: string | undefined;
}

/** Each judge and set of labels has a criterion of its own, so that branches and jobs never disturb each other's. */
export async function ensureCriterion(job: Job, spec: CriterionSpec, context: Context): Promise<Judge> {
  const { client, file } = job;
  const { field, name } = context;
  const labels = context.labels && (await ensureDataset(job, context.labels));
  const settings = {
    project_id: file.spec.project_id,
    judge_prompt: await file.text(`${field}.judge_prompt`, spec.judge_prompt),
    judge_model: await context.models.use(`${field}.judge_model`, spec.judge_model),
    population: labels?.tag ?? null,
  };
  const isRendered = spec.template === null || isSheet(context.labels?.ignored_fields ?? []);
  let templateId = isRendered ? undefined : context.baselineTemplateId;
  if (spec.template) templateId = await ensureTemplate(job, `${field}.template`, spec.template);

  const content = { ...settings, labels: labels && { digest: labels.digest, templateId } };
  // A suite finds its judge by name, so this one must not take the name of a criterion that a team relies on.
  const ownName = `${name.slice(0, 100)} (${digestOf(content).slice(0, 8)})`;
  const { id } = await file.at(field, () =>
    reuseOrCreate({
      prefix: "crt",
      content,
      get: client.criteria.get,
      create: (id) => client.criteria.create({ id, name: ownName, ...settings }),
      isUnchanged: (found) =>
        digestOf({ ...found, ...settings }) === digestOf(found) && (labels !== undefined || !found.calibration),
    }),
  );
  return { field, name, id, labels, templateId };
}

/** Reuses the judge's calibration, continues one that failed, or else pays for a new one. */
export async function ensureCalibration(job: Job, judge: Judge, isForced: boolean): Promise<void> {
  const { client } = job;
  const latest = await latestCalibration(client, judge);
  const earlier = isForced ? undefined : latest;
  const isReused = earlier?.status === "DONE";
  if (!isReused) await calibrate(job, judge, earlier);
  const criterion = await client.criteria.get(judge.id);
  const reuse = isReused ? ` Calibration of ${earlier.created_at.slice(0, 10)} reused.` : "";
  note(judgeRecord(criterion, `The judge of ${judge.name}`) + reuse);
  const remedy = REMEDIES[criterion.trust];
  if (remedy) note(`warning: A threshold that needs this judge's calibration cannot pass. ${remedy}`);
}

/** Whether `ensureCalibration` would call no model. */
export async function isCalibrated(client: Assay, judge: Judge): Promise<boolean> {
  return (await latestCalibration(client, judge))?.status === "DONE";
}

/** The latest calibration of today's judge, if it is recent and of these very labels. A voided one shows as none. */
async function latestCalibration(client: Assay, { id, labels, templateId }: Judge): Promise<Run | undefined> {
  const { calibration_run_id, trust } = await client.criteria.wait(id);
  if (!calibration_run_id || !labels) return undefined;
  const run = await client.evals.get(calibration_run_id);
  // `trust` is that of the last one that finished, and says nothing of a later one that failed.
  const isStale = run.status === "DONE" ? trust === "stale" : Date.now() - Date.parse(run.created_at) > STALE_AFTER_MS;
  const isOfLabels = run.dataset_digest === labels.digest && run.sample_tags[0] === labels.tag;
  return !isStale && isOfLabels && run.template_id === (templateId ?? null) ? run : undefined;
}

async function calibrate(job: Job, judge: Judge, earlier: Run | undefined): Promise<void> {
  const { client, file } = job;
  const body = { dataset_id: judge.labels?.id, template_id: judge.templateId, concurrency: file.spec.concurrency };
  async function start(): Promise<string> {
    // The server refuses to resume one whose working files it has deleted.
    if (earlier?.status === "ERROR" && (await client.evals.resume(earlier.id).catch(unless("conflict")))) {
      note(`Continuing calibration ${earlier.id} with its own concurrency and timeout. --recalibrate starts afresh.`);
      return earlier.id;
    }
    return (await client.criteria.calibrate(judge.id, body)).calibration_run_id as string;
  }
  try {
    const { status, error } = await cancelledOnSignal(client, start, (id) => watchRun(client, id, "Calibrating"));
    const cause = error ? ` ${error.message} The next assay run continues it, without paying twice.` : "";
    if (status !== "DONE") throw new Error(`The calibration ended as ${status}.${cause}`);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const anotherJobDidIt = error.code === "conflict" && (await isCalibrated(client, judge));
    if (anotherJobDidIt) return;
    const advice =
      error.param === "template_id" ? ` The labels' own is ${judge.field}.template, which may be null.` : "";
    throw file.mistake(`${judge.field}.labels`, error.message + advice);
  }
}

/** For `.catch`: lets one kind of refusal go. */
export function unless(code: ApiError["code"]) {
  return (error: unknown): undefined => {
    if (!(error instanceof ApiError && error.code === code)) throw error;
  };
}
