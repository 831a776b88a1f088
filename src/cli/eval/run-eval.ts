import { ApiError, type DryRun, type NewRun, type Run } from "../../client/index.ts";
import { connected } from "../connect.ts";
import type { OutcomeOptions } from "../options.ts";
import { conclude, emptyOutputs } from "../outcome.ts";
import { watchRun } from "../output/progress.ts";
import { note, print, printJson } from "../output/terminal.ts";
import { cancelledOnSignal } from "./cancel.ts";
import { calibrate, isCalibrated, type Judge, noteRecord } from "./criterion.ts";
import { EvalFile } from "./eval-file.ts";
import type { Job } from "./inputs.ts";
import { Models } from "./models.ts";
import { buildRequest, checkCaseFiles } from "./request.ts";
import { resumeRun } from "./resume.ts";

export interface RunOptions extends OutcomeOptions {
  dryRun?: boolean;
  recalibrate?: boolean;
  repin?: boolean;
  resume?: string;
}

export async function runEval(path: string, options: RunOptions): Promise<void> {
  emptyOutputs(options);
  const file = await EvalFile.read(path);
  const caseFiles = await checkCaseFiles(file);

  await connected(options, async ({ client, isShared }) => {
    const job = { client, file };
    const models = new Models(job, { isShared, mayRepin: options.repin === true });
    try {
      const { body, judge } = await buildRequest(job, models, caseFiles);
      if (options.dryRun) {
        const dryRun = await file.at("", () => client.evals.dryRun(body));
        return options.json ? printJson(dryRun) : printDryRun(dryRun);
      }
      if (judge?.labels && !options.resume) await ensureCalibration(job, body, judge, options);

      const start = () => (options.resume ? resumeRun(job, models, options.resume, body) : client.evals.create(body));
      const run = await runToEnd(job, models, start);
      await conclude(client, run, {}, options);
      if (run.status === "ERROR") note(`To continue without paying twice: assay run ${path} --resume ${run.id}`);
    } finally {
      models.close();
    }
  });
}

async function ensureCalibration(job: Job, body: NewRun, judge: Judge, { recalibrate }: RunOptions): Promise<void> {
  const { client, file } = job;
  const isReused = (await isCalibrated(client, judge)) && !recalibrate;
  if (!isReused) {
    // A mistake in the run should show before the calibration is paid for.
    await file.at("", () =>
      client.evals.dryRun(body).catch((error: unknown) => {
        if (!(error instanceof ApiError && error.code === "judge_not_trusted")) throw error;
      }),
    );
    await calibrate(job, judge);
  }
  await noteRecord(client, judge, isReused);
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

function printDryRun(dryRun: DryRun): void {
  const { sample_count, required_samples, estimated_cost_usd, null_reasons, warnings } = dryRun;
  for (const { message } of warnings) note(`warning: ${message}`);
  const cost = estimated_cost_usd === null ? null_reasons.estimated_cost_usd : `$${estimated_cost_usd.toFixed(4)}`;
  print(
    `Samples: ${sample_count}${required_samples === null ? "" : ` (equally good models need ${required_samples})`}`,
    `Estimated cost, without calibration: ${cost}`,
    "Nothing was run.",
  );
}
