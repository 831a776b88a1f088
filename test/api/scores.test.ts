// A run's named scores, its stored arms, slices and repeats.
import { describe, expect, it } from "vitest";
import { answer } from "../../src/simulator/marks.ts";
import { expectError, newWorkspace } from "../support/api.ts";
import { verifyOffline } from "../support/bundles.ts";
import { calibratedCriterion, newCriterion, providerSaw, range, runEval, samplesOf, unique } from "../support/evals.ts";

const OLD_AND_NEW = { baseline_model: { stored: "old" }, candidate_models: [{ stored: "new" }] };
const decisions = ({ gate_result }) => gate_result.checks.map(({ score, check, decision }) => [score, check, decision]);

async function refusal(api, body, rows) {
  return api.post("/v1/evals", { ...body, sample_filters: { dataset_id: (await api.upload(rows)).id } });
}

async function expectVerified(api, { id }) {
  const bundle = (await api.get(`/v1/evals/${id}/evidence?with_content=true`)).body;
  expect((await verifyOffline(api, bundle)).failures).toEqual([]);
}

describe("several scores", () => {
  it("each have their own figures, thresholds and paired test", async () => {
    const api = await newWorkspace({ logging: true });
    const first = await calibratedCriterion(api, "judge-tpr100-tnr100", { labels: 60 });
    const second = await calibratedCriterion(api, "judge-tpr100-tnr100", { labels: 60, name: "polite" });
    const rows = range(60).map((n) => ({
      input: `Question ${n}?`,
      expected: answer(true, `${n}`),
      outputs: {
        old: { answer: answer(true, `${n}`), scores: { compiles: true } },
        new: {
          answer: n < 30 ? answer(true, `${n}`) : `Mail sam@example.org. ${answer(true, "x")}`,
          scores: n ? { compiles: true } : {},
        },
      },
    }));
    const gate = {
      min_pass_rate: 0.7,
      noninferiority_margin: 0.2,
      scores: { exact_match: { min: 0.5 }, polite: { min_observed_pass_rate: 0.99 } },
    };
    const body = { ...OLD_AND_NEW, criterion_ids: [first.id, second.id], metrics: ["exact_match", "pii_leak"], gate };
    const run = await runEval(api, body, rows);

    expect(run).toMatchObject({ certified: false, criterion_id: first.id });
    expect(run.results.per_model[1]).toMatchObject({
      observed_pass_rate: 1,
      redacted: 30,
      scores: {
        correct: { passed: 60, rate: 1, effective_samples: 60, corrected_rate: 1, judged_by: ["judge-tpr100-tnr100"] },
        exact_match: { passed: 30, failed: 30, rate: 0.5, corrected_rate: null, correction_refused: null },
        compiles: { passed: 59, unscored: 1, left_out: 0 },
      },
    });
    expect(run.results.per_candidate[0].scores.pii_leak).toMatchObject({
      wins: 0,
      losses: 30,
      ties: 30,
      difference: -0.5,
    });
    expect(decisions(run)).toEqual([
      ...["correct", "polite"].map((score) => [score, "min_pass_rate", "pass"]),
      ...["correct", "polite"].map((score) => [score, "noninferiority_margin", "pass"]),
      ...["exact_match", "pii_leak"].map((score) => [score, "noninferiority_margin", "fail"]),
      ["compiles", "noninferiority_margin", "pass"],
      ["exact_match", "exact_match", "pass"],
      ["polite", "min_observed_pass_rate", "underpowered"],
    ]);
    expect(new Set(run.gate_result.checks.map(({ basis }) => basis))).toEqual(
      new Set(["calibration", "exact", "judge"]),
    );
    expect((await samplesOf(api, run))[0].arms[1]).toMatchObject({
      status: "ok",
      verdict: "pass",
      scores: { correct: true, polite: true, exact_match: true, pii_leak: false, compiles: null },
      score_errors: { compiles: "score_missing" },
    });
    expect(await samplesOf(api, run, "&filter=regressions")).toHaveLength(31);
    await expectVerified(api, run);
  });

  it("are refused if two share a name, or a threshold names none", async () => {
    const api = await newWorkspace();
    const { id } = await newCriterion(api, undefined, { name: "assertions" });
    const rows = [
      { input: "Hi", expected: "Ho", outputs: { old: "Ho", new: { answer: "Ho", scores: { exact_match: true } } } },
    ];
    const body = { baseline_model: { stored: "old" }, metrics: ["exact_match"] };
    for (const [changes, message] of [
      [{ criterion_id: id, assertions: [{ type: "completed" }] }, /Two of the run's scores are called "assertions"/],
      [OLD_AND_NEW, /Two of the run's scores are called "exact_match"/],
      [{ gate: { scores: { exact: { min: 1 } } } }, /names exact, which is not among the scores: exact_match/],
      [{ gate: { scores: { exact_match: { min: 1, each_slice: true } } } }, /each_slice needs slices/],
      [{ baseline_model: { stored: "odl" } }, /No case has an output called "odl"/],
      [{ metrics: [] }, /would check nothing/],
    ]) {
      expectError(await refusal(api, { ...body, ...changes }, rows), 400, message);
    }
  });
});

describe("an application's answers", () => {
  it("show the judge their context and steps, and tool assertions their calls", async () => {
    const api = await newWorkspace({ logging: true });
    const judge = `judge-tpr100-tnr100-record-${unique()}`;
    const { id } = await newCriterion(api, judge);
    const steps = [
      { role: "assistant", tool_calls: [{ id: "c", type: "function", function: { name: "find", arguments: "{}" } }] },
      { role: "tool", tool_call_id: "c", content: "Shipped on Monday" },
    ];
    const rows = [
      {
        input: { q: "Where?" },
        outputs: {
          app: { answer: answer(true, "a"), context: "Parcels take two days", steps, latency_ms: 12, cost_usd: 0.5 },
        },
      },
      { input: { q: "When?" }, outputs: { app: { error: "Connection refused" } } },
      { input: { q: "Why?" }, outputs: { other: "Because" } },
    ];
    const assertions = [{ type: "tool_called", value: "find" }];
    const run = await runEval(api, { baseline_model: { stored: "app" }, criterion_id: id, assertions }, rows);

    expect(JSON.stringify(await providerSaw(judge))).toMatch(/Parcels take two days.*find\(.*Shipped on Monday/);
    expect((await samplesOf(api, run, "&with_content=true")).map(({ arms }) => arms[0])).toMatchObject([
      {
        status: "ok",
        scores: { correct: true, assertions: true },
        context: ["Parcels take two days"],
        steps,
        latency_ms: 12,
      },
      { status: "failed", error: "application_error", error_detail: "Connection refused", scores: { correct: null } },
      { status: "failed", error: "no_output", scores: { assertions: null } },
    ]);
    expect(run.results.per_model[0].cost_usd).toBe(0.5);
    await expectVerified(api, run);
  });

  it("are kept only as the run's content when it consumes their dataset", async () => {
    const api = await newWorkspace({ logging: true });
    const { id: dataset_id } = await api.upload([
      { input: "Hi", outputs: { app: "Ho" }, assertions: [{ type: "contains", value: "Ho" }] },
    ]);
    const run = await runEval(api, {
      baseline_model: { stored: "app" },
      sample_filters: { dataset_id },
      consume_dataset: true,
    });
    expectError(await api.get(`/v1/evals/datasets/${dataset_id}`), 404, /no dataset/);
    expect(await samplesOf(api, run, "&with_content=true")).toMatchObject([
      { arms: [{ answer: "Ho", scores: { assertions: true } }] },
    ]);
  });
});

describe("slices", () => {
  const rows = range(40).map((n) => ({
    input: `Question ${n}?`,
    expected: "yes",
    output: n < 37 ? "yes" : "no",
    metadata: n === 0 ? {} : { topic: n < 35 ? "billing" : "refunds", mail: "sam@example.org", n, all: n % 2 },
  }));
  const body = { baseline_model: "__stored__", metrics: ["exact_match"] };

  it("show a failure that the whole hides", async () => {
    const api = await newWorkspace();
    const gate = { scores: { exact_match: { min: 0.9, each_slice: true } } };
    const run = await runEval(api, { ...body, slice_by: ["topic"], gate }, rows);
    expect(run.results.slices).toMatchObject([
      { key: "topic", value: "billing", sample_count: 34, per_model: [{ scores: { exact_match: { rate: 1 } } }] },
      { key: "topic", value: "refunds", sample_count: 5, per_model: [{ scores: { exact_match: { rate: 0.4 } } }] },
    ]);
    expect(run.gate_result).toMatchObject({
      decision: "fail",
      reason: expect.stringContaining('where topic is "refunds" is 0.400 (2 of 5)'),
      checks: [
        { slice: null, decision: "pass" },
        { decision: "pass" },
        { slice: { value: "refunds" }, decision: "fail" },
      ],
    });
    await expectVerified(api, run);
  });

  it("select samples, alone or with a filter", async () => {
    const api = await newWorkspace();
    const run = await runEval(api, { ...body, slice_by: ["topic"] }, rows);
    const indexesOf = async (query) => (await samplesOf(api, run, query)).map(({ index }) => index);
    expect(await indexesOf("&slice_key=topic&slice_value=refunds")).toEqual([35, 36, 37, 38, 39]);
    expect(await indexesOf("&slice_key=topic&slice_value=refunds&filter=failures")).toEqual([37, 38, 39]);
    expect(await indexesOf("&slice_key=topic&slice_value=billing&filter=failures")).toEqual([]);
    const path = `/v1/evals/${run.id}/samples`;
    expectError(await api.get(`${path}?slice_key=topic`), 400, /together/);
    expectError(await api.get(`${path}?slice_key=Topic&slice_value=refunds`), 400, /which is \["topic"\]/);
  });

  it("are refused by a key that no case has, that holds personal data or that has too many values", async () => {
    const api = await newWorkspace();
    const many = range(51).map((n) => ({ ...rows[1], metadata: { n } }));
    expectError(await refusal(api, { ...body, slice_by: ["Topic"] }, rows), 400, /No sample has "Topic"/);
    expectError(await refusal(api, { ...body, slice_by: ["mail"] }, rows), 400, /^(?!.*sam@).*holds personal data/);
    expectError(await refusal(api, { ...body, slice_by: ["n"] }, many), 400, /50 different values/);
  });
});

it("repeats are one group, and erasing a log reaches each of them", async () => {
  const api = await newWorkspace({ logging: true });
  await api.pin("model", "echo");
  const rows = range(4).map((n) => ({
    request_id: `log${n}`,
    messages: [{ role: "user", content: n % 2 ? "yes" : "no" }],
    response: "",
  }));
  await api.create("/v1/logs/import", { rows });
  const body = { baseline_model: "model", assertions: [{ type: "contains", value: "yes" }], repeats: 3 };
  const run = await runEval(api, { ...body, sample_filters: { since: "1h" } });
  expect(run.results).toMatchObject({
    sample_count: 12,
    per_model: [{ scores: { assertions: { rate: 0.5, effective_samples: expect.closeTo(4, -0.3) } } }],
  });

  await api.delete("/v1/logs/log1");
  const samples = await samplesOf(api, run, "&with_content=true");
  expect(samples.slice(2, 7).map(({ repeat, group, prompt }) => [repeat, group, Boolean(prompt)])).toEqual([
    [3, 0, true],
    [1, undefined, false],
    [2, 3, false],
    [3, 3, false],
    [1, undefined, true],
  ]);
  expectError(
    await api.post("/v1/evals", { ...body, sample_filters: { until: "2020-01-01" } }),
    400,
    /no logs that match/,
  );
});
