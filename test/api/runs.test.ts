import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { raw, writesWell } from "../../src/simulator/marks.ts";
import { expectError, newWorkspace } from "../support/api.ts";
import {
  calibratedCriterion,
  newCriterion,
  providerSaw,
  providerStats,
  questions,
  range,
  runEval,
  samplesOf,
  scripted,
  unique,
} from "../support/evals.ts";

const completed = [{ type: "completed" }];

describe("a criterion run", () => {
  it("corrects a lenient judge, so that the gate stops a model that the raw rate would ship", async () => {
    const api = await newWorkspace();
    const criterion = await calibratedCriterion(api, "judge-tpr98-tnr50", { labels: 600 });
    await api.pin("weak", "writer-p60");
    const rows = questions(800);
    const run = await runEval(api, { baseline_model: "weak", criterion_id: criterion.id }, rows);

    const truth = rows.filter(({ input }) => writesWell(60, input)).length / rows.length;
    const [arm] = run.results.per_model;
    expect(run.progress).toEqual({ done: 1600, total: 1600 });
    expect(arm.observed_ci[0]).toBeGreaterThan(truth);
    expect(arm.corrected_ci[0]).toBeLessThan(truth);
    expect(arm.corrected_ci[1]).toBeGreaterThan(truth);
    const gate = (query) => api.get(`/v1/evals/${run.id}/gate?${query}`);
    expect(await gate("min_observed_pass_rate=0.72")).toMatchObject({ status: 200, body: { pass: true } });
    expect(await gate("min_pass_rate=0.72")).toMatchObject({ status: 412, body: { decision: "fail" } });
    expect(await gate("min_pass_rate=0.6")).toMatchObject({ status: 412, body: { decision: "underpowered" } });
    expect(await gate("min_pass_rate=0.4")).toMatchObject({ status: 200 });
    expect(await gate("")).toMatchObject({ status: 412, body: { decision: "refused" } });
    expect((await gate("min_pass_rate=0.72&format=junit")).text).toContain("<failure");
    expect((await gate("min_pass_rate=0.4&format=markdown")).headers.get("content-type")).toContain("text/markdown");
    for (const bad of ["min_pass_rate=", "min_pass_rate=80", "min_pass_rate=high", "min_passrate=0.5", "model=other"]) {
      expect((await gate(bad)).status, bad).toBe(400);
    }
  });

  it("stops paying a judge that never gives a verdict", async () => {
    const api = await newWorkspace();
    const judge = `echo-ms5-${unique()}`;
    const criterion = await newCriterion(api, judge);
    const rows = questions(600).map((row) => ({ ...row, output: "Fine" }));
    const run = await runEval(api, { baseline_model: "__stored__", criterion_id: criterion.id }, rows);
    expect(run).toMatchObject({ status: "ERROR", error: { code: "nothing_scored" } });
    expect((await providerStats(judge)).calls).toBeLessThan(600);
  });

  it("asks an unreadable judge once more, then leaves the sample unscored and counts it against the model", async () => {
    const api = await newWorkspace();
    const judge = `judge-tpr100-tnr100-record-${unique()}`;
    const criterion = await newCriterion(api, judge);
    const rows = questions(10).map((row, n) => ({
      ...row,
      output: n < 2 ? raw("Seems alright to me") : "[[say:pass]]",
    }));
    const run = await runEval(api, { baseline_model: "__stored__", criterion_id: criterion.id }, rows);

    expect(run.results.per_model[0]).toMatchObject({
      judged_pass: 8,
      judged_fail: 0,
      unscored: 2,
      observed_pass_rate: 1,
      correction_refused: "uncalibrated",
    });
    const formats = (await providerSaw(judge)).map(({ response_format }) => response_format?.json_schema.name);
    expect(formats.sort()).toEqual(["verdict", "verdict", ...Array(10).fill(undefined)]);
    expect((await samplesOf(api, run, "&filter=unscored")).map(({ arms }) => arms[0].error)).toEqual([
      "unreadable_verdict",
      "unreadable_verdict",
    ]);
    expect((await api.get(`/v1/evals/${run.id}/gate?min_observed_pass_rate=0.6`)).body.decision).toBe("underpowered");
    expect((await api.get(`/v1/evals/${run.id}/gate?min_pass_rate=0.1`)).body.decision).toBe("refused");
  });

  it("checks assertions on the final answer, and counts answers that were cut off", async () => {
    const api = await newWorkspace({ logging: true });
    await api.pin("model", "script");
    const call = { id: "c", type: "function", function: { name: "find_order", arguments: '{"n": 3}' } };
    const rows = [
      { input: scripted("<think>Lyon? No.</think>Paris") },
      { input: scripted("<think>Perhaps Paris, although", "length") },
      {
        input: scripted({ content: null, tool_calls: [call] }, "tool_calls"),
        tools: [{ type: "function", function: { name: "find_order" } }],
      },
    ];
    const assertions = [
      { type: "contains", value: "Paris" },
      { type: "not_contains", value: "Lyon" },
      { type: "tool_called", value: "find_order" },
      ...completed,
    ];
    const run = await runEval(api, { baseline_model: "model", assertions }, rows);

    expect(
      (await samplesOf(api, run, "&with_content=true")).map(({ arms: [arm] }) => [arm.answer, arm.assertions]),
    ).toEqual([
      ["Paris", [true, true, false, true]],
      ["", [false, true, false, false]],
      ['[tool call] find_order({"n":3})', [false, true, true, true]],
    ]);
    expect(run.results.per_model[0]).toMatchObject({ truncated: 1, assertion_pass_rate: 0 });
  });

  it("freezes its template, and sends no parameter that nobody set", async () => {
    const api = await newWorkspace();
    const upstream = `echo-record-${unique()}`;
    await api.pin("model", upstream);
    const template = await api.create("/v1/templates", { name: "t", prompt: "Check {{x}}" });
    const run = await runEval(api, { baseline_model: "model", template_id: template.id, assertions: completed }, [
      { x: 'a<b & "c"' },
    ]);
    const [sent] = await providerSaw(upstream);
    expect(sent.messages).toEqual([{ role: "user", content: 'Check a<b & "c"' }]);
    expect(sent).not.toHaveProperty("temperature");
    expect(run).toMatchObject({ template_version: 1, model_pins: [{ name: "model", upstream_model: upstream }] });
  });
});

describe("sampling", () => {
  it("draws the same cases for the same seed, and warns of repeated inputs", async () => {
    const api = await newWorkspace();
    const dataset = await api.upload(
      questions(200).map((row, n) => ({ ...row, input: `Question ${n % 10}`, output: "x" })),
    );
    const draw = async (seed) => {
      const run = await runEval(api, {
        baseline_model: "__stored__",
        assertions: completed,
        sample_filters: { dataset_id: dataset.id },
        sample_count: 20,
        seed,
      });
      expect(run.warnings.map(({ code }) => code)).toContain("repeated_inputs");
      return (await samplesOf(api, run)).map(({ source_id }) => source_id);
    };
    const first = await draw(1);
    expect(new Set(first).size).toBe(20);
    expect(await draw(1)).toEqual(first);
    expect(await draw(2)).not.toEqual(first);
  });

  it("takes every log however often its prompt comes, but one of a conversation", async () => {
    const api = await newWorkspace({ logging: true });
    const log = (request_id, content, conversation_id?) => ({
      request_id,
      conversation_id,
      messages: [{ role: "user", content }],
      response: "x",
    });
    await api.create("/v1/logs/import", {
      tag: "a",
      rows: [
        log("same1", "Hi"),
        log("same2", "Hi"),
        log("talk1", "One", "c"),
        log("talk2", "Two", "c"),
        log("lone", "Bye"),
      ],
    });
    await api.create("/v1/logs/import", { tag: "b", rows: [log("other", "Other")] });
    const seen = new Set();
    for (let seed = 0; seen.size < 5 && seed < 40; seed++) {
      const run = await runEval(api, {
        baseline_model: "__stored__",
        assertions: completed,
        sample_filters: { tag: "a" },
        seed,
      });
      const ids = (await samplesOf(api, run)).map(({ source_id }) => source_id);
      expect(ids.map((id) => id.slice(0, 4))).toEqual(["same", "same", "talk", "lone"]);
      for (const id of ids) seen.add(id);
    }
    expect(seen.size).toBe(5);
  });

  it("pages through the lineage in order, across blocks", async () => {
    const api = await newWorkspace();
    const rows = questions(1200).map((row) => ({ ...row, output: "x" }));
    const run = await runEval(api, { baseline_model: "__stored__", assertions: completed }, rows);
    const ids = [];
    for (let cursor = "0"; cursor; ) {
      const { body } = await api.get(`/v1/evals/${run.id}/samples?limit=250&cursor=${cursor}`);
      ids.push(...body.data.map(({ source_id }) => source_id));
      cursor = body.next_cursor;
    }
    expect(ids).toEqual(rows.map(({ id }) => id));
  });
});

it("ends a page of runs early when they are large", async () => {
  const api = await newWorkspace();
  const assertions = range(10).map(() => ({ type: "json_schema", value: { title: "Be brief. ".repeat(4990) } }));
  await api.pin("model", "echo");
  const sample_filters = { dataset_id: (await api.upload(questions(1))).id };
  const body = { baseline_model: "model", assertions, sample_filters };
  await Promise.all(range(18).map(() => runEval(api, body)));
  const first = (await api.get("/v1/evals?limit=1000")).body;
  const second = (await api.get(`/v1/evals?limit=1000&cursor=${first.next_cursor}`)).body;
  expect([first.data.length, second.data.length, second.next_cursor]).toEqual([16, 2, null]);
});

describe("creating a run", () => {
  it("refuses bad requests by their cause, and calls and stores nothing", async () => {
    const api = await newWorkspace();
    const upstream = `echo-${unique()}`;
    await api.pin("model", upstream);
    const template = await api.create("/v1/templates", { name: "t", prompt: "{{ topic }}" });
    const over = async (rows) => ({ sample_filters: { dataset_id: (await api.upload(rows)).id } });
    const valid = { baseline_model: "model", assertions: completed, ...(await over(questions(2))) };
    const variables = await over([
      { id: "a", topic: "x" },
      { id: "b", subject: "y" },
    ]);
    await api.create("/v1/projects", { id: "prj_other", name: "Other" });
    for (const [change, status, message] of [
      [{ asertions: [] }, 400, /Unknown field asertions/],
      [{ gate: { min_pas_rate: 1 } }, 400, /gate.min_pas_rate/],
      [{ baseline_model: { model: "model", sytem: "x" } }, 400, /baseline_model.sytem/],
      [{ assertions: [] }, 400, /check nothing/],
      [{ assertions: [{ type: "regex_match", value: "(?=x)" }] }, 400, /invalid_request/],
      [{ baseline_model: "ghost" }, 404, /no model "ghost"/],
      [{ criterion_id: "crt_ghost" }, 404, /no criterion/],
      [{ candidate_models: ["model"] }, 400, /Two arms/],
      [{ candidate_models: ["__stored__"] }, 400, /only be the baseline/],
      [{ baseline_model: "__stored__" }, 400, /q0 has no output/],
      [{ project_id: "prj_other" }, 400, /belongs to project prj_default/],
      [{ sample_filters: { tag: "none" } }, 400, /no logs that match/],
      [{ max_cost_usd: 1 }, 400, /needs the price/],
      [{ rubric: "Better?" }, 400, /at least one of candidate_models/],
      [variables, 400, /no template/],
      [{ ...variables, template_id: template.id }, 400, /Case b .*topic/],
      [
        { ...(await over([{ input: [{ role: "user", content: "x" }] }])), template_id: template.id },
        400,
        /list of messages/,
      ],
    ]) {
      expectError(await api.post("/v1/evals", { ...valid, ...change }), status, message);
    }
    expect((await api.get("/v1/evals")).body.data).toEqual([]);
    expect(await providerStats(upstream)).toBeUndefined();
    expect((await env.CONTENT_GLOBAL.list({ prefix: `${api.id}/runs/` })).objects).toEqual([]);
  });

  it("starts one run for one Idempotency-Key, even when the requests race", async () => {
    const api = await newWorkspace();
    const dataset = await api.upload([{ input: "a", output: "b" }]);
    const body = { baseline_model: "__stored__", assertions: completed, sample_filters: { dataset_id: dataset.id } };
    const start = (extra = {}) =>
      api.post("/v1/evals?wait=30", { ...body, ...extra }, { "Idempotency-Key": "build-7" });
    const replies = [...(await Promise.all([start(), start(), start()])), await start()];
    expect(new Set(replies.map(({ body }) => `${body.id} ${body.status}`)).size).toBe(1);
    expect((await api.get("/v1/evals")).body.data).toHaveLength(1);
    expectError(await start({ name: "other" }), 409, /Idempotency-Key/);
  });

  it("estimates a dry run's cost, and starts nothing", async () => {
    const api = await newWorkspace();
    await api.pin("model", "echo", { price: { input: 0, output: 10 } });
    await api.pin("free", "echo");
    const body = {
      assertions: completed,
      sample_filters: { dataset_id: (await api.upload(questions(50))).id },
      dry_run: true,
    };
    const priced = await api.post("/v1/evals", { ...body, baseline_model: "model", max_output_tokens: 100 });
    expect(priced).toMatchObject({
      status: 200,
      body: { sample_count: 50, estimated_cost_usd: 0.05, required_samples: null },
    });
    const unpriced = await api.post("/v1/evals", { ...body, baseline_model: "free" });
    expect(unpriced.body).toMatchObject({
      estimated_cost_usd: null,
      null_reasons: { estimated_cost_usd: expect.stringContaining("free") },
    });
    expect((await api.get("/v1/evals")).body.data).toEqual([]);
  });
});
