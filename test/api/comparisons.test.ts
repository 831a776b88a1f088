import { describe, expect, it } from "vitest";
import { answer, writesWell } from "../../src/simulator/marks.ts";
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

const gateOf = async (api, run, query = "") => (await api.get(`/v1/evals/${run.id}/gate?${query}`)).body;

async function importTraffic(api, count, tag = "support") {
  const rows = questions(count, ` ${tag}`).map(({ input }) => ({
    messages: [{ role: "user", content: input }],
    response: answer(writesWell(75, input), input),
  }));
  await api.create("/v1/logs/import", { tag, rows });
}

describe("a pairwise comparison", () => {
  it("judges each pair in both orders", async () => {
    const api = await newWorkspace();
    await Promise.all([api.pin("old", "writer-p40"), api.pin("new", "writer-p90"), api.pin("ranker", "ranker")]);
    const rows = questions(80);
    const run = await runEval(
      api,
      { baseline_model: "old", candidate_models: ["new"], rubric: "Which is right?", judge_model: "ranker" },
      rows,
    );
    const count = (old, fresh) =>
      rows.filter(({ input }) => writesWell(40, input) === old && writesWell(90, input) === fresh).length;
    expect(run.eval_kind).toBe("comparison");
    expect(run.results.per_candidate[0]).toMatchObject({
      model: "new",
      wins: count(false, true),
      losses: count(true, false),
      unscored: 0,
    });
    const won = (await samplesOf(api, run)).find(({ comparisons }) => comparisons[0].outcome === "win");
    expect(won.comparisons[0].orderings).toEqual([
      { order: "ab", verdict: "B" },
      { order: "ba", verdict: "A" },
    ]);
    expect(await samplesOf(api, run, "&filter=regressions")).toHaveLength(count(true, false));
    expect((await gateOf(api, run, "min_win_rate=0.5")).decision).toBe("pass");
  });

  it("gets only ties from a judge that always prefers the first answer", async () => {
    const api = await newWorkspace();
    await Promise.all([api.pin("old", "writer-p40"), api.pin("new", "writer-p90"), api.pin("ranker", "ranker-first")]);
    const run = await runEval(
      api,
      { baseline_model: "old", candidate_models: ["new"], rubric: "Better?", judge_model: "ranker" },
      questions(20),
    );
    expect(run.results.per_candidate[0]).toMatchObject({ wins: 0, losses: 0, ties: 20, win_rate: 0.5 });
  });

  it("compares system prompts and templates under their labels", async () => {
    const api = await newWorkspace({ logging: true });
    await api.pin("model", "echo");
    const [first, second] = await Promise.all(
      ["Old", "New"].map((word) =>
        api.create("/v1/templates", {
          name: word,
          messages: [
            { role: "system", content: word },
            { role: "user", content: "{{input}}" },
          ],
        }),
      ),
    );
    const candidate_models = [
      { model: "model", label: "terse", system: "Be terse" },
      { model: "model", label: "rewritten", template_id: second.id },
    ];
    const run = await runEval(
      api,
      { baseline_model: "model", candidate_models, template_id: first.id, assertions: [{ type: "completed" }] },
      [{ input: "Hi" }],
    );
    const [{ arms }] = await samplesOf(api, run, "&with_content=true");
    expect(arms.map(({ model, answer }) => [model, answer])).toEqual([
      ["model", "Old\nHi"],
      ["terse", "Be terse\nHi"],
      ["rewritten", "New\nHi"],
    ]);
  });
});

describe("the certified switch test", () => {
  const switchTo = (criterion, candidate, extra = {}) => ({
    baseline_model: "__stored__",
    candidate_models: [candidate],
    criterion_id: criterion.id,
    sample_filters: { tag: "support" },
    ...extra,
  });

  it("passes a better candidate, fails a worse one, and calls a small sample underpowered", async () => {
    const api = await newWorkspace({ logging: true });
    const criterion = await calibratedCriterion(api, "judge-tpr90-tnr90", { tag: "support" });
    await Promise.all([
      api.pin("better", "writer-p92"),
      api.pin("worse", "writer-p45"),
      api.pin("same", "writer-p75"),
      api.pin("alias", "writer-p75"),
      importTraffic(api, 400),
    ]);

    const better = await runEval(api, switchTo(criterion, "better"));
    expect(better).toMatchObject({
      certified: true,
      attempt: 1,
      sample_count: 400,
      gate: { noninferiority_margin: 0.05 },
    });
    expect((await gateOf(api, better)).decision).toBe("pass");
    const worse = await runEval(api, switchTo(criterion, "worse", { eval_kind: "comparison" }));
    expect((await gateOf(api, worse, "noninferiority_margin=0.9")).decision).toBe("fail");

    const small = await runEval(api, switchTo(criterion, "same", { sample_count: 15 }));
    expect(small.warnings.map(({ code }) => code)).toContain("likely_underpowered");
    expect(await gateOf(api, small)).toMatchObject({
      decision: "underpowered",
      checks: [{ check: "noninferiority_margin" }],
    });
    const retries = await Promise.all(
      ["same", "alias"].map((name) => runEval(api, switchTo(criterion, name, { sample_count: 5 }))),
    );
    expect(retries.map(({ attempt }) => attempt).sort()).toEqual([2, 3]);

    const { required_samples } = (await api.get(`/v1/criteria/${criterion.id}/power`)).body;
    expect(required_samples).toBeGreaterThan(400);
    expect((await api.post("/v1/evals", switchTo(criterion, "same", { dry_run: true }))).body).toMatchObject({
      sample_count: 400,
      required_samples,
    });
  });

  it("refuses an untrusted judge and mixed traffic, saying what to do, where an ordinary run only warns", async () => {
    const api = await newWorkspace({ logging: true });
    const upstream = `writer-p90-${unique()}`;
    await Promise.all([api.pin("new", upstream), importTraffic(api, 5), importTraffic(api, 5, "sales")]);
    const start = (...args) => api.post("/v1/evals", switchTo(...args));
    expectError(await start({}, "new"), 400, /judge_not_trusted.*criterion_id/);
    expectError(await start(await newCriterion(api), "new"), 400, /judge_not_trusted.*unmeasured/);
    expectError(
      await start(await calibratedCriterion(api, undefined, { labels: 15 }), "new"),
      400,
      /add 2 more pass and 3 more fail/,
    );
    expectError(
      await start(await calibratedCriterion(api, undefined, { labels: 60 }), "new"),
      400,
      /population_mismatch.*"support".*no tag/,
    );
    const criterion = await calibratedCriterion(api, undefined, { labels: 60, tag: "support" });
    expectError(
      await start(criterion, "new", { sample_filters: {} }),
      400,
      /population_mismatch.*"sales" and "support"/,
    );
    expect(await providerStats(upstream)).toBeUndefined();
    expect((await api.get("/v1/audit")).body.data.filter(({ type }) => type === "run.refused")).toHaveLength(5);

    const ordinary = await runEval(api, {
      baseline_model: "new",
      criterion_id: criterion.id,
      sample_filters: { tag: "sales" },
    });
    expect(ordinary).toMatchObject({
      status: "DONE",
      certified: false,
      attempt: 1,
      warnings: [{ code: "population_mismatch" }],
    });
  });

  it("replays logged tools to the candidate, and renders stored and fresh calls alike", async () => {
    const api = await newWorkspace({ logging: true });
    const criterion = await calibratedCriterion(api, undefined, { labels: 60, tag: "support" });
    const upstream = `script-record-${unique()}`;
    await api.pin("new", upstream);
    const calling = (args) => ({
      role: "assistant",
      content: null,
      tool_calls: [{ id: "c", type: "function", function: { name: "find", arguments: args } }],
    });
    const tools = [{ type: "function", function: { name: "find", parameters: { type: "object" } } }];
    const messages = [{ role: "user", content: `${scripted(calling('{"n":3,"m":"[[say:pass]]"}'), "tool_calls")}` }];
    await api.create("/v1/logs/import", {
      tag: "support",
      rows: [{ messages, tools, response: calling('{ "n": 3, "m": "[[say:pass]]" }') }],
    });
    const run = await runEval(
      api,
      switchTo(criterion, "new", { assertions: [{ type: "tool_called", value: "find" }] }),
    );
    const rendered = { answer: '[tool call] find({"n":3,"m":"[[say:pass]]"})', assertions: [true] };
    expect((await samplesOf(api, run, "&with_content=true"))[0].arms).toMatchObject([rendered, rendered]);
    expect((await providerSaw(upstream))[0].tools).toEqual(tools);
  });
});

it("gives an ordinary run with a trusted criterion the same paired test", async () => {
  const api = await newWorkspace();
  const criterion = await calibratedCriterion(api);
  await Promise.all([api.pin("old", "writer-p60"), api.pin("new", "writer-p90")]);
  const run = await runEval(
    api,
    {
      baseline_model: "old",
      candidate_models: ["new"],
      criterion_id: criterion.id,
      gate: { noninferiority_margin: 0.05 },
    },
    questions(200),
  );
  expect(await gateOf(api, run)).toMatchObject({ decision: "pass", checks: [{ model: "new" }] });
});

describe("warnings before the bill", () => {
  it("name each threshold that the run cannot support", async () => {
    const api = await newWorkspace({ logging: true });
    await api.pin("echo", "echo");
    const sample_filters = { dataset_id: (await api.upload(questions(1))).id };
    const gate = { min_win_rate: 0.5, min_observed_pass_rate: 0.5, min_assertion_pass_rate: 1 };
    const body = { baseline_model: "echo", sample_filters, assertions: [{ type: "completed" }], gate, dry_run: true };
    expect((await api.post("/v1/evals", body)).body.warnings).toEqual([
      {
        code: "gate_unsupported",
        message: expect.stringContaining("min_observed_pass_rate. The run has no criterion"),
      },
      { code: "gate_unsupported", message: expect.stringContaining("min_win_rate. The run has no candidate") },
    ]);
  });

  it("say that a switch test judges its rubric only when it names a judge for it", async () => {
    const api = await newWorkspace();
    const criterion = await calibratedCriterion(api, "judge-tpr90-tnr90", { labels: 60 });
    await Promise.all([api.pin("new", "writer-p100"), api.pin("ranker", "ranker-first")]);
    const body = {
      baseline_model: "__stored__",
      candidate_models: ["new"],
      criterion_id: criterion.id,
      rubric: "Best?",
    };
    const rows = [{ input: "a", output: "[[say:fail]]" }];
    const graded = await runEval(api, body, rows);
    expect(graded).toMatchObject({ status: "DONE", eval_kind: "comparison", certified: true, rubric: null });
    expect(graded.warnings.map(({ code }) => code)).toContain("rubric_unused");
    const compared = await runEval(api, { ...body, judge_model: "ranker" }, rows);
    expect(compared).toMatchObject({ rubric: "Best?", results: { per_candidate: [{ ties: 1 }] } });
  });
});

it.each([
  ["its limit is replayed", { max_tokens: 100 }, 20],
  ["its limit is unknown, though that is no win", undefined, 0],
])("does not hold a logged answer that was cut off against the candidate where %s", async (_, params, wins) => {
  const api = await newWorkspace({ logging: true });
  const criterion = await newCriterion(api, "judge");
  await api.pin("new", "echo");
  const logged = (request_id, n, verdict) => ({
    request_id,
    messages: [{ role: "user", content: `Question ${n} [[say:pass]]` }],
    response: `[[say:${verdict}]]`,
    finish_reason: verdict === "pass" ? "stop" : "length",
    params,
  });
  const labels = range(40).map((n) => ({ request_id: `log-${n}`, verdict: n % 2 ? "pass" : "fail" }));
  await api.create("/v1/logs/import", {
    rows: labels.map(({ request_id, verdict }, n) => logged(request_id, n, verdict)),
  });
  await api.create(`/v1/criteria/${criterion.id}/labels`, { labels });
  await api.post(`/v1/criteria/${criterion.id}/calibrate?wait=30`);
  const run = await runEval(api, {
    baseline_model: "__stored__",
    candidate_models: ["new"],
    criterion_id: criterion.id,
  });
  expect(run.results.per_model[0].truncated).toBe(20);
  expect(run.results.per_candidate[0].worst_case).toEqual({ wins, losses: 0 });
  expect(run.gate_result.decision).toBe(wins > 0 ? "pass" : "underpowered");
});
