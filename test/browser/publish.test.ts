import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Assay } from "../../src/client/index.ts";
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
import { newWorkspace, url } from "./workspace.ts";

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
  await Promise.all([
    page.waitForRequest(/\/assets\/.*\.js$/),
    page.getByLabel("File").setInputFiles("test/fixtures/two-sheets.xlsx"),
  ]);
  await expectText(page.getByLabel("Sheet"), "Cases Labels");
  await page.getByLabel("Sheet").selectOption("Labels");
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
  expect(await page.getByRole("button", { name: "Approve and publish" }).count()).toBe(0);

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
  await reviewer.getByLabel("Event").fill("dataset");
  await expectText(
    reviewer.getByRole("table", { name: "Audit log" }),
    /Subject dataset\.created .* author echoes\.jsonl Data and hashes$/,
  );
});

/** A template of echoes with `count` versions, and a suite that each version passes. */
async function testedTemplate(count) {
  const workspace = await newWorkspace({ echo: "echo" });
  const { api } = workspace;
  const { id } = await api.post("/v1/templates", { body: { name: "Greeting", prompt: "{{ input }} v1" } });
  const params = { id };
  for (let n = 2; n <= count; n++) {
    await api.post("/v1/templates/{id}/versions", { params, body: { prompt: `{{ input }} v${n}` } });
  }
  const dataset = await workspace.upload([{ input: "hello" }]);
  const newSuite = (name, value) =>
    api.post("/v1/evals/suites", {
      body: {
        ...{ name, template_id: id, dataset_id: dataset.id, models: ["echo"], metrics: ["assertions"] },
        ...{ assertions: [{ type: "contains", value }], promote_if: { assertions: { min: 0.5 } } },
      },
    });
  const runSuite = async (suite, template_version) =>
    api.evals.wait(
      (await api.post("/v1/evals/suites/{id}/runs", { params: { id: suite.id }, body: { template_version } })).id,
    );
  const suite = await newSuite("Polite", "hello");
  async function request(version) {
    const run = await runSuite(suite, version);
    const report = await api.post("/v1/evals/runs/{id}/report", { params: { id: run.id } });
    return api.post("/v1/templates/{id}/publish", { params, body: { version, report_id: report.id } });
  }
  const reviewerKey = await workspace.keyFor("reviewer", ["approve"]);
  const reviewer = new Assay({ url, apiKey: reviewerKey });
  const decide = (choice, { id }, body?) => reviewer.post(`/v1/approvals/{id}/${choice}`, { params: { id }, body });
  const published = async () => (await api.get("/v1/templates/{id}", { params })).published_version;
  return { ...workspace, id, suite, newSuite, runSuite, request, reviewerKey, decide, published };
}

test("a reviewer cannot approve a diff that another approval has made out of date", async () => {
  const { request, decide, reviewerKey, published } = await testedTemplate(3);
  await decide("approve", await request(1));
  const [second, third] = [await request(2), await request(3)];
  const page = await openDashboard(reviewerKey, `/approvals/${third.id}`, { refusals: [409] });
  await expectText(page.locator("del mark"), /^v1$/);
  await decide("approve", second);
  await press(page, "Approve and publish");
  await expectText(page.getByRole("alert"), "Version 2 went live while this page was open");
  await expectText(page.locator("del mark"), /^v2$/);
  expect(await published()).toBe(2);
  await press(page, "I have read the new change");
  await press(page, "Approve and publish");
  await expect.poll(published).toBe(3);
});

test("a passing report is no green headline beside a failed suite, a raised threshold or a rejection", async () => {
  const { api, suite, newSuite, runSuite, request, decide, reviewerKey } = await testedTemplate(1);
  const first = await request(1);
  const page = await openDashboard(reviewerKey, `/approvals/${first.id}`);
  async function expectHeadline(text, tone) {
    await page.reload();
    await expectText(region(page, "Decision"), text);
    expect(await region(page, "Decision").getAttribute("data-tone")).toBe(tone);
  }
  await expectHeadline("Pass: every threshold is met", "good");

  const other = await newSuite("Strict", "goodbye");
  await runSuite(other, 1);
  await expectHeadline(/^Does not pass every suite.*suite Strict.*did not pass/, "bad");
  await expectAccessible(page);
  await api.delete("/v1/evals/suites/{id}", { params: { id: other.id } });
  await api.patch("/v1/evals/suites/{id}", {
    params: { id: suite.id },
    body: { promote_if: { assertions: { min: 1 } } },
  });
  await expectHeadline(/^Does not pass every suite.*thresholds have changed/, "bad");

  await decide("reject", first, { comment: "Too curt." });
  await visit(page, `/approvals/${(await request(1)).id}`);
  await expectHeadline(/^Rejected before reviewer rejected .*Too curt/, "bad");
  await follow(page.getByRole("main"), "Approvals");
  await expectText(page.getByRole("table"), "Greeting, version 1 Default");
});

test("an older version is tested again and rolled back to, after its suite has changed", async () => {
  const { api, key, id, suite, request, decide, published } = await testedTemplate(2);
  await api.patch("/v1/projects/{id}", { params: { id: "prj_default" }, body: { evals_required: true } });
  for (const version of [1, 2]) await decide("approve", await request(version));
  await api.patch("/v1/evals/suites/{id}", {
    params: { id: suite.id },
    body: { promote_if: { assertions: { min: 1 } } },
  });
  const page = await openDashboard(key, `/templates/${id}`);
  await page.getByRole("combobox", { name: "Version" }).selectOption("1");
  await press(page, "Run it on version 1");
  await expectText(region(page, "Publishing"), "Polite passed this version");
  await press(page, "Request approval");
  await press(page.getByRole("dialog"), "Request approval");
  await expectText(region(page, "The change"), "A rollback from version 2");
  await decide("approve", { id: page.url().split("/").at(-1) });
  expect(await published()).toBe(1);
});

test("a request whose suite has run again says so, and is still approved", async () => {
  const { api, suite, request, runSuite, reviewerKey, published } = await testedTemplate(1);
  await api.patch("/v1/projects/{id}", { params: { id: "prj_default" }, body: { evals_required: true } });
  const { id } = await request(1);
  await runSuite(suite, 1);
  const page = await openDashboard(reviewerKey, `/approvals/${id}`);
  await expectText(region(page, "Review"), "A suite has run since this was requested");
  await press(page, "Approve and publish");
  await expect.poll(published).toBe(1);
  await expectVerified(api, await download(page, "Evidence for an auditor"));
});
