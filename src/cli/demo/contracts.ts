// examples/contract-summary, up to the point where a second actor must approve.
import { openAsBlob, readFileSync } from "node:fs";
import { join } from "node:path";
import { Assay, type Report, type SuiteRun } from "../../client/index.ts";
import { print } from "../output/terminal.ts";
import { PACKAGE_ROOT } from "../package.ts";

const PROJECT_ID = "prj_legal_001";
const CONCURRENCY = 64;

export const CONTRACT_PINS = {
  gpt: { upstream_model: "simulated-reviewer-large", price: { input: 2, output: 8 } },
  gemini: { upstream_model: "simulated-reviewer-small", price: { input: 0.3, output: 2.5 } },
  "legal-judge": { upstream_model: "simulated-rubric-judge", price: { input: 0.5, output: 2 } },
};

const examplePath = (name: string) => join(PACKAGE_ROOT, "examples", "contract-summary", name);
const exampleBody = (name: string) => JSON.parse(readFileSync(examplePath(name), "utf8"));

export async function promoteContractTemplate(admin: Assay): Promise<void> {
  const author = await openProject(admin);
  const file = await openAsBlob(examplePath("cases.jsonl"));
  await author.evals.datasets.upload({ file, filename: "cases.jsonl", id: "ds_contracts", project_id: PROJECT_ID });
  const { id } = await author.post("/v1/templates", { body: exampleBody("template.json") });
  await author.post("/v1/templates/{id}/versions", { params: { id }, body: exampleBody("version-2.json") });
  const suite = await author.evals.suites.create(exampleBody("suite.json"));
  const start = (template_version: number) =>
    author.evals.runs.create({ suite_id: suite.id, template_version, concurrency: CONCURRENCY });
  const [first, second] = await Promise.all([reportOn(author, await start(1)), reportOn(author, await start(2))]);
  await author.post("/v1/templates/{id}/publish", { params: { id }, body: { report_id: second.id } });
  print(
    "",
    `4. Promote a contract-summary prompt. Version 1 ${outcomeOf(first)}, and version 2 ${outcomeOf(second)}.`,
    "   It is not live until a second actor agrees: the approval is waiting for you in the dashboard.",
  );
}

/** Gives the client of an author, so that the demo's own key is a second actor. */
async function openProject(admin: Assay): Promise<Assay> {
  const project = { id: PROJECT_ID, name: "Legal (simulated)", evals_required: true, judge_model: "legal-judge" };
  await admin.post("/v1/projects", { body: project });
  const policy = await admin.post("/v1/routing_policies", {
    body: { project_id: PROJECT_ID, models: ["gpt", "gemini"], strategy: "cheapest" },
  });
  await admin.patch("/v1/projects/{id}", { params: { id: PROJECT_ID }, body: { routing_policy_id: policy.id } });
  const { secret } = await admin.post("/v1/keys", { body: { actor: "author", scopes: ["evals:write"] } });
  return new Assay({ url: admin.url, apiKey: secret });
}

async function reportOn(author: Assay, { id }: SuiteRun): Promise<Report> {
  await author.evals.runs.wait(id);
  return author.evals.reports.create(id);
}

function outcomeOf({ passed, checks }: Report): string {
  return passed ? "passed" : `missed ${checks.filter(({ pass }) => !pass).length} of ${checks.length} checks`;
}
