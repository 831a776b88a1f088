import { env } from "cloudflare:workers";
import { describe, expect, it, vi } from "vitest";
import { RETENTION } from "../../../src/core/limits.ts";
import { expectError, newWorkspace } from "../../support/api.ts";
import { allRows } from "../../support/audit.ts";
import { intercept } from "../../support/bindings.ts";
import { verifyOffline } from "../../support/bundles.ts";
import { calibratedCriterion, newCriterion, range, runEval, samplesOf, settled } from "../../support/evals.ts";
import { holdBack, injected, isCallTo, newTrial, PATIENCE_MS, until } from "../../support/faults.ts";
import { age, cron, daysAgo, logRow, retain, runRows, tableSizes } from "../../support/retention.ts";
import { storedText } from "../../support/storage.ts";
import { controlledProject } from "../../support/suites.ts";

const logIds = async (api) => (await api.get("/v1/logs")).body.data.map(({ id }) => id).sort();
const OVER_LOGS = { baseline_model: "__stored__", assertions: [{ type: "completed" }] };
const chat = (api, model) => api.post("/v1/chat/completions", { model, messages: [{ role: "user", content: "Hi" }] });

describe("retention_days", { timeout: PATIENCE_MS }, () => {
  it("is a whole number of days, or null", async () => {
    const api = await newWorkspace();
    expect((await api.get("/v1/projects/prj_default")).body.retention_days).toBeNull();
    for (const retention_days of [0, -1, 1.5, "30", 3651])
      expectError(await api.patch("/v1/projects/prj_default", { retention_days }), 400, /retention_days/);
  });

  it("erases old logs with their labels and copies, then runs' content, then runs", async (context) => {
    const api = await newWorkspace({ logging: true });
    const { id: project_id } = await api.create("/v1/projects", { name: "Keeps all" });
    await api.create("/v1/logs/import", { rows: [logRow("stale", 31), logRow("fresh", 29)] });
    await api.create("/v1/logs/import", { project_id, rows: [logRow("other", 31)] });
    const criterion = await newCriterion(api);
    await api.create(`/v1/criteria/${criterion.id}/labels`, {
      labels: [{ request_id: "stale", verdict: "fail", critique: "Too stale." }],
    });
    const [run, other] = [await runEval(api, OVER_LOGS), await runEval(api, { ...OVER_LOGS, project_id })];
    await retain(context, api, 30);
    await cron(api);
    expect(await logIds(api)).toEqual(["fresh", "other"]);
    expect(await storedText(api.id)).not.toMatch(/About stale|Too stale/);
    expect((await samplesOf(api, run, "&with_content=true")).map(({ prompt }) => Boolean(prompt))).toEqual([
      false,
      true,
    ]);

    await age(api, 31);
    await cron(api);
    expect(await storedText(api.id)).not.toContain("About fresh");
    expect(await settled(api, run.id)).toMatchObject({ content: "erased", results: run.results });
    expect((await verifyOffline(api, (await api.get(`/v1/evals/${run.id}/evidence`)).body)).failures).toEqual([]);

    await age(api, RETENTION.furtherDaysOfResults);
    await cron(api);
    expect(await runRows(api)).toMatchObject([{ id: other.id, content: "held" }]);
    expect([await logIds(api), await storedText(`${api.id}/runs/${run.id}`)]).toEqual([["other"], ""]);
    expect((await allRows(api)).filter(({ type }) => /expired/.test(type))).toMatchObject([
      { type: "logs.expired", actor: "assay", data: { count: 1 } },
      { type: "runs.content_expired", data: { run_ids: [run.id] } },
      { type: "logs.expired" },
      { type: "runs.expired", data: { run_ids: [run.id] } },
    ]);
  });

  it("leaves a run in progress its logs until it ends", async (context) => {
    const trial = await newTrial(context, { sample_filters: undefined });
    await trial.api.create("/v1/logs/import", { rows: [logRow("used", 9)] });
    const held = holdBack(trial, isCallTo("writer"));
    const run = await trial.start();
    await until(() => held.arrivals > 0);
    await trial.api.create("/v1/logs/import", { rows: [logRow("unused", 8)] });
    await retain(context, trial.api, 1);
    await cron(trial.api);
    expect(await logIds(trial.api)).toEqual(["used"]);
    held.isOpen = true;
    expect((await trial.ended(run)).status).toBe("DONE");
    await cron(trial.api);
    expect(await logIds(trial.api)).toEqual([]);
  });

  it("takes a backlog in bounded steps, and finishes one that was cut short", async (context) => {
    const api = await newWorkspace({ logging: true });
    for (const part of range(3))
      await api.create("/v1/logs/import", { rows: range(900).map((n) => logRow(`log_${part}_${n}`, 5)) });
    await retain(context, api, 1);
    const left = () => env.DB.prepare("select count(*) n from logs where workspace_id = ?").bind(api.id).first("n");
    const quiet = vi.spyOn(console, "error").mockImplementation(() => {});
    const mend = intercept(({ statements }, proceed) =>
      statements?.[0].sql.startsWith('delete from "pending_erasures"') ? Promise.reject(injected()) : proceed(),
    );
    await cron(api, 1).finally(mend);
    context.onTestFinished(() => quiet.mockRestore());
    expect(await left()).toBe(2700 - RETENTION.logsPerStep);
    await cron(api, 1);
    expect([await left(), await storedText(`${api.id}/logs`), (await tableSizes()).pending_erasures.rows]).toEqual([
      0,
      "",
      0,
    ]);
  });

  it("keeps calibrations, approved runs and each version's last run, without their content", async (context) => {
    const { admin, report, request, approve } = await controlledProject({ logging: true });
    const criterion = await calibratedCriterion(admin, undefined, { labels: 20 });
    const approved = await report();
    const approval = await request({ report_id: approved.id });
    await approve(approval);
    const [superseded, last] = [await report(), await report()];
    await retain(context, admin, 1);
    await age(admin, 400);
    await cron(admin);
    expect((await runRows(admin)).map(({ id, deleted, content }) => [id, deleted, content])).toEqual([
      [expect.any(String), null, "erased"],
      [approved.run_id, null, "erased"],
      [superseded.run_id, 1, "erased"],
      [last.run_id, null, "erased"],
    ]);
    expect((await admin.get(`/v1/criteria/${criterion.id}`)).body.calibration).toEqual(criterion.calibration);
    expect((await admin.get("/v1/templates/tpl_t/readiness")).body.ready).toBe(true);
    expect(
      (await verifyOffline(admin, (await admin.get(`/v1/approvals/${approval.id}/evidence`)).body)).failures,
    ).toEqual([]);
  });

  it("adds old usage up by day, and loses none", async (context) => {
    const api = await newWorkspace();
    await api.pin("priced", "echo", { price: { input: 1e6, output: 1e6 } });
    await api.pin("free", "echo");
    for (const model of ["priced", "priced", "free"]) {
      await chat(api, model);
      await runEval(api, { ...OVER_LOGS, baseline_model: model }, [{ input: "Hi" }]);
    }
    const usage = async (query = "") => (await api.get(`/v1/usage?${query}`)).body;
    const before = await usage();
    await retain(context, api, 1);
    await age(api, 100);
    await cron(api, 3);
    expect(await usage()).toEqual({ ...before, by_run: [] });
    const noon = `${daysAgo(100).slice(0, 10)}T12:34:56Z`;
    const parts = [await usage(`until=${noon}`), await usage(`since=${noon}`)];
    for (const kind of ["production", "eval"]) expect(parts[0][kind].calls + parts[1][kind].calls).toBe(3);
  });

  it("levels the database off at a steady rate of runs and logs", async (context) => {
    const { admin: api, report } = await controlledProject({ logging: true });
    const { id: criterion_id } = await api.create("/v1/criteria", {
      name: "ok",
      judge_prompt: "Ok?",
      judge_model: "judge",
    });
    await api.pin("model", "echo");
    await retain(context, api, 30);
    const sizes = [];
    for (const round of range(7)) {
      await api.create("/v1/logs/import", { rows: range(20).map((n) => logRow(`log_${round}_${n}`)) });
      await chat(api, "model");
      const body = { baseline_model: "__stored__", criterion_id, gate: { min_observed_pass_rate: 1 }, reuse: true };
      const run = await runEval(api, body);
      await runEval(api, body);
      const drawn = await api.post(`/v1/evals/${run.id}/spot_checks`, { size: 20 }, { "idempotency-key": `${round}` });
      expect(drawn.status, drawn.text).toBe(201);
      await report();
      await allRows(api);
      await age(api, 45);
      await cron(api, 3);
      sizes.push(await tableSizes());
    }

    const [level, last] = [sizes[3], sizes[6]];
    const growth = Object.entries(last).map(([table, { rows }]) => [table, (rows - level[table].rows) / 3]);
    // All that stays of a day is a total for each model that was called: three by runs, and one by the gateway.
    expect(Object.fromEntries(growth.filter(([, rows]) => rows > 0))).toEqual({ usage: 3, usage_totals: 1 });
    const bytes = (tables) => Object.values(tables).reduce((sum, table) => sum + table.bytes, 0);
    expect((bytes(last) - bytes(level)) / 3).toBeLessThan(1000);
  });
});
