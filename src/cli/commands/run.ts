import { Command, Option } from "commander";
import type { NewRun, Run } from "../../client/index.ts";
import { connected } from "../connect.ts";
import { EvalFile, pathsNamedIn } from "../eval/eval-file.ts";
import type { Job } from "../eval/inputs.ts";
import { ensureCalibration, isCalibrated, type Judge } from "../eval/judges.ts";
import { Models } from "../eval/models.ts";
import { buildRequest, checkCaseFiles, resumeRun } from "../eval/request.ts";
import { conclude, emptyOutputs, endingInGate, type OutcomeOptions } from "../outcome.ts";
import { parseNonEmpty, type ServerOptions } from "../program.ts";
import { note, print, printJson } from "../terminal.ts";
import { cancelledOnSignal, watchRun } from "../watch.ts";

interface RunOptions extends OutcomeOptions {
  dryRun?: boolean;
  recalibrate?: boolean;
  repin?: boolean;
  resume?: string;
}

export const runCommand = endingInGate(
  new Command("run")
    .summary("Run the eval that a YAML file describes, and gate on it.")
    .description(
      "Upload the cases, calibrate the judge on the labels, run the models, and print the results and the gate. " +
        "Unchanged files and calibrations are reused. Ctrl-C cancels the run. `assay init` writes an example.",
    )
    .argument("[file]", "the eval file", "eval.yaml")
    .addOption(
      new Option("--dry-run", "check everything and estimate the cost, but call no model").conflicts([
        "resume",
        "recalibrate",
        "summary",
        "junit",
        "evidence",
      ]),
    )
    .option("--recalibrate", "measure the judge again although nothing has changed")
    .option("--repin", "change a shared server's pins to the file's")
    .option("--resume <run_id>", "continue this file's run that ended in an error", parseNonEmpty),
).action(runEval);

async function runEval(path: string, options: RunOptions): Promise<void> {
  emptyOutputs(options, await pathsNamedIn(path));
  const file = await EvalFile.read(path);
  const caseFiles = await checkCaseFiles(file);

  await connected(options, async ({ client, isShared }) => {
    const job = { client, file };
    const models = new Models(job, { isShared, mayRepin: options.repin === true });
    try {
      const { body, judge } = await buildRequest(job, models, caseFiles);
      if (options.dryRun) return await showDryRun(job, body, judge, options);
      if (judge?.labels && !options.resume) await ensureCalibration(job, body, judge, options.recalibrate === true);

      const start = () => (options.resume ? resumeRun(job, models, options.resume, body) : client.evals.create(body));
      const run = await runToEnd(job, models, start);
      await conclude(client, run, {}, options);
      if (run.status === "ERROR") note(`To continue without paying twice: assay run ${path} --resume ${run.id}`);
    } finally {
      models.close();
    }
  });
}

function runToEnd({ client, file }: Job, models: Models, start: () => Promise<Run>): Promise<Run> {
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
  return cancelledOnSignal(client, begin, (id) => watchRun(client, id, "Running"));
}

async function showDryRun({ client, file }: Job, body: NewRun, judge: Judge | undefined, { json }: ServerOptions) {
  const willCalibrate = judge?.labels !== undefined && !(await isCalibrated(client, judge));
  if (willCalibrate) note("The judge is not calibrated on these labels yet. A real run does that first.");
  const dryRun = await file.at("", () => client.evals.dryRun(body));
  // The server does not know of the calibration to come, and foresees a refusal.
  const warnings = dryRun.warnings.filter(({ code }) => !(willCalibrate && code === "judge_not_trusted"));
  if (json) return printJson({ ...dryRun, warnings });

  const { sample_count, required_samples, estimated_cost_usd, null_reasons } = dryRun;
  for (const { message } of warnings) note(`warning: ${message}`);
  const cost = estimated_cost_usd === null ? null_reasons.estimated_cost_usd : `$${estimated_cost_usd.toFixed(4)}`;
  print(
    `Samples: ${sample_count}${required_samples === null ? "" : ` (equally good models need ${required_samples})`}`,
    `Estimated cost, without calibration: ${cost}`,
    "Nothing was run.",
  );
}
