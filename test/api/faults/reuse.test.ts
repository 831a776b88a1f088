import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { expectError } from "../../support/api.ts";
import { questions, range, samplesOf, scripted } from "../../support/evals.ts";
import {
  apart,
  callOf,
  expectProven,
  holdBack,
  injected,
  isCommitOf,
  JUDGE,
  newTrial,
  PATIENCE_MS,
  until,
  WRITER,
} from "../../support/faults.ts";
import { storedText } from "../../support/storage.ts";

/** A trial whose `run` also gives the calls that the run made, and whose writer can change under its name. */
async function reuseTrial(context, settings = {}) {
  const trial = await newTrial(context, { cases: 6, gate: undefined, ...settings });
  trial.intercept((operation, proceed) => {
    if (operation.service === "fetch" && trial.writer) {
      const [, init] = operation.args;
      operation.args[1] = { ...init, body: init.body.replace(WRITER, trial.writer) };
    }
    return proceed();
  });
  Object.assign(trial.paid, { script: 0, ranker: 0 });
  return Object.assign(trial, {
    over: async (rows) => ({ sample_filters: { dataset_id: (await trial.api.upload(rows)).id } }),
    async run(changes = {}) {
      const before = { ...trial.paid };
      const run = await trial.ended(await trial.api.create("/v1/evals", { ...trial.request, ...changes }));
      const made = (...families) => families.reduce((sum, each) => sum + trial.paid[each] - before[each], 0);
      return { ...run, calls: [made("writer", "script"), made("judge", "ranker")] };
    },
    reuse: (changes = {}) => trial.run({ reuse: true, ...changes }),
  });
}

const MARKS = ["reused_from", "verdicts_reused_from", "cost_usd", "content_digest"];
const findings = async ({ api }, run) =>
  JSON.stringify(await samplesOf(api, run, "&with_content=true"), (key, value) =>
    MARKS.includes(key) ? undefined : value,
  );
const passes = (run) => run.results.per_model[0].scores.assertions.passed;

describe.concurrent("reuse", { timeout: PATIENCE_MS }, () => {
  it("pays only for what has changed, and says what it took", async (context) => {
    const trial = await reuseTrial(context, { gate: { min_assertion_pass_rate: 0.1 } });
    const { api } = trial;
    await api.pin("ranker", "ranker", { price: { input: 1, output: 1 } });
    Object.assign(trial.request, await trial.over(questions(6, " from ann@example.com")), {
      candidate_models: [{ model: "model", label: "brief", system: "Be brief." }],
      ...{ rubric: "Which is better?", judge_model: "ranker" },
    });
    const first = await trial.run();
    expect([first.calls, first.reuse, first.results.reused]).toEqual([[12, 24], false, undefined]);

    const same = await trial.reuse({ max_cost_usd: 1 });
    expect(same).toMatchObject({ calls: [0, 0], reuse: true, reused_runs: [first.id], results: { reused: 36 } });
    expect(same.results.per_model[1]).toEqual({
      ...first.results.per_model[1],
      ...{ reused: 6, reused_verdicts: 18, cost_usd: 0, redacted: 6 },
    });
    expect(await findings(trial, same)).toEqual(await findings(trial, first));
    expect(same.gate_result.reason).toContain("12 answers and 24 verdicts were reused");
    expect(await trial.usage(same)).toBeUndefined();
    await expectProven(trial, same);

    const rescored = await trial.reuse({ assertions: [{ type: "contains", value: "absent" }], gate: undefined });
    expect([rescored.calls, passes(rescored)]).toEqual([[0, 0], 0]);
    await api.patch(`/v1/criteria/${trial.request.criterion_id}`, { judge_prompt: "Really right?" });
    expect((await trial.reuse()).calls).toEqual([0, 12]);
    const candidate_models = [{ model: "model", label: "brief", system: "Be briefer." }];
    expect((await trial.reuse({ candidate_models })).calls).toEqual([6, 18]);
  });

  const pinned = (name, upstream, more) => (trial) => trial.api.pin(name, upstream, more);
  const withCases = (more) => (trial) => trial.over(questions(6).map((row) => ({ ...row, ...more })));
  it.for([
    ["the price", pinned("model", WRITER, { price: { input: 9, output: 9 } }), [0, 0]],
    ["the cases' order and number", (trial) => trial.over(questions(8).reverse()), [2, 2]],
    ["the upstream model", pinned("model", `${WRITER}-new`), [6, 6]],
    ["the pin's parameters", pinned("model", WRITER, { params: { temperature: 1 } }), [6, 6]],
    ["the judge's parameters", pinned("judge", JUDGE, { params: { temperature: 1 } }), [0, 6]],
    ["the output limit", () => ({ max_output_tokens: 500 }), [6, 6]],
    ["the tools", withCases({ tools: [{ type: "function", function: { name: "search" } }] }), [6, 6]],
    ["the expected answer", withCases({ expected: "42" }), [0, 6]],
    ["the repeats", () => ({ repeats: 3 }), [12, 12]],
    ["the arms, by one that is the same", () => ({ candidate_models: [{ model: "model", label: "twin" }] }), [6, 6]],
    [
      "redaction",
      ({ api }) => api.patch("/v1/projects/prj_default", { pii_terms: ["Question"] }).then(() => {}),
      [6, 6],
    ],
    ["logging", ({ api }) => api.patch("/v1/workspace", { request_logging: false }).then(() => {}), [6, 6]],
  ])("after a change to %s", async ([, change, calls], context) => {
    const trial = await reuseTrial(context);
    await trial.run();
    expect((await trial.reuse(await change(trial))).calls).toEqual(calls);
  });

  it("takes nothing from another project, from over a week ago, or from a copy", async (context) => {
    const trial = await reuseTrial(context, { criterion_id: undefined });
    const first = await trial.run();
    const { id: project_id } = await trial.api.create("/v1/projects", { name: "Other" });
    const sample_filters = { dataset_id: (await trial.api.upload(questions(6), { project_id })).id };
    expect((await trial.reuse({ project_id, sample_filters })).calls).toEqual([6, 0]);
    const seven = await trial.over(questions(7));
    expect((await trial.reuse(seven)).calls).toEqual([1, 0]);
    const eightDaysAgo = new Date(Date.now() - 8 * 86_400_000).toISOString();
    await env.DB.prepare("update runs set created_at = ? where id = ?").bind(eightDaysAgo, first.id).run();
    expect((await trial.reuse(seven)).calls).toEqual([6, 0]);
  });

  it("scores calls, refusals and cut-off answers as it did, and asks again after an error", async (context) => {
    const assertions = [{ type: "completed" }, { type: "tool_called", value: "search" }];
    const trial = await reuseTrial(context, { criterion_id: undefined, assertions });
    await trial.api.pin("model", "script");
    const call = { id: "1", type: "function", function: { name: "search", arguments: "{}" } };
    const inputs = [
      scripted({ content: null, tool_calls: [call] }, "tool_calls"),
      scripted("[tool call] search({})"),
      scripted({ content: null, refusal: "No." }),
      scripted("Cut o", "length"),
      "Refused once",
    ];
    const cases = await trial.over(inputs.map((input) => ({ input })));
    const mend = trial.intercept((operation, proceed) =>
      operation.service === "fetch" && callOf(operation).prompt === "Refused once"
        ? Promise.resolve(Response.json({ error: { message: "No." } }, { status: 400 }))
        : proceed(),
    );
    const first = await trial.run(cases);
    mend();
    const second = await trial.reuse(cases);
    const outcomes = async (run) => (await samplesOf(trial.api, run)).map(({ arms: [a] }) => [a.status, a.assertions]);
    const whole = [
      ["ok", [true, true]],
      ["ok", [true, false]],
      ["ok", [false, false]],
      ["incomplete", [false, false]],
    ];
    expect(await outcomes(first)).toEqual([...whole, ["failed", [false, false]]]);
    expect([second.calls, await outcomes(second)]).toEqual([
      [1, 0],
      [...whole, ["ok", [true, false]]],
    ]);
  });

  it("asks again for an answer that fell back", async (context) => {
    const trial = await reuseTrial(context, { cases: 2, criterion_id: undefined, baseline_model: "auto" });
    await trial.api.pin("first", "writer-p100");
    const policy = await trial.api.create("/v1/routing_policies", { models: ["first", "model"], strategy: "ordered" });
    await trial.api.patch("/v1/projects/prj_default", { routing_policy_id: policy.id });
    trial.isHurried = true;
    const mend = trial.intercept((operation, proceed) => {
      const { model, prompt } = operation.service === "fetch" ? callOf(operation) : {};
      const isDown = model === "writer-p100" && prompt === "Question 0?";
      return isDown ? Promise.resolve(new Response("", { status: 500 })) : proceed();
    });
    expect((await trial.run()).results.per_model[0].incomplete).toEqual({ fell_back: 1 });
    mend();
    expect((await trial.reuse()).results.per_model[0]).toMatchObject({ reused: 1, served_by: { first: 2 } });
  });

  it("reuses verdicts on stored answers, but not across a calibration or in a switch test", async (context) => {
    const trial = await reuseTrial(context, { baseline_model: "__stored__" });
    const rows = range(4).map((n) => ({ input: `Q${n}`, output: `A${n}`, label: n % 2 ? "pass" : "fail" }));
    Object.assign(trial.request, await trial.over(rows));
    await trial.run();
    expect((await trial.reuse(await trial.over(rows.with(0, { ...rows[0], output: "New" })))).calls).toEqual([0, 1]);
    await trial.api.post(`/v1/criteria/${trial.request.criterion_id}/calibrate?wait=30`, trial.request.sample_filters);
    expect((await trial.reuse()).calls).toEqual([0, 4]);
    const switchTest = { ...trial.request, candidate_models: ["model"], reuse: true };
    expectError(await trial.api.post("/v1/evals", switchTest), 400, /switch test .* Remove reuse/);
  });

  it("follows a rerun of every case, and not one of only the failing ones", async (context) => {
    const trial = await reuseTrial(context, { criterion_id: undefined });
    trial.writer = "writer-p0";
    await trial.run();
    trial.writer = "writer-p100";
    await trial.run(await trial.over(questions(5)));
    expect(passes(await trial.reuse())).toBe(0);
    await trial.run();
    expect(passes(await trial.reuse())).toBe(6);
  });

  it("neither sheds a retry's level nor counts its luck twice", async (context) => {
    const trial = await reuseTrial(context, { criterion_id: undefined, gate: { min_assertion_pass_rate: 0.6 } });
    trial.writer = "writer-p0";
    await trial.run();
    trial.writer = "writer-p100";
    expect((await trial.run()).gate_result.reason).toContain("over all its tries it is 0.5");
    for (const attempt of [3, 4]) {
      const again = await trial.reuse();
      expect([again.calls, again.attempt, passes(again), again.gate_result.decision]).toEqual([
        [0, 0],
        attempt,
        6,
        "fail",
      ]);
      expect(again.gate_result.reason).toContain("(6 of 12)");
    }
    const renamed = await trial.reuse({ revision: "other" });
    expect([renamed.retry, passes(renamed)]).toEqual([null, 0]);
  });

  it("does not go back to a luckier run when a later one is erased", async (context) => {
    const trial = await reuseTrial(context, { criterion_id: undefined });
    trial.writer = "writer-p100";
    await trial.run();
    trial.writer = "writer-p0";
    await trial.api.delete(`/v1/evals/${(await trial.run()).id}/content`);
    const again = await trial.reuse();
    expect([again.calls, passes(again)]).toEqual([[6, 0], 0]);
  });

  it.for(["run", "dataset"])("loses its copies with the %s that they came from", async (kind, context) => {
    const trial = await reuseTrial(context);
    const first = await trial.run();
    const cases = await trial.over(questions(6));
    const copy = await trial.reuse(cases);
    const held = holdBack(trial, isCommitOf("run.started"));
    const late = trial.api.post("/v1/evals", { ...trial.request, ...cases, reuse: true });
    await until(() => held.arrivals > 0);
    await trial.api.delete(
      kind === "run" ? `/v1/evals/${first.id}/content` : `/v1/evals/datasets/${first.sample_filters.dataset_id}`,
    );
    held.isOpen = true;
    expectError(await late, 409, /erased just now/);
    expect([copy.calls, (await trial.ended(copy)).content, await trial.holdsAnswers()]).toEqual([
      [0, 0],
      "erased",
      false,
    ]);
    expect((await trial.reuse(cases)).calls).toEqual([6, 6]);
  });

  it("loses the copy of an erased log's answer, and no other", async (context) => {
    const trial = await reuseTrial(context, { sample_filters: undefined });
    await trial.api.pin("model", "script");
    const rows = ["one", "two"].map((word) => ({
      request_id: word,
      messages: [{ role: "user", content: scripted(`Answer ${word} [[say:pass]]`) }],
      response: "Logged",
    }));
    await trial.api.create("/v1/logs/import", { rows });
    await trial.run();
    expect((await trial.reuse()).calls).toEqual([0, 0]);
    await trial.api.delete("/v1/logs/one");
    expect(await storedText(trial.api.id)).not.toContain("Answer one");
    expect((await trial.reuse()).results.reused).toBe(2);
  });

  it("gives the same results when storage fails and messages are doubled", async (context) => {
    const trial = await reuseTrial(context, { cases: 60, stop_early: true, gate: { min_observed_pass_rate: 0.8 } });
    await trial.run({ stop_early: false, gate: undefined });
    const clean = await trial.reuse({ seed: 1 });
    const seen = new Set();
    trial.route = (messages) => apart([...messages, ...messages].slice(0, 4));
    trial.intercept(({ service, method, args }, proceed) => {
      const step = `${method} ${args[0]}`;
      const isNew = service === "r2" && /\/(reused|lineage)\//.test(step) && !seen.has(step) && seen.add(step);
      return isNew ? Promise.reject(injected()) : proceed();
    });
    const disturbed = await trial.reuse({ seed: 1 });
    expect([disturbed.calls, disturbed.results]).toEqual([[0, 0], clean.results]);
  });
});
