// Usage: assay exec --data "$(mktemp -d)" node loop.mjs
import { execFile } from "node:child_process";
import { on, once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { Webhook } from "standardwebhooks";
import { QUEUES, startModels, tickets } from "./model.mjs";

const { ASSAY_URL, ASSAY_API_KEY } = process.env;
if (!ASSAY_URL) throw new Error("No server is named. Run this with assay exec, as README.md shows.");

/** Calls Assay with one key. A refusal throws, with its status. */
const actor = (key) => async (method, path, payload) => {
  const body = payload instanceof FormData ? payload : JSON.stringify(payload);
  const response = await fetch(`${ASSAY_URL}/v1${path}`, { method, headers: { authorization: `Bearer ${key}` }, body });
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.error.message), { status: response.status });
  return reply;
};
const statusOf = (request) =>
  request.then(
    () => "allowed",
    ({ status }) => `refused with ${status}`,
  );

// 1. Set up a project in which nothing untested is served, and publish a prompt.

const models = await startModels();
const pin = (upstream_model) => ({
  provider: "openai_compatible",
  base_url: models.url,
  upstream_model,
  stream: false,
});
const admin = actor(ASSAY_API_KEY);
for (const path of ["/models", "/evals", "/logs"]) {
  const isUsed = (await admin("GET", path)).data.length > 0;
  if (isUsed)
    throw new Error("This changes settings, so it needs an empty workspace. Unset ASSAY_URL, and use a new --data.");
}
const newKey = async (name, scopes) => (await admin("POST", "/keys", { actor: name, scopes })).secret;
const reviewer = actor(await newKey("reviewer", ["approve"]));
const appKey = await newKey("triage", ["inference"]);

await admin("PATCH", "/workspace", { request_logging: true });
await admin("PATCH", "/projects/prj_default", { evals_required: true, dual_control: true });
await admin("PUT", "/models/sorter", pin("simulated-sorter-1"));
const prompt = `Reply with one of ${QUEUES.join(", ")}, and nothing else. Ticket: {{ ticket }}`;
await admin("POST", "/templates", { id: "tpl_triage", name: "Triage", prompt });

const cases = tickets(1000, 60).map(({ ticket, expected }) => JSON.stringify({ input: { ticket }, expected }));
const upload = new FormData();
upload.set("file", new File([cases.join("\n")], "tickets.jsonl"));
const suite = await admin("POST", "/evals/suites", {
  name: "Triage",
  template_id: "tpl_triage",
  dataset_id: (await admin("POST", "/evals/datasets", upload)).id,
  models: ["sorter"],
  metrics: ["exact_match"],
  promote_if: { exact_match: { min: 0.95 } },
});

async function runSuite(options) {
  const run = await admin("POST", `/evals/suites/${suite.id}/runs?wait=30`, options);
  return admin("POST", `/evals/runs/${run.id}/report`);
}

const publication = await admin("POST", "/templates/tpl_triage/publish", { report_id: (await runSuite({})).id });
await reviewer("POST", `/approvals/${publication.id}/approve`);
console.log("1. The prompt is published on simulated-sorter-1.");

// 2. Watch the application's traces. Live tickets have no right answer to compare with, but each must get a queue.

const receiver = createServer().unref();
const posts = on(receiver, "request");
await once(receiver.listen(0, "127.0.0.1"), "listening");

const monitor = await admin("POST", "/monitors", {
  name: "Triage",
  every: "1h",
  webhook_url: `http://127.0.0.1:${receiver.address().port}/`,
  run: {
    baseline_model: "__stored__",
    sample_filters: { tag: "triage" },
    assertions: [{ type: "regex_match", value: `^(${QUEUES.join("|")})$` }],
    gate: { min_assertion_pass_rate: 0.9 },
  },
});

async function nextAlert() {
  receiver.ref();
  const [request, response] = (await posts.next()).value;
  const alert = new Webhook(monitor.webhook_secret).verify(await text(request), request.headers);
  response.setHeader("connection", "close").end();
  receiver.unref();
  return alert.text;
}

/** The application sorts 60 tickets. The monitor is then checked at once, where it would wait for the hour to end. */
async function hourOfTraffic(firstOrder) {
  const env = {
    ASSAY_URL,
    ASSAY_API_KEY: appKey,
    OTEL_SERVICE_NAME: "triage",
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${ASSAY_URL}/v1/traces`,
    OTEL_EXPORTER_OTLP_TRACES_HEADERS: `Authorization=Bearer%20${appKey}`,
  };
  const args = [join(import.meta.dirname, "app.mjs"), ...tickets(firstOrder, 60).map(({ ticket }) => ticket)];
  await promisify(execFile)(process.execPath, args, { env });
  return (await admin("POST", `/monitors/${monitor.id}/check?wait=30`)).state;
}

console.log(`2. The application sends its traces, and the monitor is ${await hourOfTraffic(2000)}.`);

// 3. The model changes, and nobody is told.

models.degrade("simulated-sorter-1");
console.log(`3. The model degrades, and the monitor is ${await hourOfTraffic(3000)}.`);
console.log(`   Webhook: ${await nextAlert()}`);

// 4 to 6. Stage a replacement, test it, and have a second actor promote it.

const replacement = pin("simulated-sorter-2");
console.log(`4. Swapping the model untested is ${await statusOf(admin("PUT", "/models/sorter", replacement))}.`);
await admin("PUT", "/models/sorter?stage=true", replacement);
const report = await runSuite({ staged: true });
console.log(`   Staged, simulated-sorter-2 ${report.passed ? "passes" : "does not pass"} the suite.`);

const promotion = await admin("POST", "/models/sorter/promote", { report_id: report.id });
const approveAs = (who) => statusOf(who("POST", `/approvals/${promotion.id}/approve`));
console.log(
  `5. The admin's own approval is ${await approveAs(admin)}. The reviewer's is ${await approveAs(reviewer)}.`,
);

const { upstream_model } = await admin("GET", "/models/sorter");
console.log(`6. ${upstream_model} serves the application, and the monitor is ${await hourOfTraffic(4000)}.`);
console.log(`   Webhook: ${await nextAlert()}`);
