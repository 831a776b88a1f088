import type { Run } from "../../client/index.ts";
import { connected } from "../connect.ts";
import type { OutcomeOptions } from "../options.ts";
import { conclude, emptyOutputs } from "../outcome.ts";
import { watchRun } from "../output/progress.ts";
import { note } from "../output/terminal.ts";
import { ensureCalibration } from "./calibration.ts";
import { cancelledOnSignal } from "./cancel.ts";
import { showDryRun } from "./dry-run.ts";
import { EvalFile, pathsNamedIn } from "./eval-file.ts";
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
