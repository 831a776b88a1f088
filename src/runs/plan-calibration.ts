import { finalAnswer } from "../core/answers/final-answer.ts";
import { digestOf, sha256Hex } from "../core/digest.ts";
import { counted } from "../core/gate/wording.ts";
import { MAX_SAMPLES } from "../core/limits.ts";
import type { Verdict } from "../core/run/criterion.ts";
import { STORED } from "../core/run/model-pin.ts";
import { named, type Warning } from "../core/run/spec.ts";
import type { Calibrate } from "../core/schemas/criteria.ts";
import { criterionOf, type Scorer } from "../core/scorers/scorers.ts";
import { erasedSamples } from "../engine/erasure.ts";
import type { Launch } from "../engine/launch.ts";
import { specOf } from "../engine/run-row.ts";
import { readContents } from "../engine/spot-draw.ts";
import { fingerprintOf } from "../judges/calibration-status.ts";
import { labelledLogsOf } from "../judges/labels.ts";
import { loadDataset } from "../platform/dataset-store.ts";
import { ApiError, invalid } from "../platform/errors.ts";
import { requireSameProject } from "../platform/rows.ts";
import type { CriterionRow } from "../platform/schema/runs.ts";
import type { ProjectRow } from "../platform/schema/tenancy.ts";
import type { ActorContext, Tenant } from "../platform/tenant.ts";
import { loadProject } from "../platform/tenant.ts";
import { planRun } from "./plan.ts";
import { CaseRenderer } from "./render-case.ts";
import type { Setup } from "./setup.ts";
import { resolveSetup } from "./setup.ts";
import { datasetSource, logSource, type Source, type SourceCase } from "./sources.ts";
import { contentGuard, idsUpTo, judgedScorer, loadSpotCheck, requireLogging, roundsOf } from "./spot-checks.ts";
import { listed } from "./warnings.ts";

/** Plans a run in which the criterion's judge grades stored answers that people have labelled. */
export async function planCalibration(
  context: ActorContext,
  criterion: CriterionRow,
  body: Calibrate,
): Promise<Launch> {
  if (body.spot_check_id && (body.dataset_id || body.template_id))
    throw invalid("A spot check has its own prompts and labels. Remove dataset_id and template_id.", "spot_check_id");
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
    : body.spot_check_id
      ? await labelledItems(context, criterion, body.spot_check_id)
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

/** A spot check's items, each as the run's judge was shown it. */
async function labelledItems(
  tenant: Tenant,
  criterion: CriterionRow,
  id: string,
): Promise<{ source: Source; warnings: Warning[] }> {
  const param = "spot_check_id";
  const { check, run } = await loadSpotCheck(tenant, id, param);
  requireSameProject({ id, project_id: run.project_id }, criterion.project_id, param);
  const scorer = judgedScorer(specOf(run), check.draw.score);
  if (scorer.kind === "pairwise")
    throw invalid(`${id} compares two answers, and a criterion grades one. Give another.`, param);
  if (!check.outcome) throw new ApiError("conflict", `Spot check ${id} is open. Label its items first.`, param);
  await requireLogging(tenant, run);
  const exists = await contentGuard(tenant, run);

  const [rounds, isErased] = await Promise.all([roundsOf(tenant, idsUpTo(run, check)), erasedSamples(tenant, run)]);
  const verdicts = new Map(rounds.flatMap(({ labels }) => labels.map(({ item_id, verdict }) => [item_id, verdict])));
  const answers = rounds.flatMap(({ samples }) =>
    samples.flatMap(({ index, answers }) => answers.map((each) => ({ ...each, index }))),
  );
  const usable = answers.filter(({ item_id, index }) => verdicts.has(item_id) && !isErased(index));
  const items = [...new Map(usable.map((each) => [each.item_id, each])).values()];
  if (items.length === 0)
    throw new ApiError("conflict", `The answers that ${id} labelled have been erased. Draw from another run.`, param);

  const judged = criterionOf(scorer);
  const bySample = Map.groupBy(items, ({ index }) => index);
  async function* read(): AsyncGenerator<SourceCase[]> {
    for await (const [index, content] of readContents(tenant, run, [...bySample.keys()])) {
      const { tools, rubric, reference } = content;
      // The case's variables are not kept, but what this very prompt made of them is.
      const instructions =
        judged?.judge_prompt === criterion.judge_prompt ? named(content.instructions, scorer.name) : undefined;
      const question = {
        tools: tools ?? undefined,
        rubric: rubric ?? undefined,
        expected: reference ?? undefined,
        instructions,
      };
      yield (bySample.get(index) ?? []).map(({ item_id, arm }) => {
        const { prompt, answer, context, steps } = content.arms[arm] ?? {};
        const output = { answer: answer ?? "", context, steps };
        return {
          ...question,
          id: item_id,
          input: prompt ?? content.prompt,
          output,
          label: verdicts.get(item_id) as Verdict,
        };
      });
    }
  }
  const source = {
    ...{ filters: { spot_check_id: id }, count: items.length, tags: run.frozen.sample_tags, copiedFrom: run.id },
    ...{ datasetDigest: digestOf(rounds), isWhole: false, templated: false, logSeqs: [], exists, read },
  };
  const warnings = listed({
    other_criterion:
      judged?.id !== criterion.id &&
      `People labelled ${id} by ${scorer.name}, which may ask something else than this criterion does.`,
  });
  return { source, warnings };
}

async function labelledLogs(context: ActorContext, project: ProjectRow, criterion: CriterionRow): Promise<Source> {
  const found = await labelledLogsOf(context, criterion).limit(MAX_SAMPLES + 1);
  if (found.length === 0) {
    const scope = criterion.population === null ? "logs" : `logs tagged ${JSON.stringify(criterion.population)}`;
    throw invalid(
      `${criterion.id} has no labelled ${scope}. Add labels first, or give a dataset_id or a spot_check_id.`,
      "dataset_id",
    );
  }
  if (found.length > MAX_SAMPLES)
    throw invalid(`A calibration takes at most ${MAX_SAMPLES} labels. Narrow the population.`);
  const verdicts = new Map(found.map(({ seq, verdict }) => [seq, verdict]));
  const filters = criterion.population === null ? {} : { tag: criterion.population };
  return logSource(context, project, filters, [...verdicts.keys()], { labelOf: (seq) => verdicts.get(seq) });
}
