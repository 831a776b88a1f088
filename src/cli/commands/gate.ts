import { Command, InvalidArgumentError } from "commander";
import { endingInGate, type OutcomeOptions, parseNonEmpty } from "../options.ts";

interface GateOptions extends OutcomeOptions {
  minPassRate?: number;
  minObservedPassRate?: number;
  minWinRate?: number;
  minAssertionPassRate?: number;
  noninferiorityMargin?: number;
  model?: string;
}

export const gateCommand = endingInGate(
  new Command("gate")
    .summary("Decide whether a run passes.")
    .description("Wait for a run to end, and decide whether it passes. Thresholds given here add to the run's own.")
    .argument("<run_id>", "the run, such as evr_…")
    .option("--min-pass-rate <rate>", "for the rate corrected for the judge's errors", parseRate)
    .option("--min-observed-pass-rate <rate>", "for the judge's raw rate", parseRate)
    .option("--min-win-rate <rate>", "against the baseline", parseRate)
    .option("--min-assertion-pass-rate <rate>", "for the share that passes every assertion", parseRate)
    .option("--noninferiority-margin <rate>", "how much worse than the baseline a candidate may be", parseRate)
    .option("--model <label>", "decide for this arm alone", parseNonEmpty),
).action(gate);

async function gate(id: string, options: GateOptions): Promise<void> {
  const { connected } = await import("../connect.ts");
  const { conclude, emptyOutputs } = await import("../outcome.ts");
  const { watchRun } = await import("../output/progress.ts");
  const question = {
    min_pass_rate: options.minPassRate,
    min_observed_pass_rate: options.minObservedPassRate,
    min_win_rate: options.minWinRate,
    min_assertion_pass_rate: options.minAssertionPassRate,
    noninferiority_margin: options.noninferiorityMargin,
    model: options.model,
  };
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
