import { expect, onTestFinished, test } from "vitest";
import { Assay } from "../../src/client/index.ts";
import { startProvider } from "../../src/simulator/provider.ts";
import { project } from "./cli-support.ts";
import { startProcess } from "./support.ts";

const CRITERION = "crt_follows_policy";

async function serve(folder) {
  const { child, ended, printed } = folder.start(["serve", "--port", "0"]);
  const output = await printed(/^[\s\S]*The admin key is in .*\n/);
  const [, url, apiKey] = /(http:\S+)\/#key=(\S+)/.exec(output);
  const stop = () => child.kill("SIGTERM") && ended;
  return { output, url, apiKey, stop, client: new Assay({ url, apiKey }) };
}

/** What someone might start from the dashboard. */
async function expectModelsToWork({ evals }) {
  const { id } = await evals.create({
    baseline_model: "desk-mini",
    candidate_models: ["desk-large"],
    criterion_id: CRITERION,
    rubric: "Which answer follows the policy?",
    sample_filters: { tag: "support" },
    sample_count: 20,
  });
  const { criterion, results } = await evals.wait(id);
  expect([criterion.trust, results.per_model[1].unscored, results.per_candidate[0].unscored]).toEqual([
    "trusted",
    0,
    0,
  ]);
}

test("the demo survives an interruption, makes its point, and keeps working on later starts", async () => {
  const folder = project();
  const interrupted = folder.start(["serve", "--port", "0"]);
  const firstRecord = await interrupted.printed(/The judge is .*\n/);
  interrupted.child.kill("SIGKILL");
  await interrupted.ended;

  const first = await serve(folder);
  expect(first.output).toContain(firstRecord);
  expect(first.output).toMatch(
    /SIMULATED[\s\S]*raw rate: +PASS[\s\S]*corrected rate: +FAIL[\s\S]*Certified switch: PASS/,
  );
  expect(first.output).toMatch(/calibrated judge: +PASS.*\n.*spot check of 200 simulated labels: +FAIL/);
  const row = /desk-mini +\d.*/
    .exec(first.output)[0]
    .match(/[\d.]+/g)
    .map(Number);
  const [, observedLower, , , lower, upper, truth] = row;
  expect([truth < observedLower, lower < truth && truth < upper]).toEqual([true, true]);
  const curl = await startProcess("sh", ["-c", /curl .*/.exec(first.output)[0]]).ended;
  expect(curl.stdout).toContain("Assay gate: fail");
  const queue = await first.client.get("/v1/criteria/{id}/labels/next", { params: { id: CRITERION } });
  expect(queue.data).toHaveLength(100);
  const root = new Assay({ url: first.url, apiKey: folder.read(".assay/secrets/ASSAY_ADMIN_KEY") });
  expect((await root.get("/v1/models")).data).toEqual([]);
  const { base_url } = await first.client.get("/v1/models/{name}", { params: { name: "desk-judge" } });
  await first.stop();

  const second = await serve(folder);
  expect([second.apiKey, second.output.includes("SIMULATED")]).toEqual([first.apiKey, false]);
  await expectModelsToWork(second.client);
  expect(first.output).toMatch(/Version 1 missed \d of 9 checks, and version 2 passed/);
  const [{ id }] = (await second.client.get("/v1/approvals", { query: { status: "pending" } })).data;
  expect((await second.client.post("/v1/approvals/{id}/approve", { params: { id } })).status).toBe("approved");
  await second.stop();

  const squatter = await startProvider({ port: Number(new URL(base_url).port) });
  onTestFinished(squatter.close);
  await expectModelsToWork((await serve(folder)).client);
  expect(squatter.stats).toEqual({});
}, 180_000);
