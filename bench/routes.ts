// Every route that reads, and the commonest writes, in a small workspace and in one with 100,000 logs and 1,000 runs.

import { medianMs, printTable, send } from "./support/measure.ts";
import { type Rig, startRig } from "./support/rig.ts";

const ROUNDS = 31;
const MONITORED = {
  baseline_model: "__stored__",
  assertions: [{ type: "completed" as const }],
  gate: { min_assertion_pass_rate: 0.5 },
};
/** These answer only once the request is approved, or the spot check done. */
const NOT_YET_READABLE = ["/v1/approvals/{id}/evidence", "/v1/spot_checks/{id}/labels"];
const range = (count: number) => Array.from({ length: count }, (_, index) => index);

/** Fills the workspace, and gives the id of one object of each kind by the path segment that comes before it. */
async function fill({ api, pin, provider }: Rig, logCount: number, runCount: number): Promise<Record<string, string>> {
  await api.patch("/v1/workspace", { body: { request_logging: true } });
  for (let first = 0; first < logCount; first += 1000) {
    const rows = range(1000).map((n) => ({
      request_id: `req_${first + n}`,
      messages: [{ role: "user" as const, content: `Where is parcel ${first + n}?` }],
      response: `[[say:${n % 2 ? "pass" : "fail"}]]`,
    }));
    await api.post("/v1/logs/import", { body: { tag: "support", rows } });
  }
  const [models, judge_model] = [await pin("echo"), await pin("judge")];
  const criterion = await api.criteria.create({
    name: "c",
    judge_prompt: "Right?",
    judge_model,
    population: "support",
  });
  await api.criteria.label(
    criterion.id,
    range(200).map((n) => ({ request_id: `req_${n}`, verdict: n % 2 || n < 10 ? "pass" : "fail" })),
  );
  await api.criteria.calibrate(criterion.id);
  await api.criteria.wait(criterion.id);

  const file = new Blob([
    range(20)
      .map((n) => JSON.stringify({ input: `${n}`, expected: n }))
      .join("\n"),
  ]);
  const dataset_id = (await api.evals.datasets.upload({ file })).id;
  const template_id = (await api.post("/v1/templates", { body: { name: "t", prompt: "{{input}}" } })).id;
  const checks = { metrics: ["exact_match"], promote_if: { exact_match: { min: 1 } } };
  const suite = await api.post("/v1/evals/suites", {
    body: { name: "s", dataset_id, template_id, models: [models], ...checks },
  });
  const runSuite = async () => {
    const { id } = await api.post("/v1/evals/suites/{id}/runs", { params: { id: suite.id } });
    return (await api.evals.wait(id)).id;
  };
  for (let done = 0; done < runCount; done += 20) await Promise.all(range(20).map(runSuite));
  const run = await runSuite();
  const report = await api.post("/v1/evals/runs/{id}/report", { params: { id: run } });
  const approval = await api.post("/v1/templates/{id}/publish", {
    params: { id: template_id },
    body: { report_id: report.id },
  });
  const judged = await api.evals.create({ baseline_model: "__stored__", criterion_id: criterion.id, sample_count: 50 });
  await api.evals.wait(judged.id);
  const spotCheck = await api.post("/v1/evals/{id}/spot_checks", { params: { id: judged.id }, body: { size: 30 } });
  const staged = { provider: "openai_compatible" as const, upstream_model: "writer", base_url: provider.url };
  await api.put("/v1/models/{name}", { params: { name: models }, query: { stage: true }, body: staged });
  return {
    spot_checks: "id" in spotCheck ? spotCheck.id : "",
    ...{ models, criteria: criterion.id, datasets: dataset_id, templates: template_id, suites: suite.id },
    ...{ evals: run, runs: run, reports: report.id, approvals: approval.id, logs: "req_0" },
    ...{ workspaces: "ws_default", projects: "prj_default", versions: "1", audit: "1" },
    keys: (await api.post("/v1/keys", { body: { actor: "reader", scopes: ["evals:read"] } })).id,
    monitors: (await api.monitors.create({ name: "m", every: "1d", run: MONITORED })).id,
    routing_policies: (await api.post("/v1/routing_policies", { body: { models: [models] } })).id,
  };
}

async function requestsTo(rig: Rig, logCount: number, runCount: number) {
  const { api, server } = rig;
  const ids = await fill(rig, logCount, runCount);
  const get = (path: string) => send("GET", server.url + path, server.adminKey);
  const works = new Map<string, () => Promise<unknown>>();
  const { paths } = JSON.parse(await get("/openapi.json")) as { paths: Record<string, { get?: unknown }> };
  for (const [pattern, methods] of Object.entries(paths)) {
    if (!methods.get || NOT_YET_READABLE.includes(pattern)) continue;
    const path = pattern.replaceAll(/(\w+)\/{\w+}/g, (_, kind) => `${kind}/${ids[kind]}`);
    const query = pattern.endsWith("/diff") ? `?against=${ids.evals}` : "";
    works.set(`GET ${pattern}`, () => get(path + query));
    // A route that this cannot read is found before the large workspace is waited for.
    await get(path + query);
  }
  let erased = 500;
  const overLogs = { baseline_model: "__stored__", assertions: [{ type: "completed" as const }], sample_count: 100 };
  works.set("POST /v1/evals over logs, to its end", async () => api.evals.wait((await api.evals.create(overLogs)).id));
  works.set("POST /v1/criteria/{id}/labels", () =>
    api.criteria.label(ids.criteria ?? "", [{ request_id: "req_1", verdict: "pass" }]),
  );
  works.set("DELETE /v1/logs/{id}", () => api.delete("/v1/logs/{id}", { params: { id: `req_${erased++}` } }));
  return works;
}

await using smallRig = await startRig();
await using largeRig = await startRig();
// The small workspace still fills a page of each list, so that the two differ only in what lies behind it.
const [small, large] = [await requestsTo(smallRig, 1000, 100), await requestsTo(largeRig, 100_000, 1000)];
const rows = [];
for (const [route, inSmall] of small) {
  const [smallMs = 0, largeMs = 0] = await medianMs([inSmall, large.get(route) ?? inSmall], ROUNDS);
  rows.push({ route, "1,000 logs, 100 runs": smallMs, "100,000 logs, 1,000 runs": largeMs, ratio: largeMs / smallMs });
}
printTable(
  "Median milliseconds",
  rows.sort((a, b) => b.ratio - a.ratio),
);
