import { expect, test } from "vitest";
import { answer } from "../../src/simulator/marks.ts";
import { expectAccessible, expectText, follow, labelTruly, openDashboard, press, region } from "./page.ts";
import { newWorkspace, questions, times } from "./workspace.ts";

const shownId = (page) => page.getByRole("article").getAttribute("aria-label");
const draw = (api, id, size) => api.post("/v1/evals/{id}/spot_checks", { params: { id }, body: { size } });
const labelsOf = (api, id) => Array.fromAsync(api.list("/v1/spot_checks/{id}/labels", { params: { id } }));

test("two people share a spot check, through a stall and a reload", async () => {
  const { api, key, keyFor, newJudge, run } = await newWorkspace({ judge: "judge-tpr90-tnr70" });
  const steps = [{ role: "assistant", tool_calls: [{ id: "1", function: { name: "search", arguments: "{}" } }] }];
  const rows = times(400, (n) => ({
    input: `Question ${n}?`,
    outputs: { hidden_arm: { answer: answer(n % 5 > 0, `${n}`), context: "<b>Retrieved</b>", steps } },
  }));
  const criterion_id = (await newJudge()).id;
  const { id } = await run(
    { baseline_model: { stored: "hidden_arm" }, criterion_id, gate: { min_pass_rate: 0.7 } },
    rows,
  );
  const mine = await openDashboard(key, `/runs/${id}`, { refusals: [400] });
  mine.on("dialog", (dialog) => dialog.accept());
  await press(mine, "Check the judge");
  await mine.getByLabel("Prompts to draw").fill("5");
  await expectText(mine.getByRole("dialog", { name: "Check the judge" }), "It must be at least 20.");
  await mine.getByLabel("Prompts to draw").fill("20");
  await expectText(mine.getByRole("dialog", { name: "Check the judge" }), /up to 20 labels.*The gate will wait/);
  await expectAccessible(mine);
  await mine.getByRole("button", { name: "Draw the sample" }).dblclick();
  await expectText(mine.getByRole("article"), /search.*<b>Retrieved<\/b>/);
  expect(await mine.content()).not.toContain("hidden_arm");
  await expectAccessible(mine);
  const [{ id: checkId }, ...others] = (await api.get("/v1/evals/{id}/spot_checks", { params: { id } })).data;
  expect(others).toEqual([]);

  const theirs = await openDashboard(await keyFor("colleague", ["label"]), `/spot-checks/${checkId}`);
  let isStalled = true;
  await mine.route("**/labels", (route) => isStalled || route.continue());
  const first = await shownId(mine);
  await mine.keyboard.type("nmy note\npu");
  expect(await shownId(mine)).toBe(first);
  await labelTruly(mine, 10);
  await labelTruly(theirs, 4);
  await expectText(mine.getByRole("alert"), "10 labels not saved yet");
  await expectText(theirs.getByRole("main"), /Some answers still await a label.*Saved in all: 4 of 20/);
  expect(await theirs.getByRole("button", { name: "Undo" }).isDisabled()).toBe(true);
  await mine.reload();
  await labelTruly(mine, 5);
  isStalled = false;
  await mine.keyboard.press("s");
  await press(mine, "Label the rest");
  await mine.getByRole("article").waitFor();
  await labelTruly(mine, 1);

  await region(mine, "What people found").waitFor();
  const labels = await labelsOf(api, checkId);
  expect(labels.filter(({ actor }) => actor === "colleague")).toHaveLength(4);
  expect(labels.filter(({ critique }) => critique)).toMatchObject([{ item_id: first, critique: "my note" }]);
  for (const { verdict, answers } of labels) expect(verdict).toBe(answers[0].index % 5 > 0 ? "pass" : "fail");
  const { results, gate_result } = await api.evals.get(id);
  const [people, judge] = [gate_result.checks[0].actual, results.per_model[0].observed_pass_rate].map((rate) =>
    (100 * rate).toFixed(1),
  );
  await expectText(region(mine, "What people found"), new RegExp(`People ${people}.*The judge ${judge}`));
  await expectText(region(mine, "The labellers' notes"), "my note");
  expect(await mine.getByRole("main").innerText()).not.toMatch(/POST|assay label/);
  await expectAccessible(mine);
});

test("a rubric's pairs are labelled by A, B and T, and an undecided check is extended", async () => {
  const { api, key, run } = await newWorkspace({ ranker: "ranker", old: "writer-p50", new: "writer-p80" });
  const arms = { baseline_model: "old", candidate_models: ["new"] };
  const rubric = { rubric: "Which is right?", judge_model: "ranker", gate: { min_win_rate: 0.5 } };
  const { id } = await run({ ...arms, ...rubric }, questions(60));
  const check = await draw(api, id, 20);
  const page = await openDashboard(key, `/runs/${id}`, { viewport: { width: 360, height: 800 } });
  await expectText(region(page, "Decision"), /Underpowered.*A spot check awaits labels/);
  await press(page, "Label the answers");
  await expectText(page.getByRole("main"), /Which is right\?.*Answer A.*Answer B/);
  await expectAccessible(page);
  const given = {};
  for (let n = 0; n < check.item_count; n++) {
    const key = "ab"[n] ?? "t";
    given[await shownId(page)] = key === "t" ? "tie" : key.toUpperCase();
    await page.keyboard.type(`p${key}`);
  }
  await expectText(region(page, "What people found"), /Win rate.*People.*The judge/);
  const labels = await labelsOf(api, check.id);
  expect(Object.fromEntries(labels.map(({ item_id, verdict }) => [item_id, verdict]))).toEqual(given);

  await press(page, "Label more to decide");
  await expectText(page.getByRole("status", { name: "Estimate" }), "more prompts");
  await press(page, "Draw the sample");
  await page.getByRole("article").waitFor();
  await follow(page, "The report");
  await expectText(region(page, "The gate waits for labels"), /0 of \d+ are in/);
});
