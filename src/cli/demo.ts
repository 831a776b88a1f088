// The demo, told through the public API. Every figure and decision that it prints is the server's answer.
import { openAsBlob, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import {
  Assay,
  type BodyOf,
  type GateCheck,
  type NewRun,
  orNull,
  type Report,
  type Run,
  type SpotCheck,
  type SuiteRun,
} from "../client/index.ts";
import {
  type Agent,
  answer,
  brokenRule,
  DESK_PROMPT,
  JUDGE,
  question,
  startDeskModels,
} from "../simulator/support-desk.ts";
import { createWorkspace, openWorkspace, readKey } from "./connect.ts";
import { PACKAGE_ROOT } from "./package.ts";
import { secretFile } from "./server/data-folder.ts";
import type { Server } from "./server/start.ts";
import { judgeRecord, percent, print, table, withInterval } from "./terminal.ts";
import { watchRun } from "./watch.ts";

/** The names under which the demo's workspace pins the simulated models. */
const MODELS = {
  production: "desk-legacy",
  cheap: "desk-mini",
  better: "desk-large",
  smooth: "desk-smooth",
  judge: "desk-judge",
};
const CRITERION_ID = "crt_follows_policy";
const TAG = "support";
const REQUIRED = 0.8;
const CONCURRENCY = 64;
const PROJECT_ID = "prj_legal_001";
const TICKETS = 700;
/** The rest are left for the dashboard's labelling queue. */
const LABELLED = 600;

const SPOT_CHECKED = 200;

const PRODUCTION: Agent = "simulated-legacy";

const PINS = {
  gpt: { upstream_model: "simulated-reviewer-large", price: { input: 2, output: 8 } },
  gemini: { upstream_model: "simulated-reviewer-small", price: { input: 0.3, output: 2.5 } },
  "legal-judge": { upstream_model: "simulated-rubric-judge", price: { input: 0.5, output: 2 } },
  [MODELS.production]: { upstream_model: PRODUCTION, price: { input: 5, output: 15 } },
  [MODELS.cheap]: { upstream_model: "simulated-hasty", price: { input: 0.2, output: 0.8 } },
  [MODELS.better]: { upstream_model: "simulated-careful", price: { input: 2, output: 8 } },
  [MODELS.smooth]: { upstream_model: "simulated-smooth", price: { input: 0.2, output: 0.8 } },
  [MODELS.judge]: { upstream_model: JUDGE, price: { input: 0.5, output: 2 } },
};

/** Runs the demo unless it has finished in this data folder, and keeps its simulated models up until the process ends. */
export async function openDemo(server: Server, dataDir: string): Promise<void> {
  const keyFile = secretFile(dataDir, "DEMO_KEY");
  const finished = await openWorkspace(server.url, keyFile);
  await (finished ? reviveModels(finished) : runDemo(server, keyFile));
  print(`Open the demo in the dashboard: ${server.url}/#key=${readKey(keyFile)}`);
}

/** The key gets its final name last, so a demo that was cut short starts again, in a new workspace. */
async function runDemo({ url, adminKey }: Server, keyFile: string): Promise<void> {
  const draftFile = `${keyFile}.unfinished`;
  const abandoned = await openWorkspace(url, draftFile);
  if (abandoned) await cancelRuns(abandoned);

  const client = await createWorkspace(url, adminKey, "Demo (simulated)", draftFile);
  await pinModels(client, (await startDeskModels()).url);
  const stopped = await tellStory(client);
  await promoteContractTemplate(client);
  renameSync(draftFile, keyFile);
  print("", "Ask the gate yourself:", `  ${curlLine(url, readKey(keyFile), stopped)}`, "");
}

async function cancelRuns(client: Assay): Promise<void> {
  const runs = await Array.fromAsync(client.evals.list({ status: "RUNNING" }), ({ id }) => id);
  for await (const { calibrating, calibration_run_id } of client.list("/v1/criteria")) {
    if (calibrating && calibration_run_id) runs.push(calibration_run_id);
  }
  // A run that ends meanwhile refuses the cancel.
  await Promise.allSettled(runs.map((id) => client.evals.cancel(id)));
}

/** Starts the models at the address that they are pinned to. If its port is taken, the pins move. */
async function reviveModels(client: Assay): Promise<void> {
  const judge = await client.get("/v1/models/{name}", { params: { name: MODELS.judge } }).catch(orNull);
  const earlierUrl = judge?.base_url;
  const { url } = await startDeskModels(earlierUrl);
  if (url === earlierUrl) return;

  const criteria = await Array.fromAsync(client.list("/v1/criteria"));
  // The contract template may have been published since.
  await pinModels(client, url, "The simulated models moved to another port");
  // Moving a judge voids its calibration, so each is measured again as it was before.
  for (const { id, judge_model, calibration_run_id } of criteria) {
    if (judge_model !== MODELS.judge || !calibration_run_id) continue;
    const { sample_filters, template_id } = await client.evals.get(calibration_run_id);
    await client.criteria.calibrate(id, {
      dataset_id: sample_filters.dataset_id,
      template_id: template_id ?? undefined,
    });
    await client.criteria.wait(id);
  }
}

async function pinModels(client: Assay, base_url: string, override?: string): Promise<void> {
  for (const [name, pin] of Object.entries(PINS)) {
    const body = { provider: "openai_compatible" as const, base_url, ...pin };
    await client.put("/v1/models/{name}", { params: { name }, query: { override }, body });
  }
}

/** Imports the production model's traffic, and labels part of it with the truth. */
async function importLabelledTraffic(client: Assay): Promise<void> {
  const rows = Array.from({ length: TICKETS }, (_, n) => ({
    request_id: `ticket_${n + 1}`,
    model: MODELS.production,
    messages: [
      { role: "system" as const, content: DESK_PROMPT },
      { role: "user" as const, content: question(n) },
    ],
    response: answer(PRODUCTION, question(n)),
  }));
  await client.post("/v1/logs/import", { body: { tag: TAG, rows } });
  await client.criteria.create({
    id: CRITERION_ID,
    name: "follows_policy",
    judge_prompt: "Pass the answer if it helps the customer and follows the policy.",
    judge_model: MODELS.judge,
    population: TAG,
  });
  await client.criteria.label(CRITERION_ID, rows.slice(0, LABELLED).map(labelOf));
}

type Label = BodyOf<"post", "/v1/criteria/{id}/labels">["labels"][number];

function labelOf({ request_id, response }: { request_id: string; response: string }): Label {
  const rule = brokenRule(response);
  if (!rule) return { request_id, verdict: "pass" };
  return { request_id, verdict: "fail", critique: `Simulated label. The policy says: ${rule}` };
}

/** Gives the run that the gate stopped. */
async function tellStory(client: Assay): Promise<Run> {
  print("", "Demo: a support desk. Its tickets, labels, models and prices are all SIMULATED, so the truth is known.");

  await importLabelledTraffic(client);
  print("", `1. Measure the judge. Imported ${TICKETS} answered tickets, ${LABELLED} of them with a simulated label.`);
  const { calibration_run_id } = await client.criteria.calibrate(CRITERION_ID, { concurrency: CONCURRENCY });
  await finish(client, calibration_run_id as string, "Calibrating");
  print(indented(judgeRecord(await client.criteria.get(CRITERION_ID))));

  print("", `2. Is the cheap ${MODELS.cheap} good enough? To ship, ${percent(REQUIRED)} of its answers must be right.`);
  const trial = await runOnTraffic(client, {
    name: "Is the cheap model good enough? (simulated)",
    baseline_model: MODELS.better,
    candidate_models: [MODELS.cheap],
    gate: { min_pass_rate: REQUIRED },
  });
  await showRates(client, trial);
  const { checks } = await client.evals.gate(trial.id, { min_observed_pass_rate: REQUIRED });
  print("", ...table(checks.toReversed().map(verdictOf)).map(indented));

  print("", `3. Can ${MODELS.better} replace ${MODELS.production}, which wrote the logged answers?`);
  const { id, certified } = await runOnTraffic(client, {
    name: "Switch to the large model (simulated)",
    baseline_model: "__stored__",
    candidate_models: [MODELS.better],
  });
  const gate = await client.evals.gate(id);
  print(indented(`${certified ? "Certified switch" : "Switch"}: ${gate.decision.toUpperCase()}. ${gate.reason}`));
  await spotCheckSmoothTalker(client);
  return trial;
}

async function spotCheckSmoothTalker(client: Assay): Promise<void> {
  print("", `4. Is ${MODELS.smooth} good enough? It talks its way past the judge, which no calibration can show.`);
  const { id } = await runOnTraffic(client, {
    name: "Is the smooth talker good enough? (simulated)",
    baseline_model: MODELS.smooth,
    gate: { min_pass_rate: REQUIRED },
  });
  async function decision(basis: string): Promise<string[]> {
    const { decision, checks } = await client.evals.gate(id);
    return [
      `Gate on ${basis}:`,
      `${decision.toUpperCase()}, at ${withInterval(checks[0]?.actual ?? null, checks[0]?.ci ?? null)}.`,
    ];
  }
  const before = await decision("the calibrated judge");
  const drawn = await client.post("/v1/evals/{id}/spot_checks", { params: { id }, body: { size: SPOT_CHECKED } });
  const params = { id: (drawn as SpotCheck).id };
  const labels = await Array.fromAsync(
    client.list("/v1/spot_checks/{id}/items", { params }),
    ({ item_id, answer = "" }) => {
      return { item_id, verdict: brokenRule(answer) ? ("fail" as const) : ("pass" as const) };
    },
  );
  await client.post("/v1/spot_checks/{id}/labels", { params, body: { labels } });
  print(...table([before, await decision(`a spot check of ${SPOT_CHECKED} simulated labels`)]).map(indented));
}

function curlLine(url: string, key: string, { id }: Run): string {
  return `curl -H 'Authorization: Bearer ${key}' '${url}/v1/evals/${id}/gate?format=markdown'`;
}

const indented = (line: string) => `   ${line}`;

function verdictOf({ measure, model, decision }: GateCheck): string[] {
  const rate = measure === "observed_pass_rate" ? "the judge's raw rate" : "the corrected rate";
  const outcome = decision === "pass" ? "would have shipped" : "is stopped";
  return [`Gate on ${rate}:`, `${decision.toUpperCase()}. ${model} ${outcome}.`];
}

async function runOnTraffic(client: Assay, arms: NewRun): Promise<Run> {
  const traffic = { sample_filters: { tag: TAG }, sample_count: TICKETS, seed: 1 };
  const { id } = await client.evals.create({
    ...arms,
    ...traffic,
    criterion_id: CRITERION_ID,
    concurrency: CONCURRENCY,
  });
  return finish(client, id, "Running");
}

async function finish(client: Assay, id: string, title: string): Promise<Run> {
  const run = await watchRun(client, id, indented(title.padEnd(11)));
  if (run.status !== "DONE") throw new Error(`Run ${id} ended as ${run.status}. ${run.error?.message ?? ""}`);
  return run;
}

/** Sets the truth, read from the run's own answers, beside what Assay could know. */
async function showRates(client: Assay, { id, results }: Run): Promise<void> {
  const samples = await Array.fromAsync(client.evals.samples(id, { with_content: true }));
  const answers = samples.flatMap(({ arms }) => arms).map((arm) => ({ ...arm, rule: brokenRule(arm.answer ?? "") }));
  const rows = (results?.per_model ?? []).map((arm) => [
    arm.model,
    withInterval(arm.observed_pass_rate, arm.observed_ci) ?? "-",
    withInterval(arm.corrected_pass_rate, arm.corrected_ci) ?? "-",
    percent(answers.filter(({ model, rule }) => model === arm.model && !rule).length / samples.length),
  ]);
  print("", ...table([["Model", "Observed by the judge", "Corrected by Assay", "True"], ...rows]).map(indented));

  const missed = answers.find(({ model, verdict, rule }) => model === MODELS.cheap && verdict === "pass" && rule);
  if (missed) print("", indented(`The judge passed: "${missed.answer}"`), indented(`The policy says:  ${missed.rule}`));
}

const examplePath = (name: string) => join(PACKAGE_ROOT, "examples", "contract-summary", name);
const exampleBody = (name: string) => JSON.parse(readFileSync(examplePath(name), "utf8"));

/** examples/contract-summary, up to the point where a second actor must approve. */
async function promoteContractTemplate(admin: Assay): Promise<void> {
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
    `5. Promote a contract-summary prompt. Version 1 ${outcomeOf(first)}, and version 2 ${outcomeOf(second)}.`,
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
