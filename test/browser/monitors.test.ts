import { test } from "vitest";
import { expectAccessible, expectText, follow, openDashboard, press, region } from "./page.ts";
import { newWorkspace, times } from "./workspace.ts";

test("a monitor is created, waits for logs, passes, alerts, and is renamed without undoing a colleague's edit", async () => {
  const { api, key } = await newWorkspace();
  const page = await openDashboard(key, "/monitors", { refusals: [400] });
  await press(page, "New monitor");
  await page.getByLabel("Name").fill("Polite");
  await press(page, "Add an assertion");
  await page.getByLabel("Assertion 1", { exact: true }).selectOption("contains");
  await page.getByLabel("Assertion 1's value").fill("please");
  await press(page, "Create the monitor");
  await expectText(page.getByRole("dialog"), "Set at least one threshold.");
  await page.getByLabel("Assertion pass rate").fill("0.8");
  await press(page, "Use 80%");
  await press(page, "Create the monitor");
  await expectText(region(page, "State"), "Unknown");

  async function checkAfter(count, response) {
    const rows = times(count, (n) => ({ messages: [{ role: "user", content: `${count} ${n}?` }], response }));
    await api.post("/v1/logs/import", { body: { rows } });
    await press(page, "Check now");
  }
  await checkAfter(5, "Yes, please.");
  await expectText(page.getByRole("main"), "found 5 of the 20 new logs");
  await checkAfter(35, "Yes, please.");
  await expectText(region(page, "State"), /^OK/);
  await checkAfter(30, "No.");
  await expectText(region(page, "State"), /^Alerting.* 0\.0%/);
  await expectText(
    page.getByRole("table", { name: "Periods" }),
    /Period 2 .* Fail 0\.0% .* at least 80%\. 30 samples Alerting Period 1 .* Pass 100\.0% .* 40 samples OK/,
  );
  await expectText(region(page, "Over time"), "Fail Period 2");
  await expectAccessible(page);

  await press(page, "Edit");
  await page.getByLabel("Name").fill("Manners");
  const [{ id, run }] = await Array.fromAsync(api.list("/v1/monitors"));
  const raised = { ...run, gate: { min_assertion_pass_rate: 0.9 } };
  await api.patch("/v1/monitors/{id}", { params: { id }, body: { run: raised } });
  await press(page, "Save");
  await page.getByRole("heading", { name: "Manners" }).waitFor();
  await expectText(region(page, "Definition"), "at least 90%");
  await follow(page, "Period 1");
  await expectText(region(page, "Decision"), /^Pass/);
});
