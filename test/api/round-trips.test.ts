import { expect, it } from "vitest";
import { client, expectError, newWorkspace } from "../support/api.ts";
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
