import { describe, expect, it, vi } from "vitest";
import { expectError, newWorkspace } from "../support/api.ts";
import { newCriterion, providerStats, questions, runEval, samplesOf, settled, unique } from "../support/evals.ts";

const assertions = [{ type: "completed" }];
const start = async (api, body, rows) =>
  api.create("/v1/evals", { assertions, sample_filters: { dataset_id: (await api.upload(rows)).id }, ...body });

describe("concurrency", () => {
  it("fills each model's slots and never passes them, paying for each call once", async () => {
    const api = await newWorkspace();
    const [writer, judge] = [`writer-p80-ms30-skew-${unique()}`, `judge-tpr90-tnr90-ms30-skew-${unique()}`];
    await api.pin("model", writer);
    const criterion = await newCriterion(api, judge);
    await runEval(api, { baseline_model: "model", criterion_id: criterion.id, concurrency: 7 }, questions(150));
    expect(await providerStats(writer)).toMatchObject({ calls: 150, peak: 7 });
    expect(await providerStats(judge)).toMatchObject({ calls: 150, peak: 7 });
  });

  it("shares one cap when a model both answers and judges", async () => {
    const api = await newWorkspace();
    const both = `judge-tpr90-tnr90-ms20-skew-${unique()}`;
    const criterion = await newCriterion(api, both);
    const run = await runEval(
      api,
      { baseline_model: "judge", criterion_id: criterion.id, concurrency: 5 },
      questions(120),
    );
    expect(run.status).toBe("DONE");
    expect(await providerStats(both)).toMatchObject({ calls: 240, peak: 5 });
  });

  it("finishes a small run while a large one is still going", async () => {
    const api = await newWorkspace();
    await api.pin("model", "echo-ms200");
    const large = await start(api, { baseline_model: "model", concurrency: 2 }, questions(2000));
    const small = await runEval(api, { baseline_model: "model", assertions }, questions(5));
    expect(small.status).toBe("DONE");
    expect((await api.post(`/v1/evals/${large.id}/cancel`)).body.status).toBe("CANCELLED");
  });
});

describe("provider faults", () => {
  it("gives the results of a clean run when a fifth of the calls fail at first", async () => {
    const api = await newWorkspace();
    const resultsWith = async (suffix) => {
      await api.pin("model", `writer-p80${suffix}`);
      const criterion = await newCriterion(api, `judge-tpr90-tnr90${suffix}`);
      const run = await runEval(api, { baseline_model: "model", criterion_id: criterion.id }, questions(60));
      return JSON.stringify({ ...run.results.per_model[0], latency_ms: null }).replaceAll(suffix, "");
    };
    expect(await resultsWith(`-flaky20-${unique()}`)).toEqual(await resultsWith(""));
  });

  it("ends at once on spent quota, and resumes with the frozen pin", async () => {
    const api = await newWorkspace();
    const writer = `writer-p80-${unique()}`;
    await api.pin("model", writer);
    const criterion = await newCriterion(api, "judge-broke");
    const run = await runEval(api, { baseline_model: "model", criterion_id: criterion.id }, questions(10));
    expect(run).toMatchObject({ status: "ERROR", results: null, error: { message: expect.stringMatching(/quota/) } });
    expect(run.error.message).not.toContain("No credit left");
    expect((await api.get(`/v1/evals/${run.id}/gate?min_observed_pass_rate=0`)).body.decision).toBe("refused");
    expectError(await api.post(`/v1/evals/${run.id}/cancel`), 409, /already ended/);

    await api.pin("judge", "judge-tpr90-tnr90");
    expect((await api.post(`/v1/evals/${run.id}/resume`)).body.status).toBe("RUNNING");
    expect((await settled(api, run.id)).status).toBe("ERROR");
    expect((await providerStats(writer)).calls).toBe(10);
  });

  it("ends as ERROR when an arm has nothing scored", async () => {
    const api = await newWorkspace();
    const criterion = await newCriterion(api, "script");
    const run = await runEval(api, { baseline_model: "__stored__", criterion_id: criterion.id }, [
      { input: "a", output: "b" },
    ]);
    expect(run).toMatchObject({ status: "ERROR", error: { code: "nothing_scored" } });
    expect((await samplesOf(api, run))[0].arms[0].error).toBe("unreadable_verdict");
  });
});

describe("the cost cap", () => {
  it("stops within a call of the cap, and a resume pays for nothing twice", async () => {
    const api = await newWorkspace();
    const writer = `writer-p80-${unique()}`;
    await api.pin("model", writer, { price: { input: 50, output: 100 } });
    const run = await runEval(api, { baseline_model: "model", assertions, max_cost_usd: 0.195 }, questions(100));
    expect(run).toMatchObject({
      status: "ERROR",
      error: { code: "cost_cap_reached" },
      progress: { done: 20, total: 100 },
    });
    expect((await providerStats(writer)).calls).toBe(20);

    await api.post(`/v1/evals/${run.id}/resume`, { max_cost_usd: 5 });
    const done = await settled(api, run.id);
    expect(done).toMatchObject({ status: "DONE", error: null, max_cost_usd: 5 });
    expect(done.results.per_model[0].cost_usd).toBeCloseTo(1);
    expect((await providerStats(writer)).calls).toBe(100);
    expectError(await api.post(`/v1/evals/${run.id}/resume`), 409, /not in ERROR/);
  });
});

describe("cancelling", () => {
  it("stops the calls, and turns a pending gate into a refusal", async () => {
    const api = await newWorkspace();
    const upstream = `echo-ms50-${unique()}`;
    await api.pin("model", upstream);
    const run = await start(api, { baseline_model: "model", concurrency: 2 }, questions(1000));
    const gate = () => api.get(`/v1/evals/${run.id}/gate?min_assertion_pass_rate=0`);
    const pending = await gate();
    expect([pending.status, pending.body.decision, pending.headers.get("retry-after")]).toEqual([412, "pending", "2"]);
    await vi.waitFor(
      async () => expect((await api.get(`/v1/evals/${run.id}`)).body.progress.done).toBeGreaterThan(0),
      10_000,
    );

    const waiting = api.get(`/v1/evals/${run.id}?wait=30`);
    expect((await api.post(`/v1/evals/${run.id}/cancel`)).body.status).toBe("CANCELLED");
    expect((await waiting).body.status).toBe("CANCELLED");
    expect((await gate()).body.decision).toBe("refused");
    await vi.waitFor(async () => {
      const before = (await providerStats(upstream)).calls;
      await scheduler.wait(200);
      expect((await providerStats(upstream)).calls).toBe(before);
    }, 10_000);
    expect((await providerStats(upstream)).calls).toBeLessThan(200);
  });
});
