import { MAX_SAMPLES } from "../core/limits.ts";
import { STORED } from "../core/run/spec.ts";
import type { Calibrate } from "../core/schemas/criteria.ts";
import { launchRun } from "../engine/launch.ts";
import { fingerprintOf, standingOf } from "../judges/calibration-status.ts";
import { currentLabels } from "../judges/labels.ts";
import { loadDataset } from "../platform/dataset-store.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { requireSameProject } from "../platform/rows.ts";
import { logs } from "../platform/schema/content.ts";
import { type CriterionRow, labels } from "../platform/schema/runs.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { ActorContext } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";
import { Planner } from "./plan.ts";
import { datasetSource, logSource, type Source, type SourceCase } from "./sources.ts";

/** Starts a run in which the criterion's judge grades stored answers that people have labelled. */
export async function calibrate(context: ActorContext, criterion: CriterionRow, body: Calibrate): Promise<void> {
  const project = await loadProject(context, criterion.project_id);
  const planner = new Planner(context, project);
  if (body.template_id) await planner.useTemplate(body.template_id);
  const judge = await planner.addJudge(criterion.judge_model);
  await planner.addArm(STORED, "dataset_id");
  const { latest, snapshot } = await standingOf(context, criterion, judge);
  if (latest?.status === "RUNNING") {
    throw new ApiError(
      "conflict",
      `${criterion.id} is already calibrating. Wait for it with ?wait=30, or cancel run ${latest.id}.`,
    );
  }
  const source = body.dataset_id
    ? await labelledCases(context, project, body.dataset_id)
    : await labelledLogs(context, project, criterion);
  const unmeasured = { ...snapshot, trust: "unmeasured" as const, calibration: null };
  const choices = { name: `Calibration of ${criterion.name}`, criterion: unmeasured, concurrency: body.concurrency };
  const filing = { purpose: "calibration" as const, series: [fingerprintOf(criterion, judge)] };
  await launchRun(context, await planner.plan(source, choices, filing));
}

async function labelledCases(context: ActorContext, project: ProjectRow, datasetId: string): Promise<Source> {
  const dataset = await loadDataset(context, datasetId, "dataset_id");
  requireSameProject(dataset, project.id, "dataset_id");
  const whole = datasetSource(context, dataset);
  const isLabelled = ({ output, label }: SourceCase) => output !== undefined && label !== undefined;
  async function* read() {
    for await (const cases of whole.read()) yield cases.filter(isLabelled);
  }
  let count = 0;
  for await (const cases of read()) count += cases.length;
  if (count > 0) return { ...whole, count, read };
  throw invalid(
    `No case of ${datasetId} has both an output and a label. Upload it with both, naming them in columns if need be.`,
    "dataset_id",
  );
}

async function labelledLogs(context: ActorContext, project: ProjectRow, criterion: CriterionRow): Promise<Source> {
  const found = await context.db
    .select({ seq: labels.log_seq, verdict: labels.verdict })
    .from(labels)
    .crossJoin(logs)
    .where(currentLabels(criterion))
    .limit(MAX_SAMPLES + 1);
  if (found.length === 0) {
    const scope = criterion.population === null ? "logs" : `logs tagged ${JSON.stringify(criterion.population)}`;
    throw invalid(`${criterion.id} has no labelled ${scope}. Add labels first, or give a dataset_id.`, "dataset_id");
  }
  if (found.length > MAX_SAMPLES)
    throw invalid(`A calibration takes at most ${MAX_SAMPLES} labels. Narrow the population.`);
  const verdicts = new Map(found.map(({ seq, verdict }) => [seq, verdict]));
  const filters = criterion.population === null ? {} : { tag: criterion.population };
  return logSource(context, project, filters, [...verdicts.keys()], (seq) => verdicts.get(seq));
}
