import { STORED } from "../../core/run/frozen-run.ts";
import { launchRun } from "../../engine/launch.ts";
import { loadDataset } from "../../platform/dataset-store.ts";
import { ApiError, invalid } from "../../platform/errors.ts";
import { MAX_SAMPLES } from "../../platform/limits.ts";
import { requireSameProject } from "../../platform/rows.ts";
import { type CriterionRow, labels } from "../../platform/schema/criteria.ts";
import { logs } from "../../platform/schema/logs.ts";
import type { ProjectRow } from "../../platform/schema/tenancy.ts";
import { loadProject } from "../../platform/tenancy.ts";
import type { Acting } from "../../platform/tenant.ts";
import { Planner } from "../evals/planning/planner.ts";
import { datasetSource, logSource, type Source, type SourceCase } from "../evals/planning/sources.ts";
import { currentLabels } from "./labels.ts";
import type { Calibrate } from "./schema.ts";
import { fingerprintOf, standingOf } from "./standing.ts";

/** Starts a run in which the criterion's judge grades stored answers that people have labelled. */
export async function calibrate(acting: Acting, criterion: CriterionRow, body: Calibrate): Promise<void> {
  const project = await loadProject(acting, criterion.project_id);
  const planner = new Planner(acting, project);
  if (body.template_id) await planner.useTemplate(body.template_id);
  const judge = await planner.addJudge(criterion.judge_model);
  await planner.addArm(STORED, "dataset_id");
  const { latest, snapshot } = await standingOf(acting, criterion, judge);
  if (latest?.status === "RUNNING") {
    throw new ApiError(
      "conflict",
      `${criterion.id} is already calibrating. Wait for it with ?wait=30, or cancel run ${latest.id}.`,
    );
  }
  const source = body.dataset_id
    ? await labelledCases(acting, project, body.dataset_id)
    : await labelledLogs(acting, project, criterion);
  const unmeasured = { ...snapshot, trust: "unmeasured" as const, calibration: null };
  const choices = { name: `Calibration of ${criterion.name}`, criterion: unmeasured, concurrency: body.concurrency };
  const filing = { purpose: "calibration" as const, series: [fingerprintOf(criterion, judge)] };
  await launchRun(acting, await planner.plan(source, choices, filing));
}

async function labelledCases(acting: Acting, project: ProjectRow, datasetId: string): Promise<Source> {
  const dataset = await loadDataset(acting, datasetId, "dataset_id");
  requireSameProject(dataset, project.id, "dataset_id");
  const whole = datasetSource(acting, dataset);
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

async function labelledLogs(acting: Acting, project: ProjectRow, criterion: CriterionRow): Promise<Source> {
  const found = await acting.db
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
  return logSource(acting, project, filters, [...verdicts.keys()], (seq) => verdicts.get(seq));
}
