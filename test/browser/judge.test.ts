import { expect, test } from "vitest";
import { answer } from "../../src/simulator/marks.ts";
import { expectAccessible, expectText, follow, openDashboard, press, region } from "./page.ts";
import { newWorkspace, times } from "./workspace.ts";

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
  for (let labelled = 0; labelled < 60; labelled++) {
    const isGood = (await page.getByRole("article").innerText()).includes("[[good:");
    await page.keyboard.press(isGood ? "p" : "f");
  }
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

test("a label that is refused stops the queue and says why", async () => {
  const { api, key, importLogs, newJudge } = await newWorkspace({ judge: "echo" });
  await importLogs(["One", "Two"]);
  const { id } = await newJudge();
  const page = await openDashboard(key, `/judges/${id}/label`, { refusals: [404] });
  const erased = await shownId(page);
  await api.delete("/v1/logs/{id}", { params: { id: erased } });
  await page.keyboard.press("p");
  await expectText(page.getByRole("alert"), "That was not saved.");
  await page.keyboard.type("sp");
  expect(await shownId(page)).toBe(erased);

  await press(page, "Go on");
  await page.keyboard.type("sf");
  await expect.poll(() => labelsOf(api, id)).toMatchObject([{ verdict: "fail" }]);
});
