import { Command, InvalidArgumentError, Option } from "commander";
import { connected } from "../connect.ts";
import { conclude, emptyOutputs } from "../outcome.ts";
import { endingInGate, type OutcomeOptions, parseNonEmpty } from "../program.ts";
import { watchRun } from "../watch.ts";

/** Each threshold has a flag of its name. */
const THRESHOLDS = Object.entries({
  min_pass_rate: "for the rate corrected for the judge's errors",
  min_observed_pass_rate: "for the judge's raw rate",
  min_win_rate: "against the baseline",
  min_assertion_pass_rate: "for the share that passes every assertion",
  noninferiority_margin: "how much worse than the baseline a candidate may be",
}).map(([name, help]) => ({
  name,
  flag: new Option(`--${name.replaceAll("_", "-")} <rate>`, help).argParser(parseRate),
}));

export const gateCommand = endingInGate(
  new Command("gate")
    .summary("Decide whether a run passes.")
    .description("Wait for a run to end, and decide whether it passes. Thresholds given here add to the run's own.")
    .argument("<run_id>", "the run, such as evr_…")
    .option("--model <label>", "decide for this arm alone", parseNonEmpty),
).action(gate);
for (const { flag } of THRESHOLDS) gateCommand.addOption(flag);

async function gate(id: string, options: OutcomeOptions & { model?: string }): Promise<void> {
  const given = THRESHOLDS.map(({ name, flag }) => [name, gateCommand.getOptionValue(flag.attributeName())]);
  const question = { ...Object.fromEntries(given), model: options.model };
  emptyOutputs(options);
  await connected({ ...options, onlyReads: true }, async ({ client }) => {
    const run = await client.evals.get(id);
    await conclude(client, run.status === "RUNNING" ? await watchRun(client, id, "Running") : run, question, options);
  });
}

function parseRate(text: string): number {
  if (!/^\d*\.?\d+$/.test(text) || Number(text) > 1)
    throw new InvalidArgumentError("Give a rate from 0 to 1, like 0.9.");
  return Number(text);
}
