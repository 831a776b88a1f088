import { expect, test } from "vitest";
import { expectAccessible, expectText, follow, openDashboard, press, region, visit } from "./page.ts";
import { newWorkspace, questions } from "./workspace.ts";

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
