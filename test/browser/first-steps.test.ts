import { expect, test } from "vitest";
import { Assay } from "../../src/client/index.ts";
import { answer } from "../../src/simulator/marks.ts";
import { expectAccessible, expectText, follow, labelTruly, openDashboard, press, region, visit } from "./page.ts";
import { adminKey, newWorkspace, providerUrl, questions, times, url } from "./workspace.ts";

test("a new user gets from an empty workspace and a spreadsheet to a spot-checked verdict", async () => {
  const { key } = await new Assay({ url, apiKey: adminKey }).post("/v1/workspaces", { body: { name: "New" } });
  const sheet = ["input,output", ...times(120, (n) => `Question ${n}?,"${answer(n % 20 > 0, `${n}`)}"`)].join("\n");
  const page = await openDashboard(key);
  const dialog = (name) => page.getByRole("dialog", { name, exact: true });

  await follow(page, "Datasets");
  await press(page, "Upload a dataset");
  await page
    .getByLabel("File")
    .setInputFiles({ name: "answers.csv", mimeType: "text/csv", buffer: Buffer.from(sheet) });
  await press(page, "Upload");
  await follow(page, "See the cases");
  await region(page, "Cases").waitFor();

  await press(page, "New run");
  await press(page, "Connect a model");
  await dialog("Connect a model").getByLabel("Name").fill("judge");
  await page.getByLabel("Provider", { exact: true }).selectOption("OpenAI-compatible");
  await page.getByLabel("Upstream model").fill("judge-tpr90-tnr70");
  await page.getByLabel("Base URL").fill(providerUrl);
  await press(page, "Save");
  await press(page, "New judge");
  await dialog("New judge").getByLabel("Name").fill("correct");
  await dialog("New judge").getByLabel("Prompt").fill("Is the answer right?");
  await dialog("New judge").getByRole("combobox", { name: "Model" }).fill("judge");
  await page.keyboard.press("Tab");
  await press(page, "Create the judge");
  await page.getByLabel("Corrected pass rate").fill("50");
  await press(page, "Turn logging on");
  await page.getByRole("button", { name: "Turn logging on" }).waitFor({ state: "detached" });
  await press(page, "Start the run");
  // Nobody has measured this judge, so its word passes nothing.
  await expectText(region(page, "Decision"), /^Refused/);

  await press(page, "Check the judge");
  await page.getByLabel("Prompts to draw").fill("30");
  await expectText(dialog("Check the judge"), /up to 30 labels.*The gate will wait/);
  await press(page, "Draw the sample");
  await page.getByRole("article").waitFor();
  await labelTruly(page, 30);
  await expectText(region(page, "What people found"), /30 random prompts of 120.*People \d.*The judge \d/);
  await expectText(region(page, "Decision"), /^Pass.*by a spot check of 30 prompts/);
});

test("with no logs and no labels, the pages say what to do and link to it", async () => {
  const { api, key, newJudge, run } = await newWorkspace({ judge: "judge-tpr90-tnr90", writer: "writer-p80" });
  await api.patch("/v1/workspace", { body: { request_logging: false } });
  const judge = await newJudge();
  const page = await openDashboard(key, `/judges/${judge.id}/label`);
  await expectText(page.getByRole("main"), /No logged answers to label.*upload a dataset/);

  const gate = { min_pass_rate: 0.7 };
  const { id } = await run({ baseline_model: "writer", criterion_id: judge.id, gate }, questions(5));
  await visit(page, `/runs/${id}`);
  await expectText(region(page, "Decision"), "Refused");
  const dialog = page.getByRole("dialog");
  expect(await dialog.innerText()).not.toMatch(/will refuse|PATCH/);
  await expectAccessible(page);
  await follow(dialog, "Settings");
  await expect.poll(() => page.url()).toMatch(/#\/settings\/logging$/);

  await follow(page, "Runs");
  await press(page, "New run");
  await press(page, "Turn logging on");
  await expect.poll(async () => (await api.get("/v1/workspace")).request_logging).toBe(true);
  await press(page, "Close");
  await visit(page, `/runs/${id}`);
  await expectText(page.getByRole("dialog"), /Logging was off when this run started.*Logging is on now/);
});
