import { expect, test } from "vitest";
import { expectAccessible, expectText, follow, openDashboard, press, region, visit } from "./page.ts";
import { newWorkspace, questions } from "./workspace.ts";

const all = (api, path) => Array.fromAsync(api.list(path));

async function workspaceWithSuite() {
  const workspace = await newWorkspace({ echo: "echo", judge: "echo" });
  const dataset = await workspace.upload(questions(2));
  const suite = await workspace.api.post("/v1/evals/suites", {
    body: {
      ...{ name: "Suite", dataset_id: dataset.id, models: ["echo"], metrics: ["assertions"] },
      ...{ assertions: [{ type: "max_length", value: 200 }], promote_if: { assertions: { min: 0.5 } } },
    },
  });
  return { ...workspace, dataset, suite };
}

test("a threshold of 0.8 is questioned, a refusal is shown at its field, and a double click starts one run", async () => {
  const { api, key, upload } = await newWorkspace({ echo: "echo" });
  const [dataset] = [await upload(questions(2)), await upload(questions(3))];
  const page = await openDashboard(key, "/runs", { refusals: [400, 404] });
  await press(page, "New run");
  await expectText(page.getByLabel("From"), /cases\.json \(3 cases, .*cases\.json \(2 cases, /);
  await page.getByLabel("From").selectOption(dataset.id);
  await press(page, "Add an assertion");
  await page.getByRole("combobox", { name: "Baseline" }).fill("unknown");
  await expectText(
    page.getByRole("group", { name: "Answers" }),
    'no model "unknown". Choose one from the list, or add it',
  );
  expect(await page.getByRole("button", { name: "Start the run" }).isDisabled()).toBe(true);
  const [tab] = await Promise.all([page.context().waitForEvent("page"), follow(page, "add it")]);
  await expectText(region(tab, "Models"), "echo");
  await tab.close();

  await page.getByRole("combobox", { name: "Baseline" }).fill("echo");
  await page.getByLabel("Stop early").check();
  await expectText(page.getByRole("group", { name: "Time and cost" }), "once its thresholds are decided. Set one.");
  await page.getByLabel("Stop early").uncheck();
  await page.getByLabel("Assertion pass rate").fill("0.8");
  await expectText(page.getByRole("status", { name: "Estimate" }), "2 samples");
  await press(page, "Start the run");
  await expectText(page.getByRole("group", { name: "Thresholds" }), "Did you mean 80%?");
  await expectAccessible(page);
  expect(await all(api, "/v1/evals")).toEqual([]);
  await press(page, "Use 80%");
  await expectText(page.getByRole("status", { name: "Estimate" }), "2 samples");
  await page.getByRole("button", { name: "Start the run" }).dblclick();
  await expectText(page.getByRole("table", { name: "Runs" }), " Pass ");
  expect(await all(api, "/v1/evals")).toMatchObject([{ gate: { min_assertion_pass_rate: 0.8 } }]);
});

test("an upload whose reply is lost is stored once, however often it is sent", async () => {
  const { api, key } = await newWorkspace();
  const page = await openDashboard(key, "/datasets", { refusals: [504] });
  await page.route(
    "**/v1/evals/datasets",
    async (route) => {
      // Chromium does not hand a file's bytes to a route, so the same form is built again.
      const body = new FormData();
      body.set("file", new File(['{"input": "a"}'], "cases.jsonl"));
      await api.post("/v1/evals/datasets", {
        body,
        headers: { "idempotency-key": route.request().headers()["idempotency-key"] },
      });
      await route.fulfill({ status: 504, body: "Timed out" });
    },
    { times: 2 },
  );
  await press(page, "Upload a dataset");
  await page
    .getByLabel("File")
    .setInputFiles({ name: "cases.jsonl", mimeType: "text/plain", buffer: Buffer.from('{"input": "a"}') });
  await page.getByRole("button", { name: "Upload", exact: true }).dblclick();
  await expectText(page.getByRole("alert"), "The server did not answer");
  await press(page, "Upload");
  await expectText(page.getByRole("alert"), "Uploaded 1 case");
  expect(await all(api, "/v1/evals/datasets")).toHaveLength(1);
});

test("two people edit a suite at once: other fields are merged, and the same field is a conflict", async () => {
  const { api, key, keyFor, suite } = await workspaceWithSuite();
  const stored = () => api.get("/v1/evals/suites/{id}", { params: { id: suite.id } });
  const path = `/suites/${suite.id}`;
  const pages = [await openDashboard(key, path), await openDashboard(await keyFor("colleague", ["evals:write"]), path)];
  const [mine, theirs] = pages;
  async function save(page, label, value) {
    await page.getByLabel(label).fill(value);
    await press(page, "Save");
  }
  for (const page of pages) await press(page, "Edit");
  await save(theirs, "assertions at least", "95");
  await expectText(theirs.getByRole("main"), "at least 95%");
  await save(mine, "Name", "Renamed");
  await expect
    .poll(stored)
    .toEqual({ ...suite, name: "Renamed", promote_if: { assertions: { min: 0.95 } }, revision: 3 });

  await expectText(mine.getByRole("main"), "at least 95%");
  for (const page of pages) await press(page, "Edit");
  await theirs.getByLabel("assertions at least").fill("0.5");
  await press(theirs, "Keep 0.5%");
  await press(theirs, "Save");
  await expectText(theirs.getByRole("main"), "at least 0.5%");
  await save(mine, "assertions at least", "60");
  await expectText(mine.getByRole("alert"), "Someone else has changed what you are editing");
  expect((await stored()).promote_if).toEqual({ assertions: { min: 0.005 } });
});

test("renaming a judge or a project, or pricing a model, keeps what someone else changed meanwhile", async () => {
  const { api, key, newJudge } = await newWorkspace({ judge: "echo" });
  const judge = await newJudge();
  const page = await openDashboard(key);
  const pin = { provider: "openai", upstream_model: "another" };
  for (const [screen, button, method, path, theirs, label, mine] of [
    [
      `/judges/${judge.id}`,
      "Edit",
      "patch",
      `/v1/criteria/${judge.id}`,
      { judge_prompt: "Stricter" },
      "Name",
      { name: "7" },
    ],
    [
      "/settings/projects",
      "Edit Default",
      "patch",
      "/v1/projects/prj_default",
      { evals_required: true },
      "Name",
      { name: "7" },
    ],
    ["/settings/models", "Edit judge", "put", "/v1/models/judge", pin, "Region", { region: "eu" }],
  ]) {
    await visit(page, screen);
    await press(page, button);
    await api[method](path, { body: theirs });
    await (mine.name ? page.getByLabel(label).fill(mine.name) : page.getByLabel(label).selectOption(mine.region));
    await press(page, "Save");
    await expect.poll(() => api.get(path)).toMatchObject({ ...theirs, ...mine });
    await page.getByRole("dialog").waitFor({ state: "hidden" });
  }
});

test("Escape asks before it discards a typed prompt, and a suite's refusal names no API field", async () => {
  const { key, suite } = await workspaceWithSuite();
  const page = await openDashboard(key, "/judges", { refusals: [400] });
  await press(page, "New judge");
  await page.keyboard.press("Escape");
  await press(page, "New judge");
  await page.getByLabel("Prompt").fill("A long prompt");
  page.once("dialog", (dialog) => dialog.dismiss());
  await page.keyboard.press("Escape");
  expect(await page.getByLabel("Prompt").inputValue()).toBe("A long prompt");
  page.once("dialog", (dialog) => dialog.accept());
  await page.keyboard.press("Escape");

  await visit(page, `/suites/${suite.id}`);
  await press(page, "Edit");
  await page.getByLabel("assertions at most").fill("800");
  await expectText(page.getByRole("group", { name: "Thresholds" }), "It can be at most 100%.");
  await page.getByLabel("assertions at most").fill("20");
  await press(page, "Save");
  await expectText(page.getByRole("group", { name: "Thresholds" }), "can never be met");
  expect(await page.getByRole("dialog").innerText()).not.toContain("promote_if");
});
