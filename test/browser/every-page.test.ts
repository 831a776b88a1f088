import { beforeAll, expect, test } from "vitest";
import { expectAccessible, openDashboard, visit } from "./page.ts";
import { newWorkspace, questions } from "./workspace.ts";

const SECTIONS = ["runs", "judges", "datasets", "logs", "monitors", "suites", "templates", "approvals", "audit"];
const SETTINGS = ["models", "routing", "keys", "projects", "logging", "usage"];
const LONG_NAME = "a-model-whose-name-is-far-too-long-for-one-line-of-a-narrow-screen";

let key: string;
let paths: string[];

beforeAll(async () => {
  const workspace = await newWorkspace({ judge: "judge-tpr90-tnr70", strong: "writer-p90", [LONG_NAME]: "writer-p50" });
  const { api } = workspace;
  const [judge, dataset] = [await workspace.calibratedJudge(), await workspace.upload(questions(5))];
  await workspace.importLogs(["An answer"]);
  const gate = { min_pass_rate: 0.8, noninferiority_margin: 0.05, min_win_rate: 0.4 };
  const arms = { baseline_model: "strong", candidate_models: [LONG_NAME] };
  const run = await workspace.run(
    { ...arms, criterion_id: judge.id, assertions: [{ type: "json_valid" }], gate },
    questions(40),
  );
  const template = await api.post("/v1/templates", { body: { name: "Greeting", prompt: "Say {{ input }}" } });
  const params = { id: template.id };
  await api.post("/v1/templates/{id}/versions", { params, body: { prompt: "Shout {{ input }}" } });
  const tests = { metrics: ["rubric_correct", "pii_leak"], promote_if: { pii_leak: { max: 0 } } };
  const suite = await api.post("/v1/evals/suites", {
    body: { name: "Greetings", template_id: template.id, dataset_id: dataset.id, models: ["strong"], ...tests },
  });
  const { id } = await api.post("/v1/evals/suites/{id}/runs", { params: { id: suite.id } });
  await api.evals.wait(id);
  const report = await api.post("/v1/evals/runs/{id}/report", { params: { id } });
  const approval = await api.post("/v1/templates/{id}/publish", { params, body: { report_id: report.id } });
  key = workspace.key;
  paths = [
    ...SECTIONS,
    ...SETTINGS.map((tab) => `settings/${tab}`),
    ...[`judges/${judge.id}`, `judges/${judge.id}/label`, `datasets/${dataset.id}`, `suites/${suite.id}`],
    ...[`templates/${template.id}`, `approvals/${approval.id}`, `runs/${run.id}`],
  ];
});

test.each([
  ["light and wide", { colorScheme: "light" }],
  ["dark and narrow", { colorScheme: "dark", viewport: { width: 360, height: 2400 } }],
])("every page is accessible, %s", async (_, options) => {
  const page = await openDashboard(key, "/runs", options);
  for (const path of paths) {
    await visit(page, `/${path}`);
    await expectAccessible(page);
    expect(await page.getByRole("alert").allInnerTexts(), path).toEqual([]);
    expect(await page.title(), path).not.toContain("no such page");
  }
});
