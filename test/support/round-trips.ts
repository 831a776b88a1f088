import { expect } from "vitest";
import { newWorkspace } from "./api.ts";
import { intercept } from "./bindings.ts";
import { calibratedCriterion, questions, settled } from "./evals.ts";

/** Makes queries that are sent together overlap, however fast the database is. */
const LATENCY_MS = 5;

/**
 * How many D1 round trips in a row `request` waits for before it is answered or reaches a model. A batch, or queries in
 * flight together, are one. A run's coordinator counts too. Consumers and the audit log are held up meanwhile, so a
 * request that waited for either would never end.
 */
export async function roundTrips(request) {
  let [finished, deepest, isCounting] = [0, 0, true];
  async function query({ invocation }, proceed) {
    if (!/^(fetch|RunCoordinator\.(?!alarm))/.test(invocation.handler)) {
      while (isCounting) await scheduler.wait(LATENCY_MS);
      return proceed();
    }
    const depth = finished + 1;
    deepest = Math.max(deepest, depth);
    await scheduler.wait(LATENCY_MS);
    return proceed().finally(() => (finished = Math.max(finished, depth)));
  }
  const stop = intercept((operation, proceed) => {
    if (operation.service === "fetch") isCounting = false;
    return operation.service === "d1" && isCounting ? query(operation, proceed) : proceed();
  });
  try {
    const response = await request();
    expect(response.status, response.text).toBeLessThan(300);
    return deepest;
  } finally {
    isCounting = false;
    stop();
  }
}

/** The round trips of the requests whose speed matters most, by name. */
export async function countRoundTrips() {
  const api = await newWorkspace({ logging: true });
  for (const name of ["writer", "rival"]) await api.pin(name, "writer-p80");
  const criterion = await calibratedCriterion(api, undefined, { labels: 20 });
  const policy = await api.create("/v1/routing_policies", { models: ["writer", "rival"] });
  await api.patch("/v1/projects/prj_default", { routing_policy_id: policy.id, dual_control: false });
  const messages = [{ role: "user", content: "{{ input }}" }];
  const template = await api.create("/v1/templates", { name: "Ask", messages });
  expect((await api.post(`/v1/templates/${template.id}/publish`)).status).toBe(200);
  const dataset = await api.upload(questions(2));
  const assertions = [{ type: "contains", value: "answer" }];
  const suite = await api.create("/v1/evals/suites", {
    ...{ name: "Suite", dataset_id: dataset.id, template_id: template.id, models: ["writer"] },
    ...{ metrics: ["assertions"], assertions },
  });

  const judgedSuite = await api.create("/v1/evals/suites", {
    ...{ name: "Judged", dataset_id: dataset.id, template_id: template.id, models: ["writer"] },
    metrics: ["rubric_correct"],
  });
  const rows = questions(1000).map(({ input }) => ({ messages: [{ role: "user", content: input }], response: "Yes." }));
  for (const tag of ["few", "many", "many", "many"]) {
    const imported = await api.post("/v1/logs/import", { tag, rows: tag === "few" ? rows.slice(0, 2) : rows });
    expect(imported.status, imported.text).toBeLessThan(300);
  }

  let runId = "";
  async function start(path, body) {
    const trips = await roundTrips(async () => {
      const response = await api.post(path, body, { "idempotency-key": crypto.randomUUID() });
      runId = response.body.id;
      return response;
    });
    await settled(api, runId);
    return trips;
  }
  const plain = { baseline_model: "writer", sample_filters: { dataset_id: dataset.id }, assertions };
  const judged = { criterion_id: criterion.id, template_id: template.id, metrics: ["rubric_correct"] };
  const [reader, caller] = [await api.as("reader", ["evals:read"]), await api.as("caller", ["inference"])];
  const gate = () => roundTrips(() => reader.get(`/v1/evals/${runId}/gate?min_assertion_pass_rate=1`));
  const chat = (body) => roundTrips(() => caller.post("/v1/chat/completions", body));
  const direct = { model: "writer", messages: [{ role: "user", content: "Hello?" }] };
  const templated = { model: "auto", template_id: template.id, variables: { input: "Hello?" } };

  return {
    "a cold chat call": await chat(direct),
    "a warm chat call": await chat(direct),
    "a chat call with a new template and policy": await chat(templated),
    "a warm chat call with them": await chat(templated),
    "starting a suite's run": await start(`/v1/evals/suites/${suite.id}/runs`, {}),
    "starting a suite's run with a calibrated judge": await start(`/v1/evals/suites/${judgedSuite.id}/runs`, {}),
    "starting a run over logs": await start("/v1/evals", { ...plain, sample_filters: { tag: "few" } }),
    "starting a run over thousands of logs": await start("/v1/evals", {
      ...plain,
      sample_filters: { tag: "many" },
      sample_count: 5,
    }),
    "starting a run with reuse": await start("/v1/evals", { ...plain, reuse: true }),
    "starting a run with a template, a policy and a calibrated judge": await start("/v1/evals", {
      ...{ ...plain, ...judged },
      candidate_models: ["rival", "auto"],
    }),
    "starting a run": await start("/v1/evals", plain),
    "a cold gate": await gate(),
    "a warm gate": await gate(),
  };
}
