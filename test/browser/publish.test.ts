import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import {
  download,
  expectAccessible,
  expectText,
  expectVerified,
  follow,
  openDashboard,
  press,
  region,
  visit,
} from "./page.ts";
import { newWorkspace } from "./workspace.ts";

async function upload(page, lines) {
  await page
    .getByLabel("File")
    .setInputFiles({ name: "echoes.jsonl", mimeType: "text/plain", buffer: Buffer.from(lines.join("\n")) });
  await press(page, "Upload");
}

test("a workbook's sheet is uploaded, by a reader that is loaded only then", async () => {
  const { key } = await newWorkspace();
  const page = await openDashboard(key, "/datasets");
  await press(page, "Upload a dataset");
  await page.getByLabel("File").setInputFiles("test/fixtures/two-sheets.xlsx");
  await Promise.all([page.waitForRequest(/\/assets\/.*\.js$/), press(page, "Upload")]);
  await expectText(page.getByRole("alert"), '"Cases", "Labels"');
  await page.getByLabel("Sheet").fill("Labels");
  await press(page, "Upload");
  await follow(page, "See the cases");
  await expectText(region(page, "Cases"), "2026-03-01 9:30:00");
});

test("an author uploads, tests and asks to publish, and a reviewer approves", async () => {
  const { api, keyFor } = await newWorkspace({ echo: "echo" });
  const page = await openDashboard(await keyFor("author", ["evals:write", "approve"]), "/datasets", {
    refusals: [400],
  });
  const good = JSON.stringify({ input: "hello", expected: "Say hello twice" });
  await press(page, "Upload a dataset");
  await upload(page, [good, '{"input": "b", "label": "maybe"}', "{oops"]);
  await expectText(page.getByRole("alert").getByRole("listitem"), /^line 2: label .* line 3: /);
  await expectAccessible(page);
  await upload(page, [good]);
  await follow(page, "See the cases");
  await expectText(region(page, "Cases"), "Say hello twice");

  await follow(page, "Templates");
  await press(page, "New template");
  await page.getByLabel("Name").fill("Greeting");
  await page.getByLabel("Message 1", { exact: true }).fill("Say {{ input }} once");
  await expectAccessible(page);
  await press(page, "Save as a draft");
  await press(page, "Request approval");
  await press(page.getByRole("dialog"), "Request approval");
  await expectText(region(page, "Decision"), "No report");
  await expectText(region(page, "Review"), "someone else must approve it");
  expect(await page.getByRole("button", { name: "Approve and publish" }).isDisabled()).toBe(true);

  const reviewer = await openDashboard(await keyFor("reviewer", ["approve"]), "/approvals");
  await follow(reviewer, "Greeting, version 1");
  await press(reviewer, "Approve and publish");
  await expectText(region(reviewer, "Review"), "Approved");

  const [{ id }] = await Array.fromAsync(api.list("/v1/templates"));
  await visit(page, `/templates/${id}`);
  await press(page, "New version");
  await page.getByLabel("Message 1", { exact: true }).fill("Say {{ input }} twice");
  await press(page, "Save as a draft");
  await region(page, "Changes from version 1 to 2").waitFor();

  await follow(page, "Suites");
  await press(page, "New suite");
  await page.getByLabel("Name").fill("Greetings");
  await page.getByRole("combobox", { name: "Dataset" }).selectOption({ label: "echoes.jsonl" });
  await page.getByRole("combobox", { name: "Template" }).selectOption(id);
  await page.getByRole("combobox", { name: "Models" }).fill("echo");
  await page.keyboard.press("Enter");
  await page.getByLabel("exact_match at least").fill("100");
  await expectAccessible(page);
  await press(page, "Create the suite");
  await press(page, "Run the suite");
  await expectText(page.getByRole("table", { name: "Runs" }), / Pass /);
  await press(page, "Run the suite");
  await expectText(page.getByRole("table", { name: "Runs" }), /attempt 2 .* Pass .* Pass /);
  await follow(page, "Greeting");
  await press(page, "Request approval");
  await press(page.getByRole("dialog"), "Request approval");
  await region(page, "Review").waitFor();

  await follow(reviewer.getByRole("main"), "Approvals");
  await follow(reviewer, "Greeting, version 2");
  await expectText(reviewer.locator("del mark"), /^once$/);
  await expectText(reviewer.locator("ins mark"), /^twice$/);
  await expectText(reviewer.getByRole("main"), "is attempt 2 at this version");
  await expectText(region(reviewer, "Decision"), "Pass: every threshold is met");
  await expectText(region(reviewer, "exact_match"), /echo 100\.0% \(20\.7 to 100\.0\)/);
  await expectAccessible(reviewer);
  expect(readFileSync(await download(reviewer, "PDF report"), "latin1")).toMatch(/^%PDF-/);
  await reviewer.getByLabel("Comment").fill("Reads well.");
  await press(reviewer, "Approve and publish");
  await expectText(region(reviewer, "Review"), /Approved.*reviewer.*Reads well\./);
  expect((await api.get("/v1/templates/{id}", { params: { id } })).published_version).toBe(2);
  await expectVerified(api, await download(reviewer, "Evidence for an auditor"));

  await follow(reviewer, "Audit");
  await press(reviewer, "Verify the log");
  await expectText(region(reviewer, "Result"), "The log is intact");
  await expectText(reviewer.getByRole("row").nth(1), /approv.* reviewer/);
});
