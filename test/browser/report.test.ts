import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { inPercent } from "../../src/dashboard/ui/api-wording.ts";
import {
  download,
  expectAccessible,
  expectText,
  expectVerified,
  follow,
  openDashboard,
  pick,
  press,
  region,
  visit,
} from "./page.ts";
import { newWorkspace, questions, times } from "./workspace.ts";

const MODELS = { judge: "judge-tpr95-tnr60", strong: "writer-p90", weak: "writer-p50" };
const STORED = { baseline_model: "__stored__", assertions: [{ type: "contains", value: "yes" }] };

function written(rate, ci) {
  const [value, lower, upper] = [rate, ...ci].map((figure) => (100 * figure).toFixed(1));
  return `${value}% (${lower} to ${upper})`;
}

test("a run is started from the form, its report read, and its evidence verified", async () => {
  const { api, key, upload, calibratedJudge } = await newWorkspace(MODELS);
  const [judge, dataset] = [await calibratedJudge(), await upload(questions(200))];
  const page = await openDashboard(key);
  await press(page, "New run");
  await page.getByLabel("Name", { exact: true }).fill("Cheaper model");
  await page.getByLabel("From").selectOption(dataset.id);
  await pick(page, "Judges", "correct (trusted)");
  await pick(page, "Baseline", "strong");
  await press(page, "Add a candidate");
  await page.getByRole("combobox", { name: "Candidate 1" }).fill("weak");
  await page.getByLabel("Corrected pass rate").fill("80.7");
  await page.getByLabel("Noninferiority margin").fill("7");
  await expectText(page.getByRole("status", { name: "Estimate" }), /200 samples, roughly \$0\.\d+/);
  await expectAccessible(page);
  await press(page, "Start the run");
  await expectText(page.getByRole("table", { name: "Runs" }), /Cheaper model.* Fail /);

  await follow(page, "Cheaper model");
  const [run] = await Array.fromAsync(api.evals.list());
  expect(run.gate).toEqual({ min_pass_rate: 0.807, noninferiority_margin: 0.07 });
  const gate = await api.evals.gate(run.id);
  expect(run.gate_result).toEqual(gate);
  await expectText(region(page, "Decision"), `Fail: do not ship ${inPercent(gate.reason)}`);
  const weak = run.results.per_model[1];
  const [observed, corrected] = [
    written(weak.observed_pass_rate, weak.observed_ci),
    written(weak.corrected_pass_rate, weak.corrected_ci),
  ];
  await expectText(region(page, "Pass rate"), `weak Observed ${observed} candidate Corrected ${corrected}`);
  await expectText(region(page, "Pass rate"), `of bad answers are passed: ${judge.calibration.fp} of 100`);
  await expectText(region(page, "Noninferiority"), /at most 7 pts worse weak correct −\d+\.\d pts \(−/);
  await expectAccessible(page);

  await page.getByRole("tab", { name: "Samples" }).click();
  await page.getByText("Regressions").click();
  const { data } = await api.get("/v1/evals/{id}/samples", {
    params: { id: run.id },
    query: { filter: "regressions" },
  });
  await expectText(
    page.getByRole("article").first(),
    new RegExp(`${data[0].source_id} .* strong Judged pass .* weak Judged fail Loss`),
  );
  await press(page, "Show more");
  await expect.poll(() => page.getByRole("article").count()).toBe(20);
  await expectAccessible(page);

  for (const [button, included] of [
    ["Evidence", false],
    ["Evidence with transcripts", true],
  ]) {
    const path = await download(page, button);
    await expectVerified(api, path);
    expect(JSON.parse(readFileSync(path, "utf8"))).toMatchObject({ run: { id: run.id }, content: { included } });
  }

  await page.keyboard.press("Escape");
  await expectText(page.locator(":focus"), /^Cheaper model$/);
});

test("no state short of a pass looks like one, and a null is never a 0", async () => {
  const { key, run, start, newJudge } = await newWorkspace({ ...MODELS, slow: "echo-ms60000", broke: "echo-broke" });
  const judged = { baseline_model: "strong", criterion_id: (await newJudge()).id };
  const states = {
    "Underpowered: too little evidence to ship": await run(
      { ...judged, gate: { min_observed_pass_rate: 0.85 } },
      questions(8),
    ),
    "Refused: this run cannot decide": await run({ ...judged, gate: { min_pass_rate: 0.1 } }, questions(8)),
    "Error: no decision": await run({ ...judged, baseline_model: "broke" }, questions(1)),
    "Running: no decision": await start({ ...judged, baseline_model: "slow" }, questions(1)),
  };
  const page = await openDashboard(key);
  for (const [headline, { id, results }] of Object.entries(states)) {
    await visit(page, `/runs/${id}`);
    await expectText(region(page, "Decision"), headline);
    if (!results) await expectText(region(page, "Decision"), /\d of \d steps/);
    if (results) await expectText(region(page, "Pass rate"), "Corrected Judge not calibrated");
    expect(await page.locator("[data-tone=good]").count(), headline).toBe(0);
    await expectAccessible(page);
  }
  await press(page, "Cancel the run");
  await page.keyboard.press("Escape");
  await expectText(page.getByRole("dialog"), /^slow.*Running: no decision/);
  await press(page, "Cancel the run");
  await press(page.getByRole("dialog", { name: "Cancel this run?" }), "Cancel the run");
  await expectText(region(page, "Decision"), "Cancelled: no decision");
});

test("a run without thresholds says so, and a trial does not become its decision", async () => {
  const { key, run } = await newWorkspace();
  const { id } = await run(
    STORED,
    times(4, (n) => ({ input: `Question ${n}?`, output: n === 0 ? "no" : "yes" })),
  );
  const page = await openDashboard(key, `/runs/${id}`, { refusals: [412] });
  await expectText(region(page, "Gaps and cost"), "3 of 4 0 0 No calls made");
  for (const [percent, decision] of [
    ["76", "fail"],
    ["75", "pass"],
  ]) {
    await page.getByLabel("At least").fill(percent);
    await press(page, "Try it");
    await expectText(region(page, "Trial"), `Trial only: this threshold alone would say ${decision}`);
  }
  await expectText(region(page, "Decision"), "No thresholds: no decision");
  expect(await page.locator("[data-tone=good]").count()).toBe(0);
});

test("a trial on a failed run gives that threshold's own result", async () => {
  const { key, run } = await newWorkspace();
  const answers = times(4, (n) => ({ input: `Question ${n}?`, output: n === 0 ? "no" : "yes" }));
  const { id } = await run({ ...STORED, gate: { min_assertion_pass_rate: 0.9 } }, answers);
  const page = await openDashboard(key, `/runs/${id}`, { refusals: [412] });
  for (const [percent, decision] of [
    ["70", "pass"],
    ["90", "fail"],
  ]) {
    await page.getByLabel("At least").fill(percent);
    await press(page, "Try it");
    await expectText(region(page, "Trial"), new RegExp(`would say ${decision}.* 75\\.0%.* ${percent}%`));
  }
  await expectText(region(page, "Decision"), "Fail: do not ship");
});

test("a running run's samples and cost keep up, and a cancelled one keeps its counts", async () => {
  const { api, key, start } = await newWorkspace({ slow: "echo-ms1500" });
  const { id } = await start({ ...STORED, baseline_model: "slow", concurrency: 1 }, questions(40));
  const page = await openDashboard(key, `/runs/${id}`);
  await page.getByRole("tab", { name: "Samples" }).click();
  await page
    .getByRole("tabpanel")
    .getByText(/No such samples so far|Sample 1 /)
    .first()
    .waitFor();
  const shown = await page.getByRole("article").count();
  await expect.poll(() => page.getByRole("article").count()).toBeGreaterThan(shown);
  await api.evals.cancel(id);
  await expectText(
    region(page, "Decision"),
    /Cancelled.* [1-9]\d* of 40 steps \d+ model calls?\. Cost: (at least )?\$0\.0/,
  );
});

test("a model's markup is shown as text", async () => {
  const { key, run } = await newWorkspace();
  const markup = '<img src="/health"> <b>bold</b> [link](/docs)';
  const { id } = await run({ ...STORED, name: markup }, [{ input: markup, output: markup }]);
  const page = await openDashboard(key, `/runs/${id}`);
  await page.getByRole("tab", { name: "Samples" }).click();
  await expectText(page.getByRole("article"), `Answer ${markup}`);
  expect(await page.getByRole("dialog").locator("img, b, a[href='/docs']").count()).toBe(0);
});

test("a large run opens with one request, and its one failure is found behind empty pages", async () => {
  const { api, key, run } = await newWorkspace();
  const last = 29_999;
  const { id } = await run(
    STORED,
    times(last + 1, (n) => ({ input: `${n}?`, output: n === last ? "no" : "yes" })),
  );
  const firstPage = await api.get("/v1/evals/{id}/samples", { params: { id }, query: { filter: "failures" } });
  expect(firstPage.data).toEqual([]);

  const page = await openDashboard(key);
  const asked = new Set();
  page.on("request", (request) => request.url().includes(id) && asked.add(new URL(request.url()).pathname));
  await follow(page, "Stored answers");
  await expectText(region(page, "Gaps and cost"), "29,999 of 30,000");
  expect([...asked]).toEqual([`/v1/evals/${id}`]);
  await page.getByRole("tab", { name: "Samples" }).click();
  await expectText(page.getByRole("article"), "Sample 30,000");
});
