import { env } from "cloudflare:workers";
import { expect, it, onTestFinished } from "vitest";
import { client, expectError, newWorkspace } from "../support/api.ts";
import { intercept } from "../support/bindings.ts";
import { calibratedCriterion, questions, runEval } from "../support/evals.ts";
import { countRoundTrips } from "../support/round-trips.ts";

it("waits for few round trips to D1 in a row", async () => {
  expect(await countRoundTrips()).toEqual({
    "a cold chat call": 2,
    "a warm chat call": 0,
    "a chat call with a new template and policy": 3,
    "a warm chat call with them": 0,
    "starting a run": 4,
    "starting a run with a template, a policy and a calibrated judge": 4,
    "starting a run with reuse": 5,
    "starting a run over logs": 5,
    "starting a run over thousands of logs": 5,
    "starting a suite's run": 5,
    "starting a suite's run with a calibrated judge": 5,
    "a cold gate": 1,
    "a warm gate": 0,
  });
});

const STORED = { baseline_model: "__stored__", assertions: [{ type: "completed" }] };
const answered = (count) => questions(count).map((each) => ({ ...each, output: "Yes." }));

it("has several writes to R2 under way as a large run starts and ends", async () => {
  const api = await newWorkspace();
  const [open, peak] = [
    { samples: 0, lineage: 0 },
    { samples: 0, lineage: 0 },
  ];
  const stop = intercept(({ service, method, args }, proceed) => {
    const [, kind] = (service === "r2" && method === "put" && /\/(samples|lineage)\//.exec(args[0])) || [];
    if (!kind) return proceed();
    peak[kind] = Math.max(peak[kind], ++open[kind]);
    return scheduler
      .wait(50)
      .then(proceed)
      .finally(() => open[kind]--);
  });
  onTestFinished(stop);
  expect((await runEval(api, STORED, answered(1500))).results.sample_count).toBe(1500);
  expect(peak).toEqual({ samples: 3, lineage: 3 });
});

it("leaves no file of a run that is refused while its first samples are still being written", async () => {
  const api = await newWorkspace();
  const dataset = await api.upload([...answered(300), { id: "last", input: "No output?" }]);
  const writes = [];
  const stop = intercept(({ service, method, args }, proceed) => {
    if (service !== "r2" || method !== "put" || !args[0].includes("/samples/")) return proceed();
    writes.push({ key: args[0], done: scheduler.wait(200).then(proceed) });
    return writes.at(-1).done;
  });
  onTestFinished(stop);
  expectError(await api.post("/v1/evals", { ...STORED, sample_filters: { dataset_id: dataset.id } }), 400, /no output/);
  expect(writes).toHaveLength(1);
  await writes[0].done;
  expect(await env.CONTENT_GLOBAL.head(writes[0].key)).toBeNull();
});

it("gives a run that is read with the key's lookup only to a key that may see it", async () => {
  const [api, other] = [await newWorkspace(), await newWorkspace()];
  await api.pin("writer", "writer-p80");
  const assertions = [{ type: "contains", value: "answer" }];
  const { id } = await runEval(api, { baseline_model: "writer", assertions }, questions(2));
  const gate = `/v1/evals/${id}/gate?min_assertion_pass_rate=1`;
  expectError(await (await other.as("reader", ["evals:read"])).get(gate), 404, /no run/);
  expectError(await (await api.as("caller", ["inference"])).get(gate), 403, /evals:read/);
  expectError(await client("unknown").get(gate), 401, /unknown or revoked/);
  expect((await (await api.as("reader", ["evals:read"])).get(gate)).status).toBe(200);
});

it("plans with the calibration of today's judge, when a later one is of another", async () => {
  const api = await newWorkspace();
  await api.pin("writer", "writer-p80");
  const first = await calibratedCriterion(api, "judge-tpr90-tnr90", { labels: 20 });
  const request = { baseline_model: "writer", criterion_id: first.id };
  const calibrationOfRun = async () => (await runEval(api, request, questions(1))).scorers[0].criterion.calibration;

  await api.pin("judge", "judge-tpr60-tnr60");
  expect(await calibrationOfRun()).toBeNull();
  const { dataset_id } = (await api.get(`/v1/evals/${first.calibration_run_id}`)).body.sample_filters;
  const second = (await api.post(`/v1/criteria/${first.id}/calibrate?wait=30`, { dataset_id })).body;
  expect(await calibrationOfRun()).toEqual(second.calibration);
  await api.pin("judge", "judge-tpr90-tnr90");
  expect(await calibrationOfRun()).toEqual(first.calibration);
});
