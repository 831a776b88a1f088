import { existsSync } from "node:fs";
import { Command, Option } from "commander";
import { connected } from "../connect.ts";
import type { checkEval, RunOptions } from "../eval/run-eval.ts";
import { endingInGate, parseNonEmpty } from "../program.ts";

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
    .option("--reuse", "take the answers and verdicts of the same calls from recent runs")
    .option("--revision <name>", "what is being tested, such as a commit, in place of the file's", parseNonEmpty)
    .option(
      "--resume <id>",
      "continue a run that ended in an error, or from an application's saved outputs",
      parseNonEmpty,
    ),
).action(runEval);

/** The embedded server starts while the rest of the command loads, and checks the eval's files. */
async function runEval(path: string, options: RunOptions): Promise<void> {
  let checking: ReturnType<typeof checkEval> | undefined;
  const check = () => (checking ??= import("../eval/run-eval.ts").then(({ checkEval }) => checkEval(path, options)));
  // A command given in the wrong folder must leave no data there.
  if (!existsSync(path)) await check();
  try {
    await connected({ ...options, meanwhile: () => check().catch(() => {}) }, async (to) => (await check())(to));
  } finally {
    // Even if the server did not start, an earlier pass is emptied from the outputs, and a mistake is reported first.
    await check();
  }
}
