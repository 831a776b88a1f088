import { Command, Option } from "commander";
import { endingInGate, parseNonEmpty } from "../options.ts";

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
).action(async (file, options) => (await import("../eval/run-eval.ts")).runEval(file, options));
