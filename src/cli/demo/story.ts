// The demo, told through the public API. Every figure and decision that it prints is the server's answer.
import type { Assay, GateCheck, NewRun, Run } from "../../client/index.ts";
import { brokenRule } from "../../simulator/support-desk.ts";
import { judgeRecord, percent, withInterval } from "../output/figures.ts";
import { watchRun } from "../output/progress.ts";
import { print, table } from "../output/terminal.ts";
import { CRITERION_ID, importLabelledTraffic, LABELLED, MODELS, TAG, TICKETS } from "./setup.ts";

const REQUIRED = 0.8;
const CONCURRENCY = 64;

/** Gives the run that the gate stopped. */
export async function tellStory(client: Assay): Promise<Run> {
  print("", "Demo: a support desk. Its tickets, labels, models and prices are all SIMULATED, so the truth is known.");

  await importLabelledTraffic(client);
  print("", `1. Measure the judge. Imported ${TICKETS} answered tickets, ${LABELLED} of them with a simulated label.`);
  const { calibration_run_id } = await client.criteria.calibrate(CRITERION_ID, { concurrency: CONCURRENCY });
  await finish(client, calibration_run_id as string, "Calibrating");
  print(indented(judgeRecord(await client.criteria.get(CRITERION_ID))));

  print("", `2. Is the cheap ${MODELS.cheap} good enough? To ship, ${percent(REQUIRED)} of its answers must be right.`);
  const trial = await runOnTraffic(client, {
    name: "Is the cheap model good enough? (simulated)",
    baseline_model: MODELS.better,
    candidate_models: [MODELS.cheap],
    gate: { min_pass_rate: REQUIRED },
  });
  await showRates(client, trial);
  const { checks } = await client.evals.gate(trial.id, { min_observed_pass_rate: REQUIRED });
  print("", ...table(checks.toReversed().map(verdictOf)).map(indented));

  print("", `3. Can ${MODELS.better} replace ${MODELS.production}, which wrote the logged answers?`);
  const { id, certified } = await runOnTraffic(client, {
    name: "Switch to the large model (simulated)",
    baseline_model: "__stored__",
    candidate_models: [MODELS.better],
  });
  const gate = await client.evals.gate(id);
  print(indented(`${certified ? "Certified switch" : "Switch"}: ${gate.decision.toUpperCase()}. ${gate.reason}`));
  return trial;
}

export function curlLine(url: string, key: string, { id }: Run): string {
  return `curl -H 'Authorization: Bearer ${key}' '${url}/v1/evals/${id}/gate?format=markdown'`;
}

const indented = (line: string) => `   ${line}`;

function verdictOf({ measure, model, decision }: GateCheck): string[] {
  const rate = measure === "observed_pass_rate" ? "the judge's raw rate" : "the corrected rate";
  const outcome = decision === "pass" ? "would have shipped" : "is stopped";
  return [`Gate on ${rate}:`, `${decision.toUpperCase()}. ${model} ${outcome}.`];
}

async function runOnTraffic(client: Assay, arms: NewRun): Promise<Run> {
  const traffic = { sample_filters: { tag: TAG }, sample_count: TICKETS, seed: 1 };
  const { id } = await client.evals.create({
    ...arms,
    ...traffic,
    criterion_id: CRITERION_ID,
    concurrency: CONCURRENCY,
  });
  return finish(client, id, "Running");
}

async function finish(client: Assay, id: string, title: string): Promise<Run> {
  const run = await watchRun(client, id, indented(title.padEnd(11)));
  if (run.status !== "DONE") throw new Error(`Run ${id} ended as ${run.status}. ${run.error?.message ?? ""}`);
  return run;
}

/** Sets the truth, read from the run's own answers, beside what Assay could know. */
async function showRates(client: Assay, { id, results }: Run): Promise<void> {
  const samples = await Array.fromAsync(client.evals.samples(id, { with_content: true }));
  const answers = samples.flatMap(({ arms }) => arms).map((arm) => ({ ...arm, rule: brokenRule(arm.answer ?? "") }));
  const rows = (results?.per_model ?? []).map((arm) => [
    arm.model,
    withInterval(arm.observed_pass_rate, arm.observed_ci) ?? "-",
    withInterval(arm.corrected_pass_rate, arm.corrected_ci) ?? "-",
    percent(answers.filter(({ model, rule }) => model === arm.model && !rule).length / samples.length),
  ]);
  print("", ...table([["Model", "Observed by the judge", "Corrected by Assay", "True"], ...rows]).map(indented));

  const missed = answers.find(({ model, verdict, rule }) => model === MODELS.cheap && verdict === "pass" && rule);
  if (missed) print("", indented(`The judge passed: "${missed.answer}"`), indented(`The policy says:  ${missed.rule}`));
}
