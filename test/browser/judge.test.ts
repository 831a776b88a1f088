import { expect, test } from "vitest";
import { answer } from "../../src/simulator/marks.ts";
import { expectAccessible, expectText, follow, labelTruly, openDashboard, press, region, visit } from "./page.ts";
import { newWorkspace, providerUrl, times } from "./workspace.ts";

const labelsOf = (api, id) => Array.fromAsync(api.list("/v1/criteria/{id}/labels", { params: { id } }));
const shownId = (page) => page.getByRole("article").getAttribute("aria-label");

test("a judge is created, labelled by keyboard and calibrated", async () => {
  const { api, key, importLogs } = await newWorkspace({ judge: "judge-tpr90-tnr70" });
  await importLogs(times(60, (n) => answer(n % 2 === 0, `log ${n}`)));
  const page = await openDashboard(key, "/judges");
  await press(page, "New judge");
  await page.getByLabel("Name").fill("correct");
  await page.getByLabel("Prompt").fill("Is the answer right?");
  await page.getByRole("combobox", { name: "Model" }).click();
  await page.getByRole("option", { name: "judge" }).click();
  await press(page, "Create the judge");
  await expectText(region(page, "Trust"), "Unmeasured");

  await press(page, "Label answers");
  await page.getByRole("article").waitFor();
  await expectAccessible(page);
  await labelTruly(page, 60);
  await expectText(page.getByRole("main"), /Nothing is left to label.*60 labelled.*30 pass, 30 fail/);

  await follow(page, "Go back and calibrate the judge");
  await press(page, "Calibrate");
  await press(page, "Start calibrating");
  await expectText(region(page, "Trust"), "Trusted");
  const [{ id, calibration }] = await Array.fromAsync(api.list("/v1/criteria"));
  const { tp, fn, fp, tn, tnr, tnr_ci } = calibration;
  expect([tp + fn, fp + tn]).toEqual([30, 30]);
  await expectText(
    page.getByRole("table", { name: "Confusion matrix" }),
    `${tp} agreed ${fn} wrongly failed Label: fail ${fp} wrongly passed ${tn} agreed`,
  );
  const [rate, lower, upper] = [tnr, ...tnr_ci].map((figure) => (100 * figure).toFixed(1));
  await expectText(region(page, "How often it is right"), `(TNR) ${rate}% (${lower} to ${upper})`);
  const { required_samples } = await api.get("/v1/criteria/{id}/power", { params: { id } });
  await expectText(
    region(page, "What more labels would buy"),
    new RegExp(`60 \\(now\\) \\S+ pts ${required_samples.toLocaleString("en")} samples`),
  );
  await expectText(region(page, "Disagreements"), "Labelled fail, judged pass");
  await expectAccessible(page);
});

test("undo withdraws a label, a note is not read as keys, and a held key labels once", async () => {
  const { api, key, importLogs, newJudge } = await newWorkspace({ judge: "echo" });
  await importLogs(times(5, (n) => `<think>Hidden</think>Answer ${n}`));
  const { id } = await newJudge();
  const page = await openDashboard(key, `/judges/${id}/label`);
  const first = await shownId(page);
  expect(await page.getByRole("article").innerText()).not.toContain("Hidden");
  for (const pressed of "psuu") await page.keyboard.press(pressed);
  expect(await shownId(page)).toBe(first);

  await page.keyboard.type("nfull of puffs\nf");
  const second = await shownId(page);
  for (let repeat = 0; repeat < 3; repeat++) await page.keyboard.down("p");
  await page.keyboard.up("p");
  await page.keyboard.type("fu");
  await expectText(page.getByRole("status"), "2 labelled");
  await expect
    .poll(() => labelsOf(api, id))
    .toMatchObject([
      { request_id: second, verdict: "pass", critique: null },
      { request_id: first, verdict: "fail", critique: "full of puffs" },
    ]);
});

test("a refused label is shown with its note, and the queue goes on", async () => {
  const { api, key, importLogs, newJudge } = await newWorkspace({ judge: "echo" });
  await importLogs(["One", "Two"]);
  const { id } = await newJudge();
  const page = await openDashboard(key, `/judges/${id}/label`, { refusals: [404] });
  const erased = await shownId(page);
  await api.delete("/v1/logs/{id}", { params: { id: erased } });
  await page.keyboard.type("nmy note\npf");
  await expectText(page.getByRole("alert"), `That was not saved: ${erased}, pass, “my note”.`);
  await expect.poll(() => labelsOf(api, id)).toMatchObject([{ verdict: "fail", critique: null }]);
  await press(page, "Dismiss");
  expect(await page.getByRole("alert").count()).toBe(0);
});

test("labels outlast a stalled connection and a reload, and each keeps its own note", async () => {
  const { api, key, importLogs, newJudge } = await newWorkspace({ judge: "echo" });
  await importLogs(times(12, (n) => `Answer ${n}`));
  const { id } = await newJudge();
  const page = await openDashboard(key, `/judges/${id}/label`);
  page.on("dialog", (dialog) => dialog.accept());
  let isStalled = true;
  await page.route("**/labels", (route) => isStalled || route.continue());

  const given = [];
  for (let n = 0; n < 10; n++) {
    given.unshift({ request_id: await shownId(page), verdict: n % 2 ? "pass" : "fail", critique: `note ${n}` });
    await page.keyboard.type(`nnote ${n}\n${n % 2 ? "p" : "f"}`);
  }
  await expectText(page.getByRole("alert"), "10 labels not saved yet");
  await expectAccessible(page);
  await page.reload();
  await expectText(page.getByRole("alert"), "10 labels not saved yet");
  await page.getByRole("article").waitFor();
  await page.keyboard.type("ss");
  await expectText(page.getByRole("main"), "Nothing is left to label");

  await follow(page, "Runs");
  expect(await labelsOf(api, id)).toEqual([]);
  isStalled = false;
  await expect.poll(() => labelsOf(api, id)).toMatchObject(given);
  await expect.poll(() => page.getByRole("alert").count()).toBe(0);
});

test("a double click labels one answer, and the queue recovers from a failed draw", async () => {
  const { api, key, importLogs, newJudge } = await newWorkspace({ judge: "echo" });
  await importLogs(["One", "Two", "Three"]);
  const { id } = await newJudge();
  const page = await openDashboard(key, "/judges", { refusals: [503] });
  await page.route("**/labels/next*", (route) => route.fulfill({ status: 503, body: "Down" }), { times: 2 });
  await visit(page, `/judges/${id}/label`);
  await expectText(page.getByRole("main"), "The server is not answering");
  const first = await shownId(page);
  await page.getByRole("button", { name: "Fail" }).dblclick({ delay: 50 });
  await expectText(page.getByRole("status"), "1 labelled in this sitting. In all: 0 pass, 1 fail");
  expect(await labelsOf(api, id)).toMatchObject([{ request_id: first }]);
});

test("a second tab, which also sends the labels, drops none", async () => {
  const { api, key, importLogs, newJudge } = await newWorkspace({ judge: "echo" });
  await importLogs(times(80, (n) => `Answer ${n}`));
  const { id } = await newJudge();
  const page = await openDashboard(key, `/judges/${id}/label`);
  const other = await page.context().newPage();
  await other.goto(`/#key=${key}`);
  await other.getByRole("heading", { level: 1 }).waitFor();
  await labelTruly(page, 80);
  await expect.poll(() => labelsOf(api, id)).toHaveLength(80);
});

test("two people are dealt different answers, and the judge shows where a second opinion differs", async () => {
  const { api, key, keyFor, importLogs, newJudge } = await newWorkspace({ judge: "echo" });
  await importLogs(times(20, (n) => `Answer ${n}`));
  const { id } = await newJudge();
  const mine = await openDashboard(key, `/judges/${id}/label`);
  const disputed = await shownId(mine);
  const theirs = await openDashboard(await keyFor("colleague", ["label"]), `/judges/${id}/label`);
  await expectText(theirs.getByRole("main"), "Is it right?");
  await mine.keyboard.type("pp");
  await theirs.keyboard.type("pppp");
  await expect.poll(() => labelsOf(api, id)).toHaveLength(6);
  expect(new Set((await labelsOf(api, id)).map(({ request_id }) => request_id)).size).toBe(6);
  await theirs.keyboard.type("u");
  await expectText(theirs.getByRole("status"), "3 labelled");
  await expect.poll(() => labelsOf(api, id)).toHaveLength(5);

  await visit(theirs, `/judges/${id}/second-opinion`);
  await theirs.getByRole("heading", { name: "Give a second opinion" }).waitFor();
  for (let n = 0; n < 2; n++) await theirs.keyboard.type((await shownId(theirs)) === disputed ? "nToo vague\nf" : "p");
  await expect.poll(() => labelsOf(api, id)).toHaveLength(7);
  await visit(mine, `/judges/${id}`);
  await expectText(
    region(mine, "Labellers"),
    new RegExp(
      `agree 50.0% of the time.*Disputed 1 answer ${disputed} .*colleague: fail Withdraw “Too vague”.*admin: pass`,
    ),
  );
  await expectAccessible(mine);
  await press(mine, "Withdraw the label of admin");
  await press(mine, "Withdraw");
  await expectText(region(mine, "Labellers"), "Disputed 0 answers");
});

test("a calibration can be cancelled, and its model is not deleted or moved without a warning", async () => {
  const { api, key, upload, calibratedJudge } = await newWorkspace({ judge: "judge-tpr90-tnr90" });
  const { id } = await calibratedJudge();
  const pin = { provider: "openai_compatible", base_url: providerUrl, upstream_model: "judge-tpr90-tnr90" };
  await api.put("/v1/models/{name}", { params: { name: "judge" }, body: { ...pin, api_key: "secret" } });
  const page = await openDashboard(key, "/settings");
  await press(page, "Delete judge");
  await expectText(page.getByRole("dialog"), "lose their trust: correct (trusted)");
  await press(page, "Close");
  await press(page, "Edit judge");
  await page.getByLabel("Base URL").fill(`${providerUrl}/moved`);
  await expectText(page.getByRole("dialog"), /saving will delete it.*voids the calibration.*correct \(trusted\)/);

  await api.put("/v1/models/{name}", { params: { name: "judge" }, body: { ...pin, upstream_model: "echo-ms60000" } });
  await api.criteria.calibrate(id, { dataset_id: (await upload([{ input: "a", output: "b", label: "pass" }])).id });
  await visit(page, `/judges/${id}`);
  await press(page, "Cancel the calibration");
  await press(page.getByRole("dialog"), "Cancel the calibration");
  await expect.poll(async () => (await api.criteria.get(id)).calibrating).toBe(false);
});
