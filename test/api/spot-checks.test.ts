import { env } from "cloudflare:workers";
import { describe, expect, it, vi } from "vitest";
import { sealRun } from "../../src/engine/run-row.ts";
import { tenantOf } from "../../src/platform/tenant.ts";
import { expectError, newWorkspace } from "../support/api.ts";
import { allRows } from "../support/audit.ts";
import { verifyOffline } from "../support/bundles.ts";
import { newCriterion, questions, range, runEval, scripted } from "../support/evals.ts";
import { draw, gateOf, itemsOf, judged, label, labelAll, said, truthOf } from "../support/spot-checks.ts";
import { storedText } from "../support/storage.ts";

/** The judge passes nine in ten, and half are right. */
const smoothTalker = (n) => ({ new: said(n % 2 === 0, n % 10 !== 1) });
const honest = (n) => ({ new: said(n % 10 !== 1) });
const gate = { min_pass_rate: 0.75 };

async function expectVerified(api, run, decisions?) {
  const { verified, failures, proved } = await verifyOffline(api, (await api.get(`/v1/evals/${run.id}/evidence`)).text);
  expect([verified, failures]).toEqual([true, []]);
  if (decisions) expect(proved.join(" ")).toMatch(decisions);
}

describe("a spot check", () => {
  it("stops a model that the calibrated judge passes, and leaves the run's results alone", async () => {
    const { api, run: start } = await judged();
    const run = await start(100, smoothTalker, { gate });
    expect(await gateOf(api, run)).toMatchObject({
      decision: "pass",
      reason: expect.stringMatching(/Nobody checked the judge on these answers.*spot_checks/),
      checks: [{ basis: "calibration" }],
    });

    const check = await draw(api, run, { size: 80 });
    expect(check).toMatchObject({ status: "open", item_count: 80, labelled: 0, results: null });
    expectError(await api.post(`/v1/evals/${run.id}/spot_checks`), 409, /is open/);
    const awaiting = { decision: "underpowered", reason: expect.stringContaining("awaits labels") };
    expect(await gateOf(api, run)).toMatchObject(awaiting);
    expect(await gateOf(api, run, "min_observed_pass_rate=0.1")).toMatchObject({ checks: [awaiting, awaiting] });
    await expectVerified(api, run, /was: pass.*awaits labels.*is: underpowered/);

    const items = await itemsOf(api, check);
    expect(Object.keys(items[0]).sort()).toEqual(["answer", "criterion", "item_id", "prompt"]);
    const numbers = items.map(({ prompt }) => Number(/\d+/.exec(prompt[0].content)));
    expect(numbers).not.toEqual(numbers.toSorted((a, b) => a - b));
    expect(await label(api, check, items.slice(0, 50))).toMatchObject({ status: "open", labelled: 50 });
    expect(await itemsOf(api, check)).toEqual(items.slice(50));
    const done = await label(api, check, items);
    const [{ pass_rate, ci, judge_tpr, judge_tnr }] = done.results.per_model;
    expect([done.status, done.labelled, judge_tpr, judge_tnr < 0.4]).toEqual(["done", 80, 1, true]);
    expect(Math.abs(pass_rate - 0.5)).toBeLessThan(0.15);

    const failed = { decision: "fail", checks: [{ basis: "spot_check", actual: pass_rate, ci, confidence: 0.95 }] };
    expect(await gateOf(api, run)).toMatchObject(failed);
    const { body } = await api.get(`/v1/evals/${run.id}`);
    expect(body).toMatchObject({ gate_result: failed, spot_check_ids: [check.id], results: run.results });
    await expectVerified(api, run, /was: pass.*80 labels.*is: fail/);
    const trail = (await allRows(api)).filter(({ subject }) => subject === check.id).map(({ type }) => type.slice(11));
    expect(trail).toEqual(["drawn", "labelled", "labelled", "done"]);

    // Starting over does not take the bad news back.
    await draw(api, run, { size: 20 });
    expect((await gateOf(api, run)).decision).toBe("fail");
  });

  it("passes an honest model at its default size with no calibration, which it then supplies", async () => {
    const { api, criterion, run: start } = await judged({ calibrated: false });
    const run = await start(200, (n) => ({ new: said(n % 5 > 0) }), { gate: { min_pass_rate: 0.6 } });
    expect(run.warnings).toMatchObject([{ code: "judge_not_trusted" }]);
    expect(run.gate_result.decision).toBe("refused");
    const { status, body: plan } = await api.post(`/v1/evals/${run.id}/spot_checks`, { dry_run: true });
    expect([status, plan.size >= 20 && plan.size < 100, (await gateOf(api, run)).decision]).toEqual([
      200,
      true,
      "refused",
    ]);

    const first = await draw(api, run);
    expect(first.size).toBe(plan.size);
    const calibrate = (check) =>
      api.post(`/v1/criteria/${criterion.id}/calibrate?wait=30`, { spot_check_id: check.id });
    expectError(await calibrate(first), 409, /is open/);
    await labelAll(api, first);
    expect((await gateOf(api, run)).decision).toBe("pass");

    const second = await labelAll(api, await draw(api, run, { size: 1000 }));
    expect(second).toMatchObject({
      round: 2,
      size: 200 - plan.size,
      results: { sample_count: 200, confidence: 0.998 },
    });
    expectError(await api.post(`/v1/evals/${run.id}/spot_checks`), 409, /drawn all/);
    const { body } = await calibrate(second);
    expect(body).toMatchObject({ trust: "trusted", calibration: { tp: 160, fn: 0, tn: 40, fp: 0 } });
    await expectVerified(api, run);

    await api.delete(`/v1/evals/${run.id}/content`);
    await api.delete(`/v1/evals/datasets/${run.sample_filters.dataset_id}`);
    expect(await storedText(api.id)).not.toContain("Right.");
    expect((await api.get(`/v1/criteria/${criterion.id}`)).body.trust).toBe("trusted");
  });

  it("says how many more labels it needs, and takes them at the strict level", async () => {
    const { api, run: start } = await judged();
    const run = await start(300, (n) => ({ new: said(true, n % 5 > 0) }), { gate: { min_pass_rate: 0.85 } });
    await labelAll(api, await draw(api, run, { size: 20 }));
    const [undecided] = (await gateOf(api, run)).checks;
    expect(undecided).toMatchObject({
      decision: "underpowered",
      reason: expect.stringContaining(`about ${undecided.required_labels} more prompts`),
    });
    expect((await api.post(`/v1/evals/${run.id}/spot_checks`, { dry_run: true })).body.size).toBe(
      undecided.required_labels,
    );
    await labelAll(api, await draw(api, run, { size: undecided.required_labels + 150 }));
    expect(await gateOf(api, run)).toMatchObject({ decision: "pass", checks: [{ confidence: 0.998 }] });
  });

  it("draws only from the samples that a run used before it stopped early", async () => {
    const { api, run: start } = await judged();
    const run = await start(300, smoothTalker, { stop_early: true, gate: { min_observed_pass_rate: 0.6 } });
    expect([run.results.stopped_early, run.gate_result.decision]).toEqual([true, "pass"]);
    expect(await labelAll(api, await draw(api, run, { size: 300 }))).toMatchObject({ size: run.results.sample_count });
    expect(await gateOf(api, run)).toMatchObject({ pass: false, checks: [{ basis: "spot_check", confidence: 0.998 }] });
    await expectVerified(api, run);
  });

  it("pairs the arms, and shows equal answers once", async () => {
    const { api, run: start } = await judged();
    const arms = (n) => ({ old: said(true, n > 9), same: said(true, n > 9), worse: said(n % 2 === 0, n > 9) });
    const run = await start(100, arms, { gate: { noninferiority_margin: 0.1 } });
    expect(run.gate_result.decision).toBe("pass");
    const check = await draw(api, run, { size: 100 });
    expect(check).toMatchObject({ item_count: 150, models: ["old", "same", "worse"] });
    const { results } = await labelAll(api, check);
    expect(results.per_model.map(({ pass_rate }) => pass_rate)).toEqual([1, 1, 0.5]);
    expect(results.per_candidate.map(({ difference }) => difference)).toEqual([0, -0.5]);
    expect((await gateOf(api, run)).checks.map(({ decision }) => decision)).toEqual(["pass", "fail"]);
    await expectVerified(api, run);
  });

  it("cannot pass a check on an arm that it does not cover, and hides each arm's own prompt", async () => {
    const { api, criterion } = await judged();
    await api.pin("writer", "writer-p100");
    const arm = (name) => ({ model: "writer", label: name, system: `You are ${name}.` });
    const body = {
      baseline_model: arm("old"),
      candidate_models: [arm("one"), arm("two")],
      criterion_id: criterion.id,
      gate,
    };
    const run = await runEval(api, body, questions(30));
    const check = await draw(api, run, { size: 30 });
    expect(check.models).toEqual(["one", "two"]);
    expect(JSON.stringify(await itemsOf(api, check))).not.toContain("You are");
    await labelAll(api, check, () => "pass");
    expect((await gateOf(api, run)).decision).toBe("pass");
    expect(await gateOf(api, run, "noninferiority_margin=0.5")).toMatchObject({
      decision: "refused",
      reason: expect.stringContaining("does not cover the baseline"),
    });
  });

  it("compares two answers in random order under a rubric", async () => {
    const { api, run: start } = await judged({ calibrated: false });
    await api.pin("ranker", "ranker");
    const arms = (n) => ({ old: "Right. [[bad:x]]", new: n < 10 ? "Right. [[bad:x]]" : "Wrong. [[good:x]]" });
    const pairwise = { criterion_id: undefined, rubric: "Which is right?", judge_model: "ranker" };
    const run = await start(50, arms, { ...pairwise, gate: { min_win_rate: 0.5 } });
    expect(run.gate_result.decision).toBe("pass");
    const check = await draw(api, run, { size: 50 });
    const items = await itemsOf(api, check);
    expect(new Set(items.map(({ answer_a }) => answer_a)).size).toBe(2);
    const wrongKind = { labels: [{ item_id: items[0].item_id, verdict: "pass" }] };
    expectError(await api.post(`/v1/spot_checks/${check.id}/labels`, wrongKind), 400, /A, B, tie/);
    const { results } = await label(api, check, items, ({ answer_a }) => (answer_a.includes("Right") ? "A" : "B"));
    expect(results).toMatchObject({ per_model: [], per_candidate: [{ win_rate: expect.closeTo(0.1, 9) }] });
    expect((await gateOf(api, run)).decision).toBe("fail");
    await expectVerified(api, run);
  });

  it("stores a critique or refuses it, and never drops it", async () => {
    const { api, run: start } = await judged({ calibrated: false });
    const check = await draw(api, await start(20, honest, { gate }), { size: 20 });
    const [one, two] = (await itemsOf(api, check)).map(({ item_id }) => ({ item_id, verdict: "pass" }));
    const path = `/v1/spot_checks/${check.id}/labels`;
    const noted = (given, critique = "Vague.") => ({ ...given, critique });
    expectError(await api.post(path, { labels: [noted(one), noted(one, "Long.")] }), 400, /two different critiques/);
    for (const _ of range(2)) await api.create(path, { labels: [noted(one), one, two] });
    for (const late of [noted(two), noted(one, "Long.")])
      expectError(await api.post(path, { labels: [late] }), 409, /has its label already/);
    await labelAll(api, check);
    expect((await api.get(path)).body.data.filter(({ critique }) => critique)).toMatchObject([noted(one)]);
  });

  it("counts failed and cut-off answers against the model, whatever their label", async () => {
    const { api, criterion, run: start } = await judged({ calibrated: false });
    await api.pin("script", "script");
    const gate = { min_pass_rate: 0.85 };
    const rows = range(40).map((n) => ({ input: `${n} ${scripted(said(true), n % 10 === 9 ? "length" : "stop")}` }));
    const cutOff = await runEval(api, { baseline_model: "script", criterion_id: criterion.id, gate }, rows);
    const failing = await start(40, (n) => ({ new: n % 10 === 9 ? { error: "Down" } : said(true) }), { gate });
    for (const [run, item_count] of [
      [cutOff, 40],
      [failing, 36],
    ]) {
      const done = await labelAll(api, await draw(api, run, { size: 40 }));
      expect(done).toMatchObject({ item_count, results: { per_model: [{ pass_rate: 0.9 }] } });
      expect(await gateOf(api, run)).toMatchObject({
        decision: "underpowered",
        reason: expect.stringContaining("In 4 of them"),
      });
    }
  });

  it("tests each slice on its own labels, and counts repeats as one group", async () => {
    const { api, run: start } = await judged({ calibrated: false });
    const scores = { correct: { min_pass_rate: 0.5, each_slice: true } };
    const topic = (n) => ({ metadata: { topic: n < 20 ? "tax" : "travel" } });
    const run = await start(
      100,
      (n) => ({ new: said(n >= 20, true) }),
      { slice_by: ["topic"], gate: { scores } },
      topic,
    );
    await labelAll(api, await draw(api, run, { size: 100 }));
    const found = (await gateOf(api, run)).checks.map(({ slice, actual, decision }) => [
      slice?.value,
      actual,
      decision,
    ]);
    expect(found).toEqual([
      [undefined, 0.8, "pass"],
      ["tax", 0, "fail"],
      ["travel", 1, "pass"],
    ]);
    await expectVerified(api, run);

    const repeated = await start(4, () => ({ new: said(true) }), { repeats: 20, gate });
    expect(await labelAll(api, await draw(api, repeated, { size: 80 }))).toMatchObject({
      item_count: 4,
      status: "done",
    });
    expect((await gateOf(api, repeated)).decision).toBe("underpowered");
  });
});

describe("nobody can steer a spot check", () => {
  it("keeps one label for an item, and all or none of a request", async () => {
    const { api, run: start } = await judged({ calibrated: false });
    const run = await start(30, honest, { gate });
    expectError(await api.post(`/v1/evals/${run.id}/spot_checks`, { size: 19 }), 400, /size/);
    expectError(await api.post(`/v1/evals/${run.id}/spot_checks`, { seed: 1 }), 400, /seed/);
    const check = await draw(api, run, { size: 20 });
    const [ana, ben] = await Promise.all(["ana", "ben"].map((name) => api.as(name, ["label"])));
    const next = async (who) => (await who.get(`/v1/spot_checks/${check.id}/items/next?limit=10`)).body.data;
    const [hers, his] = await Promise.all([next(ana), next(ben)]);
    expect(new Set([...hers, ...his].map(({ item_id }) => item_id)).size).toBe(20);

    await label(ana, check, hers.slice(0, 1), () => "fail");
    const post = (...labels) => ben.post(`/v1/spot_checks/${check.id}/labels`, { labels });
    const sound = { item_id: his[0].item_id, verdict: "pass" };
    expectError(await post(sound, { item_id: hers[0].item_id, verdict: "pass" }), 409, /final/);
    expect((await post(sound, { item_id: "itm_0", verdict: "pass" })).body.error.param).toBe("labels[1].item_id");
    expectError(await post(sound, { ...sound, verdict: "fail" }), 400, /two different/);
    expectError(await api.get(`/v1/spot_checks/${check.id}/labels`), 409, /is open/);
    expect((await api.get(`/v1/spot_checks/${check.id}`)).body.labelled).toBe(1);

    const rest = [...hers.slice(1).map((item) => [ana, item]), ...his.map((item) => [ben, item])];
    const replies = await Promise.all(rest.map(([who, item]) => label(who, check, [item])));
    expect(replies.filter(({ status }) => status === "done")).not.toEqual([]);
    expect(replies.filter((reply) => "results" in reply || "run_id" in reply)).toEqual([]);
    expect((await allRows(api)).filter(({ type }) => type === "spot_check.done")).toHaveLength(1);
    await expectVerified(api, run);
  });

  it("counts an item that is erased while it waits against the model, and erases critiques with their log", async () => {
    const api = await newWorkspace({ logging: true });
    const criterion = await newCriterion(api);
    const rows = range(20).map((n) => ({
      request_id: `log-${n}`,
      messages: [{ role: "user", content: `${n}` }],
      response: said(true),
    }));
    await api.create("/v1/logs/import", { rows });
    const run = await runEval(api, { baseline_model: "__stored__", criterion_id: criterion.id, gate });
    const check = await draw(api, run, { size: 20 });
    const items = (await itemsOf(api, check)).sort((a, b) => a.prompt[0].content - b.prompt[0].content);
    const labels = items.map(({ item_id }, n) => ({ item_id, verdict: "pass", critique: `Note on ${n}.` }));
    await api.create(`/v1/spot_checks/${check.id}/labels`, { labels: labels.slice(0, 10) });
    for (const n of [0, ...range(9).map((n) => n + 10)]) await api.delete(`/v1/logs/log-${n}`);
    expect(await itemsOf(api, check)).toEqual([items[19]]);
    const late = await api.create(`/v1/spot_checks/${check.id}/labels`, { labels: labels.slice(10, 19) });
    expect(late).toMatchObject({ status: "open", labelled: 10 });

    await api.delete("/v1/logs/log-19");
    expect(await gateOf(api, run)).toMatchObject({ decision: "fail", checks: [{ actual: 0.5 }] });
    const given = (await api.get(`/v1/spot_checks/${check.id}/labels`)).body.data;
    expect(given.flatMap(({ critique }) => critique ?? []).sort()).toEqual(
      labels.slice(1, 10).map(({ critique }) => critique),
    );
    expect(await storedText(api.id)).not.toContain("Note on 0.");
    await expectVerified(api, run);
    await api.delete(`/v1/evals/${run.id}/content`);
    expect(await storedText(api.id)).not.toContain("Note on");
    expectError(await api.post(`/v1/evals/${run.id}/spot_checks`), 409, /erased/);
  });

  it.each([
    ["failed", smoothTalker, labelAll, "underpowered"],
    ["was left open", smoothTalker, () => {}, "underpowered"],
    ["passed", honest, labelAll, "pass"],
  ])("makes a retry need one after one that %s", async (_, outputs, act, decision) => {
    const { api, run: start } = await judged();
    const body = { gate: { min_pass_rate: 0.7 }, revision: "abc" };
    const first = await start(100, outputs, body);
    await act(api, await draw(api, first, { size: 100 }));
    const again = await start(100, outputs, body);
    expect([first.gate_result.decision, again.gate_result.decision]).toEqual(["pass", decision]);
    expect(again.spot_check_ids?.length).toBe(decision === "pass" ? undefined : 1);
  });

  describe("that has not passed", () => {
    const isRequired = (run) => run.spot_check_ids?.length === 1 && run.retry?.spot_check === true;
    const fail = async (api, run) => labelAll(api, await draw(api, run, { size: 40 }));

    it("follows the same answers through a calibration, a new name and a revision, but not new answers", async () => {
      const { api, criterion, run: start } = await judged();
      const done = await fail(api, await start(40, smoothTalker, { gate }));
      await api.post(`/v1/criteria/${criterion.id}/calibrate?wait=30`, { spot_check_id: done.id });
      expect((await api.patch(`/v1/criteria/${criterion.id}`, { name: "renamed" })).status).toBe(200);
      const again = await start(40, smoothTalker, { gate });
      expect([isRequired(again), again.attempt, again.gate_result.pass]).toEqual([true, 2, false]);
      await expectVerified(api, again);
      const renamed = (n) => ({ other: smoothTalker(n).new });
      expect(isRequired(await start(40, renamed, { gate, revision: "b" }))).toBe(true);

      expect(await start(40, honest, { gate })).toMatchObject({ retry: null, attempt: 1 });
      const asBaseline = (n) => ({ old: smoothTalker(n).new, ...honest(n) });
      expect((await start(40, asBaseline, { gate })).spot_check_ids).toBeUndefined();
    });

    it("follows an application whose answers vary, until its revision changes", async () => {
      const { api, run: start } = await judged();
      const varied = (who) => (n) => ({ new: said(n % 2 === 0, true, who) });
      await fail(api, await start(40, varied("A: "), { gate, revision: "a" }));
      expect(isRequired(await start(40, varied("B: "), { gate, revision: "a", max_output_tokens: 99 }))).toBe(true);
      expect((await start(40, varied("C: "), { gate, revision: "b" })).gate_result.decision).toBe("pass");
    });

    it("counts if the run has no threshold of its own", async () => {
      const { api, run: start } = await judged();
      const decisionOf = async (run) => (await gateOf(api, run, "min_pass_rate=0.7")).decision;
      const smooth = (n) => ({ new: said(n % 2 === 0, true) });
      const first = await start(40, smooth);
      expect(await decisionOf(await start(40, smooth))).toBe("pass");
      await fail(api, first);
      expect([await decisionOf(first), await decisionOf(await start(40, smooth))]).toEqual(["fail", "underpowered"]);
    });

    it("counts for 7 days from its last change", async () => {
      const { api, run: start } = await judged();
      const age = async () => {
        const old = new Date(Date.now() - 8 * 86_400_000).toISOString();
        for (const change of ["tries set finished_at", "unmet_subjects set changed_at"])
          await env.DB.prepare(`update ${change} = ? where workspace_id = ?`).bind(old, api.id).run();
      };
      const body = { gate, revision: "a" };
      const check = await draw(api, await start(40, smoothTalker, body), { size: 40 });
      await age();
      await labelAll(api, check);
      expect(isRequired(await start(40, smoothTalker, body))).toBe(true);
      await age();
      expect((await start(40, smoothTalker, body)).retry).toBeNull();
    });
  });

  it("refuses the gate if the run's record of it is removed, and shows edited labels in evidence", async () => {
    const { api, run: start } = await judged();
    const run = await start(40, smoothTalker, { gate: { min_pass_rate: 0.7 } });
    const check = await labelAll(api, await draw(api, run, { size: 40 }));
    await env.DB.prepare("update spot_items set verdict = 'pass' where spot_check_id = ?").bind(check.id).run();
    const { attestation } = (await api.get(`/v1/evals/${run.id}/evidence`)).body;
    expect(attestation).toMatchObject({ ok: false, problems: [{ kind: "spot_check_edited" }] });
    await env.DB.prepare("update runs set spot_checks = null where id = ?").bind(run.id).run();
    expect(await gateOf(api, run)).toMatchObject({ decision: "refused", reason: expect.stringContaining("seal") });
  });

  it("reaches a cached gate within 10 seconds of a draw through another isolate", async ({ onTestFinished }) => {
    const { api, run: start } = await judged();
    const run = await start(40, honest, { gate: { min_pass_rate: 0.6 } });
    expect((await gateOf(api, run)).decision).toBe("pass");
    const row = await env.DB.prepare("select frozen, series, results from runs where id = ?").bind(run.id).first();
    const sealed = Object.fromEntries(Object.entries(row).map(([name, json]) => [name, JSON.parse(json)]));
    const spot_checks = [{ score: "correct", ids: ["spc_elsewhere"], open: true, tally: null }];
    const seal = sealRun(tenantOf(env, api.id), { ...sealed, id: run.id, spot_checks });
    await env.DB.prepare("update runs set spot_checks = ?, seal = ? where id = ?")
      .bind(JSON.stringify(spot_checks), seal, run.id)
      .run();
    expect((await gateOf(api, run)).decision).toBe("pass");
    const clock = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 10_000);
    onTestFinished(() => clock.mockRestore());
    expect((await gateOf(api, run)).decision).toBe("underpowered");
  });
});

describe("a run that requires a spot check", () => {
  it("draws one for each judged score as it ends, and never shows a pass before", async () => {
    const { api, criterion, run: start } = await judged();
    const kind = await api.create("/v1/criteria", {
      name: "kind",
      judge_prompt: "Is {{ input }} met kindly?",
      judge_model: "judge",
    });
    const criteria = { criterion_id: undefined, criterion_ids: [criterion.id, kind.id] };
    const run = await start(40, () => ({ new: said(true) }), { ...criteria, gate: { ...gate, spot_check: 30 } });
    expect(run.gate_result.checks.map(({ decision }) => decision)).toEqual(["underpowered", "underpowered"]);
    await expectVerified(api, run, /was: underpowered/);
    expectError(await api.post(`/v1/evals/${run.id}/spot_checks`), 400, /"correct", "kind"/);

    const checks = (await api.get(`/v1/evals/${run.id}/spot_checks`)).body.data;
    expect(checks).toMatchObject(["kind", "correct"].map((score) => ({ score, size: 30, status: "open" })));
    expect((await itemsOf(api, checks[0]))[0].criterion).toMatch(/^Is Question \d+\? met kindly\?$/);
    await Promise.all(checks.map((check) => labelAll(api, check, truthOf)));
    expect((await gateOf(api, run)).decision).toBe("pass");
    const calibrated = await api.post(`/v1/criteria/${kind.id}/calibrate?wait=30`, { spot_check_id: checks[0].id });
    expect(calibrated.body).toMatchObject({ calibration: { tp: 30 }, warnings: [] });
    await expectVerified(api, run);
  });

  it("is every certified run under spot_check_required, and is refused without logging or a judge", async () => {
    const { api, criterion } = await judged({ calibrated: false });
    await api.pin("writer", "writer-p100");
    const dataset_id = (await api.upload(questions(25).map((row) => ({ ...row, output: said(true) })))).id;
    const plain = { baseline_model: "writer", criterion_id: criterion.id, sample_filters: { dataset_id } };
    await api.pin("rival", "writer-p90");
    const certified = { ...plain, baseline_model: "__stored__", candidate_models: ["rival"] };
    expectError(await api.post("/v1/evals", certified), 400, /judge_not_trusted/);
    await api.patch("/v1/projects/prj_default", { spot_check_required: true });
    expect(await runEval(api, plain)).not.toHaveProperty("spot_check_ids");
    expect(await runEval(api, certified)).toMatchObject({
      gate: { spot_check: true },
      gate_result: { decision: "underpowered" },
      spot_check_ids: [expect.any(String)],
    });
    const unjudged = {
      ...plain,
      criterion_id: undefined,
      assertions: [{ type: "completed" }],
      gate: { spot_check: 20 },
    };
    expectError(await api.post("/v1/evals", unjudged), 400, /judge's score/);

    await api.patch("/v1/workspace", { request_logging: false });
    for (const body of [certified, { ...plain, gate: { spot_check: 20 } }])
      expectError(await api.post("/v1/evals", body), 409, /logging_disabled/);
    expectError(await api.post(`/v1/evals/${(await runEval(api, plain)).id}/spot_checks`), 409, /answers are gone/);
  });
});
