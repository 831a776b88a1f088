import { describe, expect, it } from "vitest";
import { expectError } from "../../support/api.ts";
import { allRows } from "../../support/audit.ts";
import { calibratedCriterion, labelledAnswers, runEval } from "../../support/evals.ts";
import { breakAll, holdBack, isCallTo, newTrial, PATIENCE_MS, until } from "../../support/faults.ts";
import { age, cron, runRows } from "../../support/retention.ts";
import { draw, judged, labelAll, said } from "../../support/spot-checks.ts";
import { storedText } from "../../support/storage.ts";
import { controlledProject, runSuite } from "../../support/suites.ts";
import { newWorld } from "../../support/world.ts";

async function remove(api, { id }) {
  const { body, text } = await api.delete(`/v1/evals/${id}`);
  expect(body, text).toEqual({ id, deleted: true });
}

/** Lets the last steps of its deletions come due. */
async function finishDeleting(api) {
  await age(api, 8);
  await cron(api);
}

describe("deleting a run", { timeout: PATIENCE_MS }, () => {
  it("removes it from every route and store, but not from the audit log or the bill", async (context) => {
    const trial = await newTrial(context, { criterion_id: undefined, gate: { min_assertion_pass_rate: 0.1 } });
    const { api } = trial;
    const run = await trial.ended(await trial.start());
    const copy = await trial.ended(await api.create("/v1/evals", { ...trial.request, reuse: true }));
    const bill = await trial.usage(run);
    expect((await api.get(`/v1/evals/${run.id}/gate`)).status).toBe(200);
    expectError(await (await api.as("reader", ["evals:read"])).delete(`/v1/evals/${run.id}`), 403, /evals:write/);
    await remove(api, run);

    for (const path of ["", "/gate", "/samples", "/evidence", `/diff?against=${copy.id}`])
      expectError(await api.get(`/v1/evals/${run.id}${path}`), 404, run.id);
    for (const path of ["resume", "cancel", "spot_checks"])
      expectError(await api.post(`/v1/evals/${run.id}/${path}`, {}), 404, run.id);
    expectError(await api.delete(`/v1/evals/${run.id}`), 404, run.id);
    expect((await api.get("/v1/evals")).body.data).toMatchObject([{ id: copy.id, content: "erased" }]);
    expect(await trial.holdsAnswers()).toBe(false);

    await finishDeleting(api);
    expect((await runRows(api)).map(({ id }) => id)).toEqual([copy.id]);
    expect(await storedText(`${api.id}/runs/${run.id}`)).toBe("");
    expect(await trial.coordinatorStorage(run)).toEqual({ tables: 0, keys: 0, alarm: null });
    expect(await trial.usage(run)).toEqual(bill);
    const logged = (await allRows(api)).filter(({ subject }) => subject === run.id);
    expect(logged.map(({ type }) => type)).toEqual(["run.started", "run.finished", "run.deleted"]);
  });

  it("waits for a cancel, and the cron finishes what storage refused", async (context) => {
    const trial = await newTrial(context);
    const held = holdBack(trial, isCallTo("judge"));
    const run = await trial.start();
    await until(() => held.arrivals > 0);
    expectError(await trial.api.delete(`/v1/evals/${run.id}`), 409, /in progress. Cancel it/);
    await trial.api.post(`/v1/evals/${run.id}/cancel`);
    const mend = breakAll(trial, ({ service, method }) => service === "r2" && method === "list");
    expect((await trial.api.delete(`/v1/evals/${run.id}`)).status).toBeGreaterThanOrEqual(500);
    mend();
    held.isOpen = true;
    await Promise.all(trial.consumers);
    await finishDeleting(trial.api);
    expect([await runRows(trial.api), await trial.holdsAnswers()]).toEqual([[], false]);
    expect(await trial.coordinatorStorage(run)).toEqual({ tables: 0, keys: 0, alarm: null });
  });

  it("leaves a try, and does not let reuse go back to a luckier run", async (context) => {
    const trial = await newTrial(context, { criterion_id: undefined, gate: { min_assertion_pass_rate: 1 } });
    const again = async (more) => trial.ended(await trial.api.create("/v1/evals", { ...trial.request, ...more }));
    await again({ revision: "earlier" });
    await remove(trial.api, await again());
    await age(trial.api, 1);
    await cron(trial.api);
    expect(await again({ reuse: true })).toMatchObject({ attempt: 2, retry: { tries: 1 }, results: { reused: 0 } });
  });

  it("leaves its failed spot check standing", async () => {
    const { api, run } = await judged();
    const fooling = () => run(40, () => ({ new: said(false, true) }), { gate: { min_pass_rate: 0.5 } });
    const first = await fooling();
    expect(first.gate_result.decision).toBe("pass");
    const check = await draw(api, first, { size: 30 });
    await labelAll(api, check);
    await remove(api, first);
    await age(api, 1);
    await cron(api);
    expectError(await api.get(`/v1/spot_checks/${check.id}`), 404, check.id);
    expect(await fooling()).toMatchObject({ retry: { spot_check: true }, gate_result: { pass: false } });
  });

  it("is refused for a calibration, and for the run that one was made from", async () => {
    const { api, run, criterion } = await judged({ calibrated: false });
    const source = await run(20, (n) => ({ new: said(n % 2 === 0) }));
    const check = await draw(api, source, { size: 20 });
    await labelAll(api, check);
    await api.post(`/v1/criteria/${criterion.id}/calibrate?wait=30`, { spot_check_id: check.id });
    const [, calibration] = await runRows(api);
    expectError(await api.delete(`/v1/evals/${source.id}`), 409, `calibration ${calibration.id} was made from`);
    expectError(await api.delete(`/v1/evals/${calibration.id}`), 409, /it is a calibration/);
  });

  it("still counts a switch test's attempts", async (context) => {
    const { api } = await newWorld(context, { logging: true });
    const { id: criterion_id } = await calibratedCriterion(api);
    await api.pin("model", "writer-p80");
    const body = { baseline_model: "__stored__", candidate_models: ["model"], criterion_id };
    for (const attempt of [1, 2, 3]) {
      const run = await runEval(api, body, labelledAnswers(attempt + 1));
      expect(run).toMatchObject({ certified: true, attempt });
      await remove(api, run);
      await finishDeleting(api);
    }
    expect((await runRows(api)).map(({ deleted }) => deleted)).toEqual([null, 3]);
  });

  it("keeps a suite's deleted run as its last, counts it, and keeps the suite locked", async () => {
    const { admin, author, report, publish } = await controlledProject();
    const passed = await report();
    const later = [await report(), await report()];
    for (const { run_id } of later) await remove(author, { id: run_id });
    for (const step of [() => {}, finishDeleting]) {
      await step(admin);
      expectError(await publish({ report_id: passed.id }), 412, `${later[1].run_id}, was deleted`);
    }
    expect((await runRows(admin)).map(({ deleted }) => deleted)).toEqual([null, 2]);
    expectError(await author.get(`/v1/evals/reports/${later[0].id}`), 404, later[0].id);
    expect((await author.get("/v1/evals/suites/evs_s/runs")).body.data).toMatchObject([{ id: passed.run_id }]);

    await remove(author, { id: passed.run_id });
    await finishDeleting(admin);
    expectError(await author.patch("/v1/evals/suites/evs_s", { promote_if: {} }), 403, /only an admin/);
    const asked = await publish({ report_id: (await report()).id });
    expect(asked.body.warnings[0].message).toContain("attempt 4");
  });

  it("does not let a locked suite's criterion change unseen", async () => {
    const { admin, author, settings } = await controlledProject();
    const { id } = await calibratedCriterion(admin, "judge-tpr100-tnr100", { name: "tone", labels: 60 });
    const judging = { metrics: ["rubric_tone"], promote_if: { rubric_tone: { min: 0.5 } } };
    await author.create("/v1/evals/suites", { ...settings, ...judging, id: "evs_j" });
    await remove(author, await runSuite(author, "evs_j"));
    await finishDeleting(admin);
    await author.patch(`/v1/criteria/${id}`, { judge_prompt: "Say pass." });
    expectError(await author.post("/v1/evals/suites/evs_j/runs"), 403, /an admin must start/);
  });

  it("is refused while an approval rests on it", async () => {
    const { author, reviewer, settings, report, request, approve } = await controlledProject();
    await author.create("/v1/evals/suites", { ...settings, id: "evs_other" });
    const [cited, other] = [await report(), await report(undefined, "evs_other")];
    const rejected = await request({ report_id: cited.id });
    expectError(await author.delete(`/v1/evals/${cited.run_id}`), 409, `approval ${rejected.id} rests on it`);
    await reviewer.post(`/v1/approvals/${rejected.id}/reject`);
    await remove(author, { id: cited.run_id });
    expect((await reviewer.get(`/v1/approvals/${rejected.id}`)).body.status).toBe("rejected");

    const again = await report();
    const approval = await request({ report_id: again.id });
    await approve(approval);
    for (const { run_id } of [again, other])
      expectError(await author.delete(`/v1/evals/${run_id}`), 409, `approval ${approval.id} rests on it`);
  });
});
