// Ways in which honest use could earn a pass that it should not, each beside its sound twin.
import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { answer } from "../../src/simulator/marks.ts";
import { expectError, newWorkspace } from "../support/api.ts";
import { verifyOffline } from "../support/bundles.ts";
import {
  calibratedCriterion,
  labelledAnswers,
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
import { storedText } from "../support/storage.ts";
import { controlledProject, reply, runSuite } from "../support/suites.ts";

const completed = [{ type: "completed" }];
const saysYes = [{ type: "contains", value: "yes" }];
const user = (content) => [{ role: "user", content }];
const stored = (count, passes, extra = {}) =>
  range(count).map((n) => ({ input: `Question ${n}?`, output: n < passes ? "yes" : "no", ...extra }));
const gateOf = async (api, run, query) => (await api.get(`/v1/evals/${run.id}/gate?${query}`)).body;

/** A workspace whose model `echo` answers with its prompt, and a way to ask for a run of it on some cases. */
async function echoing(options?) {
  const api = await newWorkspace(options);
  const upstream = `echo-record-${unique()}`;
  await api.pin("echo", upstream);
  async function start(body, rows, prompt?) {
    const template_id = prompt && (await api.create("/v1/templates", { name: "T", prompt })).id;
    const sample_filters = { dataset_id: (await api.upload(rows)).id };
    return api.post("/v1/evals?wait=30", {
      baseline_model: "echo",
      assertions: completed,
      template_id,
      sample_filters,
      ...body,
    });
  }
  return { api, upstream, start };
}

describe("a run measures what production will do", () => {
  it("replays each log's parameters", async () => {
    const { api, upstream } = await echoing({ logging: true });
    const params = { max_tokens: 100, temperature: 0.2, response_format: { type: "json_object" } };
    await api.post("/v1/chat/completions", { model: "echo", messages: user("Hi"), ...params });
    const run = await runEval(api, { baseline_model: "echo", assertions: completed });
    expect(await providerSaw(upstream)).toMatchObject([params, params]);
    expect(await samplesOf(api, run, "&with_content=true")).toMatchObject([{ params }]);
  });

  it("draws logs by their frequency, whether it reads them all or probes", async () => {
    const api = await newWorkspace({ logging: true });
    const log = (n) => ({
      request_id: `log${n}`,
      messages: user(n % 5 ? "Common" : `Rare ${n}`),
      response: n % 5 ? "no" : "yes",
    });
    for (const batch of range(3)) {
      await api.create("/v1/logs/import", {
        tag: batch ? "b" : "a",
        rows: range(1000).map((n) => log(1000 * batch + n)),
      });
    }
    for (const sample_filters of [{ tag: "a" }, { tag: "b" }]) {
      const body = { baseline_model: "__stored__", assertions: saysYes, sample_filters, sample_count: 300, seed: 1 };
      const [run, again] = [await runEval(api, body), await runEval(api, body)];
      const { rate, effective_samples } = run.results.per_model[0].scores.assertions;
      expect([Math.abs(rate - 0.2) < 0.1, effective_samples, run.sample_tags]).toEqual([
        true,
        300,
        [sample_filters.tag],
      ]);
      const drawn = async (each) => (await samplesOf(api, each)).map(({ source_id }) => source_id);
      expect(await drawn(again)).toEqual(await drawn(run));
    }
  });

  it("refuses a judge that answers under another name, until it is calibrated again", async () => {
    const api = await newWorkspace();
    const { id, calibration } = await calibratedCriterion(api, "judge-tpr100-tnr100", { labels: 60 });
    const runWith = (mark) => {
      const rows = range(40).map((n) => ({ input: `Question ${n}?`, output: mark + answer(true, `${n}`) }));
      return runEval(api, { baseline_model: "__stored__", criterion_id: id, gate: { min_pass_rate: 0.6 } }, rows);
    };
    expect(calibration.reported_models).toEqual(["judge-tpr100-tnr100"]);
    expect((await runWith("")).gate_result.decision).toBe("pass");
    const changed = await runWith("[[as:lenient]]");
    expect(changed.gate_result).toMatchObject({
      decision: "refused",
      reason: expect.stringContaining('answered as "lenient"'),
    });
    expect((await api.get(`/v1/criteria/${id}`)).body.trust).toBe("stale");
    expect((await verifyOffline(api, (await api.get(`/v1/evals/${changed.id}/evidence`)).body)).failures).toEqual([]);
    const dataset_id = (await api.upload(labelledAnswers(60))).id;
    expect((await api.post(`/v1/criteria/${id}/calibrate?wait=30`, { dataset_id })).body.trust).toBe("trusted");
  });

  it("voids a suite's run and a calibration when redaction changes", async () => {
    const { admin, report, publish } = await controlledProject();
    const { id } = await calibratedCriterion(admin, "judge-tpr100-tnr100", { labels: 20 });
    const trust = async () => (await admin.get(`/v1/criteria/${id}`)).body.trust;
    const edit = (changes) => admin.patch("/v1/projects/prj_default", changes);
    const { id: report_id } = await report();
    await edit({ name: "Renamed", pii_terms: [] });
    expect([(await publish({ report_id })).status, await trust()]).toEqual([202, "trusted"]);
    await edit({ redact_pii: false });
    expect(await trust()).toBe("unmeasured");
    await edit({ redact_pii: true, pii_terms: ["Bluebird"] });
    expectError(await publish({ report_id }), 412, /pii_terms have changed/);
    expect(await trust()).toBe("unmeasured");
  });

  it("counts the prompts that redaction changed, says so, and shows what was sent", async () => {
    const { api, start } = await echoing({ logging: true });
    const rows = [{ input: "Write to sam@example.org" }, { input: "Hello" }];
    expect((await start({ dry_run: true }, rows)).body.redacted_prompts).toBe(1);
    const { body: run } = await start({ gate: { min_assertion_pass_rate: 1 } }, rows);
    expect(run.results.per_model[0].redacted).toBe(1);
    expect(run.gate_result.reason).toContain("Redaction changed what a model or judge was sent in 1 of 2 samples");
    expect((await samplesOf(api, run, "&with_content=true")).map(({ arms }) => arms[0].sent)).toEqual([
      user("Write to [EMAIL_1]"),
      undefined,
    ]);
    expectError(await start({ redact_pii: false }, rows), 400, /has redact_pii true/);
  });
});

describe("the figures claim no more than the data holds", () => {
  it("counts pasted cases once, with or without row numbers", async () => {
    const { start } = await echoing();
    const gate = { scores: { assertions: { min_pass_rate: 0.8 } } };
    const rowsOf = (prompts) =>
      range(200).map((row) => ({ input: { row, q: `${row % prompts} ${row % 10 ? "yes" : "no"}` } }));
    const pasted = (await start({ assertions: saysYes, gate }, rowsOf(20), "{{ q }}")).body.gate_result;
    expect(pasted).toMatchObject({
      decision: "underpowered",
      reason: expect.stringContaining("These 200 samples are worth 20"),
    });
    expect((await start({ assertions: saysYes, gate }, rowsOf(200), "{{ q }}")).body.gate_result.decision).toBe("pass");
  });

  it("counts pasted labels once, and reports those that contradict each other", async () => {
    const api = await newWorkspace();
    const { id } = await newCriterion(api, "judge-tpr100-tnr100");
    const calibrated = async (rows) =>
      (await api.post(`/v1/criteria/${id}/calibrate?wait=30`, { dataset_id: (await api.upload(rows)).id })).body;
    const numbered = (rows) => rows.map(({ input, ...rest }, row) => ({ ...rest, input: { row, input } }));
    const pasted = range(5).flatMap(() => labelledAnswers(4));
    for (const rows of [pasted, numbered(pasted)]) {
      expect(await calibrated(rows)).toMatchObject({ trust: "under_measured", calibration: { tp: 2, tn: 2 } });
    }
    const onFewPrompts = labelledAnswers(40).map((row, n) => ({ ...row, input: `Question ${n % 3}?` }));
    expect(await calibrated(onFewPrompts)).toMatchObject({ trust: "under_measured", calibration: { tp: 20, tn: 20 } });
    const second = labelledAnswers(24).map((row, n) => (n === 0 ? { ...row, label: "fail" } : row));
    const joined = await calibrated([...labelledAnswers(24), ...second]);
    expect(joined).toMatchObject({ trust: "trusted", calibration: { tp: 11, fp: 1, tn: 12 } });
    expect(joined.warnings[1]).toMatchObject({
      code: "contradicting_labels",
      message: expect.stringContaining("case_1"),
    });
  });

  it("refuses a paired test when the verdicts do not fit the calibration", async () => {
    const api = await newWorkspace();
    const { id } = await calibratedCriterion(api, "judge-tpr70-tnr90");
    const rows = range(200).map((n) => ({
      input: `Question ${n}?`,
      outputs: { old: "[[say:pass]]", new: "[[say:pass]]" },
    }));
    const arms = { baseline_model: { stored: "old" }, candidate_models: [{ stored: "new" }] };
    const run = await runEval(api, { ...arms, criterion_id: id, gate: { noninferiority_margin: 0.1 } }, rows);
    expect(run.gate_result).toMatchObject({
      decision: "refused",
      reason: expect.stringContaining("calibration_mismatch"),
    });
  });

  it("holds a retry to the strict level, and its share to all the tries", async () => {
    const api = await newWorkspace();
    const body = {
      baseline_model: "__stored__",
      assertions: saysYes,
      sample_count: 20,
      gate: { min_assertion_pass_rate: 1 },
    };
    // Each try uploads the cases again, as the CLI may. Only some seeds draw the one failure.
    const tryWith = (changes) => runEval(api, { ...body, ...changes }, stored(40, 39));
    const outcomes = [];
    for (const seed of range(8)) outcomes.push(await tryWith({ seed, name: `Try ${seed}` }));
    const firstMiss = outcomes.findIndex(({ gate_result }) => !gate_result.pass);
    const lucky = outcomes.slice(firstMiss).find(({ results }) => results.per_model[0].assertion_pass_rate === 1);
    expect(outcomes[firstMiss]).toMatchObject({ attempt: 1, retry: null });
    expect(lucky.attempt).toBe(outcomes.indexOf(lucky) - firstMiss + 1);
    expect(lucky.gate_result).toMatchObject({
      decision: "fail",
      checks: [{ confidence: 0.998, reason: expect.stringContaining("over all its tries") }],
    });
    expect((await verifyOffline(api, (await api.get(`/v1/evals/${lucky.id}/evidence`)).body)).failures).toEqual([]);

    const revised = await tryWith({ seed: lucky.seed, revision: "abc123" });
    expect(revised).toMatchObject({
      attempt: 1,
      gate_result: { pass: true, reason: expect.stringContaining("No failure was seen in 20 samples") },
    });
    await env.DB.prepare("update tries set finished_at = '2020' where workspace_id = ?").bind(api.id).run();
    expect(await tryWith({ seed: lucky.seed })).toMatchObject({ attempt: 1, gate_result: { pass: true } });
  });

  it("takes no try from a run that only lacked answers, nor from an application without a revision", async () => {
    const api = await newWorkspace();
    const rowsOf = (last) => range(3).map((n) => ({ input: `Question ${n}?`, outputs: { app: n ? "yes" : last } }));
    const body = { baseline_model: { stored: "app" }, assertions: saysYes, gate: { min_assertion_pass_rate: 1 } };
    const attempts = [];
    for (const [revision, last] of [
      [undefined, "no"],
      [undefined, "no"],
      ["a", { error: "Down" }],
      ["a", "no"],
      ["a", "yes"],
    ]) {
      attempts.push((await runEval(api, { ...body, revision }, rowsOf(last))).attempt);
    }
    expect(attempts).toEqual([1, 1, 1, 1, 2]);
  });

  it("is stricter when `model` picks one of several candidates", async () => {
    const api = await newWorkspace();
    const names = range(9).map((n) => `arm${n}`);
    const rows = range(100).map((n) => ({
      input: `Question ${n}?`,
      outputs: Object.fromEntries(names.map((name) => [name, n < 88 ? "yes" : "no"])),
    }));
    const [baseline_model, ...candidate_models] = names.map((name) => ({ stored: name }));
    const gate = { scores: { assertions: { min_pass_rate: 0.8 } } };
    const run = await runEval(api, { baseline_model, candidate_models, assertions: saysYes, gate }, rows);
    expect(run.gate_result.decision).toBe("pass");
    expect(await gateOf(api, run, "model=arm3")).toMatchObject({
      decision: "underpowered",
      checks: [{ confidence: 0.99375 }],
    });
  });

  it("tests a share exactly only over a whole dataset", async () => {
    const api = await newWorkspace();
    const body = { baseline_model: "__stored__", assertions: saysYes, gate: { min_assertion_pass_rate: 0.9 } };
    expect((await runEval(api, { ...body, sample_count: 10 }, stored(200, 200))).gate_result.decision).toBe(
      "underpowered",
    );
    expect((await runEval(api, body, stored(10, 9))).gate_result).toMatchObject({
      pass: true,
      reason: expect.stringContaining("(9 of 10)"),
    });
  });

  it.each([
    [20, 200, "pass"],
    [2, 4, "pass"],
  ])("with `expected` on %i of %i cases is %s", async (covered, count, decision) => {
    const rows = stored(count, count).map((row, n) => (n < covered ? { ...row, expected: "yes" } : row));
    const body = {
      baseline_model: "__stored__",
      metrics: ["exact_match"],
      gate: { scores: { exact_match: { min: 0.9 } } },
    };
    const { gate_result } = await runEval(await newWorkspace(), body, rows);
    expect(gate_result).toMatchObject({ decision, reason: expect.stringMatching(`${covered} of`) });
  });

  it.each([
    ["", "stop", "underpowered"],
    ["Part", "content_filter", "underpowered"],
    ["Fine", "stop", "pass"],
  ])("with answers of %j that end in %s is %s", async (content, finish, decision) => {
    const api = await newWorkspace();
    await api.pin("model", "script");
    const rows = range(3).map((n) => ({ input: `${n} ${scripted(content, finish)}` }));
    const gate = { min_assertion_pass_rate: 1, scores: { pii_leak: { max: 0 } } };
    const body = {
      baseline_model: "model",
      assertions: [{ type: "not_contains", value: "sorry" }],
      metrics: ["pii_leak"],
      gate,
    };
    expect((await runEval(api, body, rows)).gate_result.checks).toMatchObject([{ decision }, { decision }]);
  });
});

describe("the check is the one that the user wrote", () => {
  it("is refused, unpaid, where the question would never be sent", async () => {
    const { start, upstream } = await echoing();
    const cases = range(3).map((n) => ({ input: { question: `Why ${n}?`, lang: n ? "fr" : "de" } }));
    const withSystem = { baseline_model: { model: "echo", system: "Be brief." } };
    const system = (content) => ({ role: "system", content });
    for (const [body, rows, prompt, message] of [
      [{}, questions(3), "Answer: {input}", /Write \{\{ input \}\}/],
      [{}, cases, "In {{ lang }}: {question}", /Write \{\{ question \}\}/],
      [{}, cases, "Answer it.", /the same prompt.*\{\{ question \}\}, \{\{ lang \}\}/],
      [{}, cases.slice(0, 1), "Answer it.", /the same prompt/],
      [withSystem, [{ input: [system("What is 2+2?")] }], null, /would leave no question.*prepend/],
      [
        withSystem,
        range(2).map((n) => ({ input: [system(`Passage ${n}`), ...user(`Why ${n}?`)] })),
        null,
        /differ.*"prepend".*"replace"/,
      ],
      [
        {},
        [{ input: [...user("2+2?"), { role: "assistant", content: "4" }] }],
        null,
        /ends with the assistant's answer.*expected/,
      ],
      [
        { assertions: [{ type: "not_contains", value: "{{ expected }}" }] },
        questions(1),
        null,
        /Case q0 .*expected is missing/,
      ],
    ]) {
      expectError(await start(body, rows, prompt), 400, message);
    }
    expect(await providerStats(upstream)).toBeUndefined();
  });

  it("keeps or replaces the cases' system messages, as the arm says", async () => {
    const { start, upstream } = await echoing();
    const rows = range(2).map((n) => ({ input: [{ role: "system", content: `Passage ${n}` }, ...user(`Why ${n}?`)] }));
    const arm = (system_mode) => ({ model: "echo", label: system_mode, system: "Be brief.", system_mode });
    await start({ baseline_model: arm("prepend"), candidate_models: [arm("replace")] }, rows);
    const systems = (await providerSaw(upstream)).map(({ messages }) => messages[0].content);
    expect(systems.sort()).toEqual(["Be brief.", "Be brief.", "Be brief.\n\nPassage 0", "Be brief.\n\nPassage 1"]);
  });

  it("renders whatever is written about a case", async () => {
    const { api, start, upstream } = await echoing({ logging: true });
    const judge = `judge-tpr100-tnr100-record-${unique()}`;
    const { id } = await newCriterion(api, judge, { judge_prompt: "Is it in {{ lang }}?" });
    const assertions = [
      { type: "not_contains", value: "{{ expected }}" },
      { type: "regex_match", value: "Say {{ q }}$" },
      { type: "regex_match", value: "{{ pattern }}" },
      { type: "not_contains", value: "{{" },
      { type: "contains", value: 72 },
    ];
    const rows = [
      {
        input: { q: "(72) a+b", lang: "French", pattern: ".*" },
        expected: "a+b",
        rubric: "Names {{ expected }}",
        assertions: [{ type: "contains", value: "{{ lang }}" }],
      },
    ];
    const { body: run } = await start(
      { baseline_model: { model: "echo", system: "In {{ lang }}." }, criterion_id: id, assertions },
      rows,
      "Say {{ q }}",
    );
    expect((await samplesOf(api, run))[0].arms[0].assertions).toEqual([false, true, false, true, true, true]);
    expect((await providerSaw(upstream))[0].messages[0].content).toBe("In French.");
    expect(JSON.stringify(await providerSaw(judge))).toMatch(/Is it in French\?.*Names a\+b/);
  });

  it("reports as failures the cases that count against the threshold", async () => {
    const cases = range(4).map((n) => ({
      id: `case_${n}`,
      input: { good: `${n} ${reply(n === 2 ? "[[say:pass]]" : "[[say:fail]]")}` },
      rubric: "Refuses",
    }));
    const suite = {
      metrics: ["rubric_refuses"],
      models: ["gpt"],
      judge_model: "judge",
      promote_if: { rubric_refuses: { max: 0.1 } },
    };
    const { report } = await controlledProject({ suite, cases });
    expect(await report()).toMatchObject({ passed: false, sample_failures: [{ source_id: "case_2" }] });
  });
});

describe("a run's data", () => {
  it("has an arm's system prompt as content", async () => {
    const { api, start } = await echoing({ logging: true });
    const system = `Secret ${unique()}`;
    const { body: run } = await start({ baseline_model: { model: "echo", system } }, questions(1));
    const reader = await api.as("reader", ["evals:read"]);
    const paths = ["/v1/evals", `/v1/evals/${run.id}`, `/v1/evals/${run.id}/evidence`];
    const shownTo = async (as) => Promise.all(paths.map(async (path) => (await as.get(path)).text.includes(system)));
    expect([await shownTo(api), await shownTo(reader)]).toEqual([
      [true, true, false],
      [false, false, false],
    ]);
    expect(JSON.stringify(await env.DB.prepare("select * from runs where id = ?").bind(run.id).all())).not.toContain(
      system,
    );
    await api.delete(`/v1/evals/${run.id}/content`);
    expect(await shownTo(api)).toEqual([false, false, false]);
    expect(JSON.stringify(await storedText(api.id))).not.toContain(system);
  });

  it("is said to be held, and until when, after an error with logging off", async () => {
    const api = await newWorkspace();
    await api.pin("model", "echo-broke");
    const run = await runEval(api, { baseline_model: "model", assertions: completed }, questions(1));
    expect(run).toMatchObject({ status: "ERROR", content: "held" });
    expect(Date.parse(run.content_expires_at) - Date.parse(run.finished_at)).toBeCloseTo(7 * 86_400_000, -4);
  });

  it("is listed beside a run whose seal is broken", async () => {
    const { admin, author } = await controlledProject();
    const [edited, sound] = [await runSuite(author, "evs_s"), await runSuite(author, "evs_s")];
    await env.DB.prepare("update runs set frozen = '{}' where id = ?").bind(edited.id).run();
    const marked = { id: edited.id, error: { code: "integrity_error" } };
    expect((await admin.get("/v1/evals")).body.data).toMatchObject([
      { id: sound.id, error: null },
      { ...marked, results: null },
    ]);
    expect((await admin.get("/v1/evals/runs")).body.data).toMatchObject([
      { passed: true },
      { ...marked, passed: null },
    ]);
  });

  it("is not resumed beside a calibration of the same judge", async () => {
    const api = await newWorkspace();
    const { id } = await newCriterion(api, "judge-tpr90-tnr90-broke");
    const calibrate = async () =>
      (
        await api.post(`/v1/criteria/${id}/calibrate?wait=30`, {
          dataset_id: (await api.upload(labelledAnswers(2))).id,
        })
      ).body.calibration_run_id;
    const [first, second] = [await calibrate(), await calibrate()];
    const setStatus = (status) => env.DB.prepare("update runs set status = ? where id = ?").bind(status, second).run();
    await setStatus("RUNNING");
    expectError(await api.post(`/v1/evals/${first}/resume`), 409, /already calibrating/);
    await setStatus("ERROR");
  });

  it("is refused when its prompts would pass 1 GB, in a dry run too", async () => {
    const { start } = await echoing();
    const prompt = `${"Long. ".repeat(80_000)}{{ input }}`;
    for (const dry_run of [true, false])
      expectError(await start({ dry_run }, questions(2400), prompt), 413, /over 1024 MB/);
  });
});
