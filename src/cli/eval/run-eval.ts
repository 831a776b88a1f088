// What `assay run` does with an eval file.
import type { DryRun, GateQuestion, Run } from "../../client/index.ts";
import { STORED } from "../../core/run/model-pin.ts";
import { JOURNAL_PREFIX, Journal } from "../applications/journal.ts";
import { stopPrograms } from "../applications/processes.ts";
import { type Connection, setRedaction } from "../connect.ts";
import { conclude, emptyOutputs, exitCodeOf } from "../outcome.ts";
import type { OutcomeOptions, ServerOptions } from "../program.ts";
import { note, print, printJson } from "../terminal.ts";
import { cancelledOnSignal, watchRun } from "../watch.ts";
import { EvalFile, pathsNamedIn } from "./eval-file.ts";
import type { Job } from "./inputs.ts";
import { ensureCalibration, isCalibrated, type Judge, unless } from "./judges.ts";
import { Models } from "./models.ts";
import { buildRequest, checkCaseFiles, type RunRequest, resumeRun } from "./request.ts";

/** Redaction that changes more of the prompts than this may change the result too. */
const MAX_REDACTED_UNASKED = 0.05;

export interface RunOptions extends OutcomeOptions {
  dryRun?: boolean;
  recalibrate?: boolean;
  repin?: boolean;
  resume?: string;
  reuse?: boolean;
  revision?: string;
}

/** Finds the mistakes that need no server, and gives the function that runs the eval on one. */
export async function checkEval(path: string, options: RunOptions): Promise<(to: Connection) => Promise<void>> {
  emptyOutputs(options, await pathsNamedIn(path));
  const file = await EvalFile.read(path);
  file.spec.revision = options.revision ?? file.spec.revision;
  file.spec.reuse ||= options.reuse === true;
  const caseFiles = await checkCaseFiles(file);

  return async ({ client, isShared }) => {
    const job = { client, file, isShared };
    const models = new Models(job, { mayRepin: options.repin === true });
    try {
      if (!isShared)
        await file.at("project_id", () => setRedaction(client, file.spec.project_id, file.spec.redact_pii));
      const request = await buildRequest(job, models, caseFiles);
      await (options.dryRun ? showDryRun(job, request, options) : runRequest(job, models, request, options));
    } finally {
      models.close();
      stopPrograms();
    }
  };
}

async function runRequest(job: Job, models: Models, request: RunRequest, options: RunOptions): Promise<void> {
  const { client, file } = job;
  const { applications } = request;
  const outputsId = options.resume?.startsWith(JOURNAL_PREFIX) ? options.resume : undefined;
  const runId = outputsId ? undefined : options.resume;
  const journal = new Journal(options.data, file.path, outputsId);
  if (!runId) {
    await journal.open();
    await prepare(job, request, options.recalibrate === true);
  }

  try {
    if (applications && !runId) await journal.during(applications.ask(journal));
    stopPrograms();
    const start = () => (runId ? resumeRun(job, models, runId, request) : request.start());
    const run = await runToEnd(job, models, start, () => journal.advise());
    if (run.status === "DONE") journal.erase();
    await conclude(client, run, await questionFor(job, run, options), options, applications?.cases.rows);
    if (run.status === "ERROR") note(`To continue without paying twice: assay run ${file.path} --resume ${run.id}`);
    else journal.advise();
  } catch (error) {
    journal.advise();
    throw error;
  }
}

/** The run's own gate decides only its candidates. Under `gate_baseline`, the baseline decides if they would exit 0. */
async function questionFor({ client, file }: Job, run: Run, { allowUnderpowered }: RunOptions): Promise<GateQuestion> {
  if (!file.spec.gate_baseline || !run.gate_result || exitCodeOf(run.gate_result, allowUnderpowered) !== 0) return {};
  const question = { model: run.arms[0]?.label };
  if (!(await client.evals.gate(run.id, question)).pass) return question;
  note("The baseline meets the thresholds too, as gate_baseline requires.");
  return {};
}

function mayNeedRedactionChoice({ file, isShared }: Job): boolean {
  const { redact_pii, criterion_id, criterion_ids, rubric, metrics } = file.spec;
  const hasJudge =
    file.criteria.length > 0 ||
    criterion_id ||
    criterion_ids ||
    rubric ||
    metrics.some((name) => name.startsWith("rubric_"));
  const callsModel = hasJudge || file.arms.some(({ arm }) => arm.model !== undefined && arm.model !== STORED);
  return Boolean(callsModel) && !isShared && redact_pii === undefined;
}

function requireRedactionChoice(job: Job, { redacted_prompts, sample_count }: DryRun): void {
  if (!mayNeedRedactionChoice(job) || redacted_prompts <= MAX_REDACTED_UNASKED * sample_count) return;
  throw job.file.mistake(
    "dataset",
    `Redaction would change ${redacted_prompts} of the ${sample_count} prompts, so choose what production does. Add redact_pii: true to replace personal data before a model sees it, or redact_pii: false to send the text as it is.`,
  );
}

/** Finds the run's mistakes before anything is paid for, and then calibrates its judges. */
async function prepare(job: Job, request: RunRequest, isForced: boolean): Promise<void> {
  const { judges, applications } = request;
  const labelled = judges.filter(({ labels }) => labels);
  const paysFirst = isForced || applications?.calls || (await uncalibrated(job, labelled)).length > 0;
  if (paysFirst || mayNeedRedactionChoice(job)) requireRedactionChoice(job, await dryRunUncalibrated(job, request));
  for (const judge of labelled) await ensureCalibration(job, judge, isForced);
}

/** A switch test is refused until its judge is calibrated, but its first candidate is sent the same prompts. */
function dryRunUncalibrated({ file }: Job, { body, dryRun }: RunRequest): Promise<DryRun> {
  async function ofFirstCandidate(): Promise<DryRun> {
    const alone = await dryRun({
      baseline_model: body.candidate_models[0],
      candidate_models: [],
      eval_kind: undefined,
      rubric: undefined,
      judge_model: undefined,
    });
    const message = "Until the judge is calibrated, the estimate covers only the first candidate and its verdicts.";
    // The paired thresholds lack a candidate only in this stand-in.
    const warnings = alone.warnings.filter(({ code }) => code !== "gate_unsupported");
    return { ...alone, warnings: [...warnings, { code: "partial_estimate", message }] };
  }
  return file.at("", async () => (await dryRun().catch(unless("judge_not_trusted"))) ?? ofFirstCandidate());
}

async function uncalibrated({ client }: Job, judges: Judge[]): Promise<Judge[]> {
  const areDone = await Promise.all(judges.map((judge) => !judge.labels || isCalibrated(client, judge)));
  return judges.filter((_, at) => !areDone[at]);
}

function runToEnd(
  { client, file }: Job,
  models: Models,
  start: () => Promise<Run>,
  onCancel: () => void,
): Promise<Run> {
  async function begin(): Promise<string> {
    const run = await file.at("", start);
    try {
      models.requireFrozenIn(run);
    } catch (error) {
      await client.evals.cancel(run.id).catch(() => {});
      throw error;
    }
    for (const { message } of run.warnings) note(`warning: ${message}`);
    if (!run.gate) note(`warning: ${file.path} has no gate, so the run cannot pass and the exit code will be 2.`);
    return run.id;
  }
  return cancelledOnSignal(client, begin, (id) => watchRun(client, id, "Running"), onCancel);
}

async function showDryRun(job: Job, request: RunRequest, { json }: ServerOptions): Promise<void> {
  const toCalibrate = await uncalibrated(job, request.judges);
  const willCalibrate = toCalibrate.length > 0;
  for (const { name } of toCalibrate)
    note(`The judge of ${name} is not calibrated on these labels yet. A real run does that first.`);
  const dryRun = await (willCalibrate ? dryRunUncalibrated(job, request) : job.file.at("", request.dryRun));
  requireRedactionChoice(job, dryRun);
  // The server does not know of the calibration to come, and foresees a refusal.
  const warnings = dryRun.warnings.filter(({ code }) => !(willCalibrate && code === "judge_not_trusted"));
  if (json) return printJson({ ...dryRun, warnings });

  const { sample_count, required_samples, estimated_cost_usd, null_reasons } = dryRun;
  for (const { message } of warnings) note(`warning: ${message}`);
  const cost = estimated_cost_usd === null ? null_reasons.estimated_cost_usd : `$${estimated_cost_usd.toFixed(4)}`;
  const calls = request.applications?.calls;
  print(
    `Samples: ${sample_count}${required_samples === null ? "" : ` (equally good models need ${required_samples})`}`,
    `Estimated cost, without calibration: ${cost}`,
    ...(calls
      ? [`Calls of applications: ${calls}. Their cost, and their outputs' share of the judges', is unknown.`]
      : []),
    "Nothing was run.",
  );
}
