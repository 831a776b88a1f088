import { expect, onTestFinished, test, vi } from "vitest";
import { Assay } from "../../src/client/index.ts";
import { startProvider } from "../../src/simulator/provider.ts";
import { testServer } from "./support.ts";

const CASES = 200;
const CONCURRENCY = 8;
const [WRITER, JUDGE] = ["writer-p80-ms50", "judge-tpr90-tnr90-ms50"];
const SLOW_MACHINE = { timeout: 120_000 };

async function prepare({ url, adminKey }, provider) {
  const api = new Assay({ url, apiKey: adminKey });
  for (const name of [WRITER, JUDGE]) {
    const body = { provider: "openai_compatible", base_url: provider.url, upstream_model: name };
    await api.put("/v1/models/{name}", { params: { name }, body });
  }
  const criterion = await api.criteria.create({ name: "right", judge_prompt: "Right?", judge_model: JUDGE });
  const rows = Array.from({ length: CASES }, (_, n) => JSON.stringify({ input: `Question ${n}?` }));
  const dataset = await api.evals.datasets.upload({ file: new Blob([rows.join("\n")]), filename: "cases.jsonl" });
  return {
    baseline_model: WRITER,
    criterion_id: criterion.id,
    sample_filters: { dataset_id: dataset.id },
    assertions: [{ type: "contains", value: "[[good" }],
    concurrency: CONCURRENCY,
  };
}

/** Reads the database alone, so that no request from the test can be what wakes the run. */
async function untilEnded({ call }, id) {
  const hasEnded = async () => (await call("GET", "/v1/evals?status=DONE")).body.data.some((run) => run.id === id);
  await vi.waitUntil(hasEnded, SLOW_MACHINE);
  const { results } = (await call("GET", `/v1/evals/${id}`)).body;
  const samples = (await call("GET", `/v1/evals/${id}/samples?limit=${CASES}`)).body.data;
  return JSON.stringify([results, samples], (key, value) => (key === "latency_ms" ? undefined : value));
}

test("a run that kill -9 cuts short twice resumes by itself, with a clean run's results", {
  timeout: 400_000,
}, async () => {
  const provider = await startProvider();
  onTestFinished(provider.close);
  const calls = () => provider.stats[WRITER].calls + provider.stats[JUDGE].calls;
  let server = await testServer();
  const request = await prepare(server, provider);
  const { id } = (await server.call("POST", "/v1/evals", request)).body;

  let [recorded, paid] = [0, 0];
  for (const steps of [CASES / 4, CASES]) {
    recorded = await vi.waitUntil(async () => {
      const { done } = (await server.call("GET", `/v1/evals/${id}`)).body.progress;
      return done >= steps && done;
    }, SLOW_MACHINE);
    process.kill(server.pid, "SIGKILL");
    await expect(server.stopped).rejects.toThrow(/runtime died \(SIGKILL\)/);
    paid = calls();
    server = await testServer({ dataDir: server.dataDir });
  }
  const resumed = await untilEnded(server, id);

  expect(recorded).toBeLessThan(2 * CASES);
  expect(calls() - paid).toBeGreaterThan(0);
  expect(calls() - paid).toBeLessThanOrEqual(2 * CASES - recorded);
  expect(Math.max(provider.stats[WRITER].peak, provider.stats[JUDGE].peak)).toBe(CONCURRENCY);
  expect((await server.call("GET", `/v1/evals/${id}/evidence`)).body.attestation).toMatchObject({ ok: true });
  const { data } = (await server.call("GET", "/v1/audit")).body;
  expect(data.filter(({ subject }) => subject === id).map(({ type }) => type)).toEqual(["run.started", "run.finished"]);

  expect(resumed).toEqual(await untilEnded(server, (await server.call("POST", "/v1/evals", request)).body.id));
});
