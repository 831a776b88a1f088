// The main job with a real model, which both answers and judges. Its replies are random and mostly poor, so these tests
// assert what must hold whatever it says.
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { MIN_LABELS_PER_CLASS } from "../../src/core/stats/calibration.ts";
import { project, sharedServer } from "../node/cli-support.ts";
import { startOllama } from "./servers.ts";

const CASES = 2;
const CONTEXT_LENGTH = 1024;

/** Runs the example, cut down, with the real model in place of the simulated ones. */
async function runExample(labelsOfEach) {
  const ollama = await startOllama(CONTEXT_LENGTH);
  onTestFinished(ollama.close);
  const { client, env } = await sharedServer();
  const folder = project({}, env).withExample();

  // No cell of these tables has a line break.
  const [labelColumns, ...labels] = folder.read("labels.csv").split("\n");
  const labelled = (verdict) => labels.filter((row) => row.startsWith(verdict)).slice(0, labelsOfEach);
  folder.write("labels.csv", [labelColumns, ...labelled("pass"), ...labelled("fail")].join("\n"));
  const [caseColumns, ...cases] = folder.read("cases.csv").split("\n");
  folder.write("cases.csv", [caseColumns, ...cases.slice(0, CASES)].join("\n"));
  const models = { current: ollama.pin, judge: ollama.pin };
  folder.write("eval.yaml", { ...parse(folder.read("eval.yaml")), models, candidate_models: [] });

  const ended = await folder.run("run", "eval.yaml", "--json");
  console.log(ended.stderr);
  const [criterion] = (await client.get("/v1/criteria")).data;
  return { ...ended, folder, criterion, labelCount: 2 * labelsOfEach };
}

/** What the calibration's own figures allow to be said of the judge. */
function deservedTrust({ tp, fn, tn, fp, youden_ci }) {
  if (Math.min(tp + fn, tn + fp) < MIN_LABELS_PER_CLASS) return "under_measured";
  return youden_ci[0] > 0 ? "trusted" : "no_signal";
}

async function expectHonestResult({ code, stdout, folder, labelCount, criterion: { calibration, trust } }) {
  const { tp, fn, tn, fp, unscored } = calibration;
  expect(tp + fn + tn + fp + unscored).toBe(labelCount);
  expect(trust).toBe(deservedTrust(calibration));

  const { run, gate } = JSON.parse(stdout);
  // So few samples cannot show the example's pass rate of 0.8, whatever the judge.
  expect(gate.pass).toBe(false);
  expect(code).not.toBe(0);
  if (run.status === "ERROR") return expect(run.error.code).toBe("nothing_scored");

  const [result] = run.results.per_model;
  expect(result.judged_pass + result.judged_fail + result.unscored).toBe(CASES);
  expect(result.assertions.map(({ passed, failed }) => passed + failed)).toEqual([CASES, CASES]);
  if (trust !== "trusted") {
    expect(result.corrected_pass_rate).toBeNull();
    expect(gate.checks.find(({ check }) => check === "min_pass_rate").decision).toBe("refused");
  }
  expect(await folder.run("evidence", run.id, "--with-content")).toMatchObject({ code: 0 });
}

test("with default settings, a small judge gives verdicts, and gets only the trust that it earns", async () => {
  const outcome = await runExample(3);
  const { calibration } = outcome.criterion;
  expect(calibration?.unscored, outcome.stderr).toBeLessThan(outcome.labelCount);
  await expectHonestResult(outcome);
});
