// What the recorded workspace holds. All of it is simulated. Nothing in it may expire, so request logging is on for
// the run that fails, and the waiting approval does not rest on a trusted calibration, which would go stale.
import assert from "node:assert/strict";
import { answer, raw } from "../../src/simulator/marks.ts";
import { Api } from "./api.ts";
import type { Relay } from "./relay.ts";

/** Was only ever text in 0.1.0, outside a template. The cases have a variable `x`, so rendering it would show. */
const LITERAL = "{{ x }}";
const MODEL_KEY = "throwaway-model-key";

const MODELS = {
  old: "writer-p70",
  new: "writer-p90",
  script: "script",
  judge: "judge-tpr95-tnr90",
  ranker: "ranker",
};

const numbered = <Item>(count: number, make: (n: number) => Item) => Array.from({ length: count }, (_, n) => make(n));

/** A prompt to which the model `script` gives this answer. */
const scripted = (content: string, finish_reason = "stop") =>
  raw(JSON.stringify({ message: { content }, finish_reason }));

/** The topic tells one dataset's calls from another's. */
const questions = (topic: string, count: number) =>
  numbered(count, (n) => ({
    id: `${topic}_${n}`,
    input: { question: `About ${topic}, number ${n}?`, x: "rendered" },
    rubric: `The case's rubric keeps ${LITERAL}.`,
  }));

/** Case 0 gets a wrong answer, and case 1 one that leaks an address. */
function clause(n: number) {
  const expected = `Clause ${n} keeps ${LITERAL}. [[say:pass]]`;
  const given = ["No. [[say:fail]]", `Write to legal@example.com. ${expected}`][n] ?? expected;
  const rubric = `The case's rubric keeps ${LITERAL}.`;
  return { id: `clause_${n}`, input: { question: scripted(given), x: "rendered" }, expected, rubric };
}

const FAULTS = [
  ...numbered(4, (n) => scripted(`Answer ${n}. [[say:${n ? "pass" : "fail"}]]`)),
  scripted("Cut sho [[say:pass]]", "length"),
  scripted(`The judge will mumble. ${raw("Hard to tell.")}`),
  raw("The simulator refuses this call."),
];

const ASSERTIONS = [
  { type: "completed" },
  { type: "contains", value: "[[good" },
  { type: "not_contains", value: LITERAL },
];
const BRIEF_ARM = { model: "new", label: "brief", system: `The arm's system keeps ${LITERAL}.` };
const PAIRWISE = { rubric: `The run's rubric keeps ${LITERAL}.`, judge_model: "ranker" };

const over = (dataset_id: string) => ({ sample_filters: { dataset_id }, template_id: "tpl_ask", seed: 1 });

/** A run with every kind of scorer that an eval has. */
const fullRun = (topic: string) => ({
  ...over(`ds_${topic}`),
  ...PAIRWISE,
  baseline_model: "old",
  candidate_models: [BRIEF_ARM],
  criterion_id: "crt_resolves",
  assertions: ASSERTIONS,
  gate: { min_observed_pass_rate: 0.2 },
  concurrency: 2,
});

/** Fills an empty workspace, and leaves one run waiting for the relay. Gives what the test needs to know of it. */
export async function fillWorkspace(admin: Api, relay: Relay) {
  const keys = await addKeys(admin);
  const [author, reviewer] = [new Api(admin.url, keys.author), new Api(admin.url, keys.reviewer)];
  await addModels(admin, relay.url);
  await addContent(author);
  const withoutContent = await finish(author, { ...over("ds_orders"), baseline_model: "old", assertions: ASSERTIONS });
  await admin.send("PATCH", "/v1/workspace", { request_logging: true });
  await addCriteria(admin);
  const runs = { withoutContent, ...(await addFinishedRuns(author)) };
  const approvals = await addApprovals(admin, author, reviewer);
  return { keys, modelKey: MODEL_KEY, runs, approvals, unfinished: await addUnfinishedRuns(author, relay) };
}

async function addKeys(admin: Api) {
  const issue = (actor: string, ...scopes: string[]) => admin.post("/v1/keys", { actor, scopes });
  const revoked = await issue("revoked", "evals:read");
  await admin.send("DELETE", `/v1/keys/${revoked.id}`);
  return {
    author: (await issue("author", "evals:read", "evals:write", "inference")).secret,
    reviewer: (await issue("reviewer", "evals:read", "approve")).secret,
    revoked: revoked.secret,
  };
}

async function addModels(admin: Api, base_url: string): Promise<void> {
  const settings = { provider: "openai_compatible", base_url, api_key: MODEL_KEY, price: { input: 100, output: 200 } };
  for (const [name, upstream_model] of Object.entries(MODELS)) {
    await admin.send("PUT", `/v1/models/${name}`, { ...settings, upstream_model, params: { seed: 7 } });
  }
  await admin.post("/v1/routing_policies", { id: "rtp_main", models: ["script", "old"] });
  await admin.send("PATCH", "/v1/projects/prj_default", { routing_policy_id: "rtp_main", evals_required: true });
}

async function addContent(author: Api): Promise<void> {
  const sizes = { orders: 12, catalog: 40, refunds: 8, parcels: 8, vouchers: 4 };
  for (const [topic, count] of Object.entries(sizes)) await author.upload(`ds_${topic}`, questions(topic, count));
  await author.upload("ds_clauses", numbered(6, clause));
  await author.upload(
    "ds_faults",
    FAULTS.map((input) => ({ input })),
  );
  const messages = [
    { role: "system", content: "Answer the customer." },
    { role: "user", content: "{{ question }}" },
  ];
  await author.post("/v1/templates", { id: "tpl_ask", name: "Ask", messages });
  await author.post("/v1/templates", { id: "tpl_review", name: "Review", prompt: "Review. {{ question }}" });
  await author.post("/v1/templates", { id: "tpl_summary", name: "Summary", prompt: "Sum up. {{ question }}" });
}

/** `crt_resolves` is calibrated on logs and `crt_accurate` on a dataset. `crt_polite` has too few labels. */
async function addCriteria(admin: Api): Promise<void> {
  const labelled = numbered(30, (n) => ({
    input: `Ticket ${n}?`,
    output: answer(n % 2 === 0, `ticket ${n}`),
    // The first label is wrong, so that the judge disagrees with it.
    label: n % 2 === 0 && n > 0 ? "pass" : "fail",
  }));
  const rows = labelled.map(({ input, output }, n) => ({
    request_id: `req_${n}`,
    messages: [{ role: "user", content: input }],
    response: output,
    model: "old",
  }));
  await admin.post("/v1/logs/import", { tag: "support", rows });
  await admin.post("/v1/chat/completions", { model: "old", messages: [{ role: "user", content: "A live call." }] });
  await admin.upload("ds_labels", labelled);
  await admin.upload("ds_few_labels", labelled.slice(0, 6));

  for (const [name, population] of [["resolves", "support"], ["accurate"], ["polite"]]) {
    const judge_prompt = `The criterion ${name} keeps ${LITERAL}.`;
    await admin.post("/v1/criteria", { id: `crt_${name}`, name, judge_prompt, judge_model: "judge", population });
  }
  const labels = labelled.map(({ label }, n) => ({
    request_id: `req_${n}`,
    verdict: label,
    critique: label === "fail" ? `Misses the point of ticket ${n}.` : null,
  }));
  await admin.post("/v1/criteria/crt_resolves/labels", { labels });
  const calibrate = async (id: string, body = {}) =>
    (await admin.post(`/v1/criteria/${id}/calibrate?wait=30`, body)).trust;
  assert.equal(await calibrate("crt_resolves"), "trusted");
  assert.equal(await calibrate("crt_accurate", { dataset_id: "ds_labels" }), "trusted");
  assert.equal(await calibrate("crt_polite", { dataset_id: "ds_few_labels" }), "under_measured");
}

async function finish(api: Api, request: object, status = "DONE"): Promise<string> {
  const run = await api.post("/v1/evals?wait=30", request);
  assert.equal(run.status, status, JSON.stringify(run));
  return run.id;
}

async function addFinishedRuns(author: Api) {
  const assertionsOnly = { baseline_model: "new", assertions: ASSERTIONS, gate: { min_assertion_pass_rate: 0.5 } };
  return {
    criterion: await finish(author, {
      ...over("ds_orders"),
      baseline_model: "old",
      candidate_models: ["new"],
      criterion_id: "crt_accurate",
      assertions: ASSERTIONS,
      gate: { min_pass_rate: 0.3, min_assertion_pass_rate: 0.5 },
    }),
    comparison: await finish(author, {
      ...over("ds_orders"),
      ...PAIRWISE,
      baseline_model: "old",
      candidate_models: [BRIEF_ARM],
      gate: { min_win_rate: 0.2 },
    }),
    switchTest: await finish(author, {
      sample_filters: { tag: "support" },
      baseline_model: "__stored__",
      candidate_models: ["new"],
      criterion_id: "crt_resolves",
    }),
    wholeDataset: await finish(author, { ...over("ds_orders"), ...assertionsOnly }),
    sampled: await finish(author, { ...over("ds_catalog"), ...assertionsOnly, sample_count: 10 }),
    faults: await finish(author, {
      sample_filters: { dataset_id: "ds_faults" },
      baseline_model: "auto",
      candidate_models: ["script"],
      criterion_id: "crt_accurate",
      assertions: [{ type: "completed" }],
      gate: { min_observed_pass_rate: 0.5, min_assertion_pass_rate: 0.9 },
    }),
  };
}

async function addApprovals(admin: Api, author: Api, reviewer: Api) {
  async function request(name: string, metric: string, thresholds = {}) {
    await admin.post("/v1/evals/suites", {
      id: `evs_${name}`,
      name,
      template_id: `tpl_${name}`,
      dataset_id: "ds_clauses",
      models: ["script", "auto"],
      // No criterion is called "clear".
      metrics: ["exact_match", "pii_leak", "assertions", "rubric_clear", metric],
      assertions: [{ type: "contains", value: LITERAL }],
      judge_model: "judge",
      promote_if: { exact_match: { min: 0.6 }, pii_leak: { max: 0.2 }, assertions: { min: 0.8 }, ...thresholds },
    });
    const run = await author.post(`/v1/evals/suites/evs_${name}/runs?wait=30`);
    const report = await author.post(`/v1/evals/runs/${run.id}/report`);
    return (await author.post(`/v1/templates/tpl_${name}/publish`, { report_id: report.id })).id;
  }
  const approved = await request("review", "rubric_accurate", { rubric_accurate: { min: 0.2 } });
  await reviewer.post(`/v1/approvals/${approved}/approve`, { comment: "Read the report." });
  await author.post("/v1/templates/tpl_review/versions", { prompt: "Review with care. {{ question }}" });
  return { approved, waiting: await request("summary", "rubric_polite", { rubric_clear: { min: 0.2 } }) };
}

async function addUnfinishedRuns(author: Api, relay: Relay) {
  const failed = await finish(author, { ...fullRun("refunds"), max_cost_usd: 0.8 }, "ERROR");

  relay.holdAfter(1);
  const cancelled = (await author.post("/v1/evals?wait=2", fullRun("vouchers"))).id;
  await author.post(`/v1/evals/${cancelled}/cancel`);

  relay.holdAfter(6);
  const running = (await author.post("/v1/evals", fullRun("parcels"))).id;
  return {
    cancelled,
    failed: { id: failed, topic: "refunds", request: fullRun("refunds") },
    running: { id: running, topic: "parcels", request: fullRun("parcels") },
  };
}
