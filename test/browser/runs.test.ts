import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { download, expectAccessible, expectText, follow, openDashboard, pick, press, region } from "./page.ts";
import { newWorkspace, questions, times } from "./workspace.ts";

const runsOf = (api) => Array.fromAsync(api.evals.list());
const tab = (page, name) => page.getByRole("tab", { name }).click();

test("a spreadsheet with two columns of answers becomes a run, whose one bad slice fails it", async () => {
  const { api, key } = await newWorkspace();
  const rows = times(20, (n) => `Question ${n}?,yes,${n < 2 ? "no" : "yes"},${n < 4 ? "refunds" : "billing"},yes`);
  const buffer = Buffer.from(["Question,Old,New,Topic,Expected answer", ...rows].join("\r\n"));
  const page = await openDashboard(key, "/datasets");
  await press(page, "Upload a dataset");
  await page.getByLabel("File").setInputFiles({ name: "bots.csv", mimeType: "text/csv", buffer });
  for (const column of ["Old", "New"]) await page.getByLabel(`What ${column} holds`).selectOption("An answer to test");
  await page.getByLabel("What Topic holds").selectOption("A value to slice by");
  await expectAccessible(page);
  await press(page, "Upload");
  await press(page, "New run");
  await expect.poll(() => page.getByRole("combobox", { name: "Candidate 1" }).inputValue()).toBe("Stored: New");
  await pick(page, "Slice by", "Topic");
  await page.getByLabel("The answer equals the expected one").check();
  await page.getByLabel("exact_match at least").fill("80");
  await page.getByLabel("In every slice").check();
  await expectText(page.getByRole("status", { name: "Estimate" }), "20 samples");
  await press(page, "Start the run");

  await expectText(region(page, "Checks"), /exact_match New, where Topic is refunds at least 80% Score 50\.0%.* Fail/);
  await expectText(
    region(page, "exact_match"),
    /the score itself, not its interval.* Old baseline 100\.0%.* New candidate 90\.0%/,
  );
  expect(await region(page, "exact_match").locator("[data-tone=good]").count()).toBe(0);
  await expectText(region(page, "What the decision rests on"), "New: supplied. Assay did not see what made them.");
  await tab(page, "Slices");
  await expectText(region(page, "By Topic"), /refunds \(4\) Old 100\.0%.* New 50\.0%.* billing \(16\)/);
  await expectAccessible(page);
  await tab(page, "Samples");
  await page.getByText("All", { exact: true }).click();
  await page.getByLabel("Slice", { exact: true }).selectOption("Topic: refunds");
  await expect.poll(() => page.getByRole("article").count()).toBe(4);
  const csv = readFileSync(await download(page, "CSV"), "utf8");
  expect(csv.trim().split("\n")).toHaveLength(1 + 2 * 20);
  expect(csv).toContain("Question 19?");

  await press(page, "Run again");
  await press(page, "Start the run");
  await expect.poll(() => runsOf(api)).toHaveLength(2);
  const gate = { scores: { exact_match: { min: 0.8, each_slice: true } } };
  expect((await runsOf(api)).map((run) => run.gate)).toEqual([gate, gate]);
});

test("a run takes several judges and an arm's own prompt, is reused, and shows what was really sent", async () => {
  const { api, key, upload, newJudge } = await newWorkspace({ judge: "judge-tpr90-tnr90", writer: "writer-p0" });
  await api.patch("/v1/projects/prj_default", { body: { redact_pii: true } });
  await newJudge();
  const { id } = await upload(times(3, (n) => ({ input: `Question ${n}, from ann@example.com` })));
  const page = await openDashboard(key, `/datasets/${id}`);
  await press(page, "New run");
  await pick(page, "Baseline", "writer");
  await press(page, "Add a candidate");
  await pick(page, "Candidate 1", "writer");
  await page.getByText("Give it its own prompt").last().click();
  await page.getByLabel("Candidate 1's system prompt").fill("Be brief.");
  await pick(page, "Judges", "correct (unmeasured)");
  await press(page, "New judge");
  const judgeForm = page.getByRole("dialog", { name: "New judge" });
  await judgeForm.getByLabel("Name").fill("Tone 1.2");
  await judgeForm.getByLabel("Prompt").fill("Is it polite?");
  await pick(page, "Model", "judge");
  await press(page, "Create the judge");
  await page.getByLabel("Observed pass rate: correct").fill("90");
  await page.getByLabel("Observed pass rate: Tone 1.2").fill("95");
  await page.getByLabel("Stop early").check();
  await expectText(page.getByRole("status", { name: "Estimate" }), "Redaction will change 3 prompts");
  await press(page, "Start the run");

  for (const judge of ["correct", "Tone 1.2"])
    await expectText(region(page, `Pass rate: ${judge}`), "writer 2 Observed");
  await expectText(region(page, "Decision"), '"writer 2" on "Tone 1.2" is');
  await expectText(region(page, "Against the baseline"), "correct and Tone 1.2 rests on a judge that is not trusted");
  await press(page, "Run again");
  await page.getByLabel("Reuse earlier answers").check();
  await press(page, "Start the run");
  await expectText(
    region(page, "What the decision rests on"),
    "6 answers and 12 verdicts were taken from earlier runs",
  );
  const gate = { scores: { correct: { min_observed_pass_rate: 0.9 }, "Tone 1.2": { min_observed_pass_rate: 0.95 } } };
  const same = { gate, stop_early: true, arms: [{ system: null }, { system: "Be brief." }] };
  expect(await runsOf(api)).toMatchObject([same, same]);
  await tab(page, "Samples");
  const sent = page.getByRole("article").first().locator("details", { hasText: "What the model was sent" }).last();
  await sent.locator("summary").click();
  await expectText(sent, /after redaction System Be brief\. User Question \d, from \S*EMAIL/);
  await expectAccessible(page);
});

test("a sample shows its context and tool steps, and a score with only a maximum is bad where it holds", async () => {
  const { key, run } = await newWorkspace();
  const call = { id: "1", type: "function", function: { name: "find_order", arguments: "{}" } };
  const steps = [
    { role: "assistant", content: null, tool_calls: [call] },
    { role: "tool", tool_call_id: "1", content: "Refunded" },
  ];
  const output = { answer: "Soon", context: ["Refunds take five days."], steps, scores: { rude: true } };
  const gate = { scores: { rude: { max: 0 }, assertions: { min: 0.1, max: 0.9 } } };
  const { id } = await run({ baseline_model: "__stored__", assertions: [{ type: "json_valid" }], gate }, [
    { input: "When?", output },
  ]);
  const page = await openDashboard(key, `/runs/${id}`);
  await expectText(region(page, "rude"), "Lower is better");
  // The form has no field for a second bound, and must not drop it.
  expect(await page.getByRole("button", { name: "Run again" }).isDisabled()).toBe(true);
  await tab(page, "Samples");
  for (const summary of ["Context: 1 passage", "2 steps before the answer"]) await page.getByText(summary).click();
  await expectText(page.getByRole("article"), /rude: true.*Refunds take five days\..*find_order.*Refunded Answer Soon/);
  expect(await page.locator("article [data-tone=good]").count()).toBe(0);
});

test("a name's runs are charted, two compare with what changed and the cases that flipped, and one is deleted", async () => {
  const { api, key, run } = await newWorkspace();
  const name = "Desk / 100% ~ evr_1";
  const runWith = (fails, min_assertion_pass_rate, order = (rows) => rows) =>
    run(
      {
        name,
        baseline_model: "__stored__",
        assertions: [{ type: "contains", value: "yes" }],
        gate: { min_assertion_pass_rate },
      },
      order(questions(10).map((row, n) => ({ ...row, output: `${fails.includes(n) ? "no" : "yes"} to ${n}` }))),
    );
  await runWith([0], 0.9);
  await runWith([1, 2], 0.7, (rows) => rows.toReversed());
  const page = await openDashboard(key, "/runs", { colorScheme: "dark", viewport: { width: 360, height: 2400 } });
  await expectText(page.getByRole("table", { name: "Runs" }), /assertions 80\.0% \(.* assertions 90\.0% \(/);
  await page
    .getByRole("link", { name: `History of ${name}` })
    .first()
    .click();
  await expectText(page.getByRole("heading", { level: 1 }), name);
  await page.locator(".chart-run").last().hover();
  await expectText(region(page, "Over time"), "Stored answers 80.0% (49.0 to 94.3)");
  await page.locator(".chart-run").first().hover();
  await expectText(region(page, "Over time"), "Stored answers 90.0% (");
  // The datasets differ, so no line joins the two points.
  expect([await page.locator(".chart circle").count(), await page.locator(".chart-link").count()]).toEqual([2, 0]);
  await expectAccessible(page);
  await follow(page.getByRole("row").last(), name);
  await press(page, "Close");

  for (const box of await page.getByRole("checkbox").all()) await box.check();
  await press(page, "Compare");
  await expectText(region(page, "What changed"), /Dataset .* Thresholds: assertion pass rate 90% 70%/);
  await expectText(region(page, "Scores"), /90\.0% 80\.0% −10\.0 pts .* 1 better, 2 worse No clear change/);
  await expectText(page.getByRole("article").first(), /Worse on assertions .* Before: .* yes to 2 After: .* no to 2/);
  await expectText(page.getByRole("article").last(), /Better on assertions .* no to 0 .* yes to 0/);
  await expectAccessible(page);

  await follow(region(page, "After"), name);
  await tab(page, "Setup");
  await press(page, "Delete the run");
  await press(page.getByRole("dialog", { name: "Delete this run?" }), "Delete the run");
  await expectText(page.getByRole("table", { name: "Runs" }), /^(?!.*80\.0%).* 90\.0%/);
  expect(await runsOf(api)).toHaveLength(1);
});
