import { finalAnswer } from "../core/answers/final-answer.ts";
import { sha256Hex } from "../core/digest.ts";
import { counted } from "../core/gate/wording.ts";
import { MAX_SAMPLES } from "../core/limits.ts";
import type { Verdict } from "../core/run/criterion.ts";
import { STORED } from "../core/run/model-pin.ts";
import type { Warning } from "../core/run/spec.ts";
import type { Calibrate } from "../core/schemas/criteria.ts";
import type { Scorer } from "../core/scorers/scorers.ts";
import type { Launch } from "../engine/launch.ts";
import { fingerprintOf } from "../judges/calibration-status.ts";
import { currentLabels } from "../judges/labels.ts";
import { loadDataset } from "../platform/dataset-store.ts";
import { invalid } from "../platform/errors.ts";
import { requireSameProject } from "../platform/rows.ts";
import { logs } from "../platform/schema/content.ts";
import { type CriterionRow, labels } from "../platform/schema/runs.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";
import { planRun } from "./plan.ts";
import { CaseRenderer } from "./render-case.ts";
import type { Setup } from "./setup.ts";
import { resolveSetup } from "./setup.ts";
import { datasetSource, logSource, type Source } from "./sources.ts";
import { listed } from "./warnings.ts";

/** Plans a run in which the criterion's judge grades stored answers that people have labelled. */
export async function planCalibration(
  context: ActorContext,
  criterion: CriterionRow,
  body: Calibrate,
): Promise<Launch> {
  const project = await loadProject(context, criterion.project_id);
  const arms = [{ arm: STORED, param: "dataset_id" }];
  const today = await resolveSetup(context, project, { arms, template_id: body.template_id, criteria: [criterion] });
  const scorers = today.scorers.map(
    (scorer): Scorer =>
      scorer.kind === "judge" && scorer.criterion
        ? { ...scorer, criterion: { ...scorer.criterion, trust: "unmeasured", calibration: null } }
        : scorer,
  );
  const setup = { ...today, scorers };
  const { source, warnings } = body.dataset_id
    ? await labelledCases(context, setup, body.dataset_id)
    : { source: await labelledLogs(context, project, criterion), warnings: [] };
  const series = setup.model_pins.map((judge) => fingerprintOf(criterion, judge));
  const name = `Calibration of ${criterion.name}`;
  return planRun(context, setup, source, {
    name,
    concurrency: body.concurrency,
    purpose: "calibration",
    series,
    warnings,
  });
}

const MAX_CASES_NAMED = 10;

/** Rows that show a judge the same thing are one item, which passes only if most of them say so. */
async function labelledCases(
  tenant: Tenant,
  setup: Setup,
  datasetId: string,
): Promise<{ source: Source; warnings: Warning[] }> {
  const dataset = await loadDataset(tenant, datasetId, "dataset_id");
  requireSameProject(dataset, setup.project.id, "dataset_id");
  const whole = datasetSource(tenant, dataset);
  const renderer = new CaseRenderer(setup, whole);

  const items = new Map<string, { id: string; pass: number; fail: number }>();
  let rows = 0;
  for await (const cases of whole.read()) {
    for (const each of cases) {
      if (each.output === undefined || each.label === undefined) continue;
      const { prompts, tools, expected, rubric, instructions, stored } = renderer.render({
        ...each,
        assertions: undefined,
      });
      const answer = stored && [
        stored.context,
        stored.steps,
        finalAnswer(stored, { hasTools: Boolean(tools?.length), stored: true }).text.trim(),
      ];
      const key = sha256Hex(JSON.stringify([prompts, tools, expected, rubric, instructions, answer]));
      const item = items.get(key) ?? { id: each.id, pass: 0, fail: 0 };
      items.set(key, item);
      item[each.label]++;
      rows++;
    }
  }
  if (rows === 0) {
    throw invalid(
      `No case of ${datasetId} has both an output and a label. Upload it with both, naming them in columns if need be.`,
      "dataset_id",
    );
  }

  const verdicts = new Map(
    items.values().map(({ id, pass, fail }): [string, Verdict] => [id, pass > fail ? "pass" : "fail"]),
  );
  async function* read() {
    for await (const cases of whole.read())
      yield cases.flatMap((each) => (verdicts.has(each.id) ? { ...each, label: verdicts.get(each.id) } : []));
  }
  const disputed = [...items.values()].flatMap(({ id, pass, fail }) => (pass > 0 && fail > 0 ? id : []));
  const warnings = listed({
    repeated_labels:
      rows > items.size &&
      `${counted(rows, "row")} hold only ${counted(items.size, "different answer")}, and each counts once.`,
    contradicting_labels:
      disputed.length > 0 &&
      `Rows contradict each other on ${counted(disputed.length, "answer")}, such as those of ${disputed.slice(0, MAX_CASES_NAMED).join(", ")}. Each passes only if most of its rows say so.`,
  });
  return { source: { ...whole, count: items.size, isWhole: false, read }, warnings };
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
