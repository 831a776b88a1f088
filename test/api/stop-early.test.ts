import { expect, it } from "vitest";
import { expectError, newWorkspace } from "../support/api.ts";
import { verifyOffline } from "../support/bundles.ts";
import { newCriterion, providerStats, questions, range, runEval, samplesOf, unique } from "../support/evals.ts";

const assertions = [{ type: "contains", value: "yes" }];
/** Sorted with the failures last, so that only a random order gives a fair look. */
const stored = (count, passes) =>
  range(count).map((n) => ({ input: `Question ${n}?`, output: n < passes ? "yes" : "no", metadata: { topic: n % 2 } }));
const body = (thresholds, more = {}) => ({
  baseline_model: "__stored__",
  assertions,
  stop_early: true,
  seed: 1,
  gate: { scores: { assertions: thresholds } },
  ...more,
});
const outcome = ({ results, gate_result }) => [gate_result.decision, results.sample_count, results.stopped_early];

it("pays only for the samples that decide the gate, whatever the faults, and its evidence verifies", async () => {
  const api = await newWorkspace({ logging: true });
  const runs = [];
  for (const suffix of ["", "-flaky20-ms3-skew"]) {
    const [writer, judge] = [`writer-p95${suffix}-${unique()}`, `judge-tpr100-tnr100-${unique()}`];
    await api.pin("model", writer);
    const { id: criterion_id } = await newCriterion(api, judge);
    const request = {
      baseline_model: "model",
      criterion_id,
      stop_early: true,
      seed: 1,
      gate: { min_observed_pass_rate: 0.7 },
    };
    const run = await runEval(api, request, questions(600));
    expect(run).toMatchObject({
      sample_count: 600,
      looks: [50, 100, 200, 400],
      gate_result: { pass: true, checks: [{ confidence: 0.998 }] },
    });
    expect(run.results.sample_count).toBeLessThanOrEqual(100);
    expect((await providerStats(judge)).calls).toBe(run.results.sample_count);
    expect(run.progress).toEqual({ done: 2 * run.results.sample_count, total: 2 * run.results.sample_count });
    expect(
      (await verifyOffline(api, (await api.get(`/v1/evals/${run.id}/evidence?with_content=true`)).body)).failures,
    ).toEqual([]);
    runs.push((await samplesOf(api, run)).map(({ source_id, arms }) => [source_id, arms[0].verdict]));
  }
  expect(runs[1]).toEqual(runs[0]);
});

it.each([
  ["a clear failure", { min_pass_rate: 0.8 }, 200, ["fail", 50, true]],
  ["a close call", { min_pass_rate: 0.8 }, 338, ["pass", 400, false]],
  ["a plain share that holds", { min: 0.5 }, 400, ["pass", 400, false]],
  ["a plain share that can no longer hold", { min: 0.9 }, 160, ["fail", 100, true]],
  ["every slice", { min_pass_rate: 0.5, each_slice: true }, 400, ["pass", 400, false]],
])("decides on %s", async (_, thresholds, passes, expected) => {
  const api = await newWorkspace();
  const run = await runEval(api, body(thresholds, { slice_by: ["topic"] }), stored(400, passes));
  expect(outcome(run)).toEqual(expected);
  expect((await verifyOffline(api, (await api.get(`/v1/evals/${run.id}/evidence`)).body)).failures).toEqual([]);
  if (run.results.stopped_early) return;
  const whole = await runEval(api, body(thresholds, { slice_by: ["topic"], stop_early: false }), stored(400, passes));
  expect(run.gate_result).toEqual(whole.gate_result);
});

it("keeps a group together, and passes no share of the part that it ran", async () => {
  const api = await newWorkspace();
  const run = await runEval(api, body({ min_pass_rate: 0.3 }, { repeats: 2 }), [
    ...stored(100, 100),
    ...stored(100, 100),
    ...stored(100, 100),
  ]);
  expect(run.looks).toEqual([54, 102, 204, 402]);
  expect(run.results).toMatchObject({
    stopped_early: true,
    whole_dataset: false,
    per_model: [{ scores: { assertions: { effective_samples: 9 } } }],
  });
  expect((await api.get(`/v1/evals/${run.id}/gate?min_assertion_pass_rate=0.5`)).body.decision).toBe("underpowered");
  expectError(
    await api.post("/v1/evals", { ...body({}), gate: undefined, sample_filters: run.sample_filters }),
    400,
    /stop_early .* Add a gate/,
  );
});

it("erases a log from the samples that it ran, and ignores the others", async () => {
  const api = await newWorkspace({ logging: true });
  const rows = range(80).map((n) => ({
    request_id: `log${n}`,
    messages: [{ role: "user", content: `Question ${n}?` }],
    response: "yes",
  }));
  await api.create("/v1/logs/import", { rows });
  const run = await runEval(api, body({ min_pass_rate: 0.5 }));
  const used = (await samplesOf(api, run)).map(({ source_id }) => source_id);
  await api.delete(`/v1/logs/${rows.find(({ request_id }) => !used.includes(request_id)).request_id}`);
  await api.delete(`/v1/logs/${used[7]}`);
  const samples = await samplesOf(api, run, "&with_content=true");
  expect([samples.length, samples.filter(({ prompt }) => !prompt).map(({ source_id }) => source_id)]).toEqual([
    50,
    [used[7]],
  ]);
});
