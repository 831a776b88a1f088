// production-limits.ts fails these tests if an invocation makes more queries than D1 allows.
import { createExecutionContext, createScheduledController } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect, it, vi } from "vitest";
import { MAX_LIST_PAGE_BYTES, MB, MONITORS_PER_MINUTE } from "../../../src/core/limits.ts";
import worker from "../../../src/index.ts";
import { newWorkspace } from "../../support/api.ts";
import { range, runEval } from "../../support/evals.ts";
import { PATIENCE_MS, until } from "../../support/faults.ts";
import { FAILING_STRICTLY, newMonitor, RUN } from "../../support/monitors.ts";
import { logRow, retain, runRows } from "../../support/retention.ts";
import { storedText } from "../../support/storage.ts";

vi.setConfig({ testTimeout: PATIENCE_MS });

const cron = () => worker.scheduled(createScheduledController(), env, createExecutionContext());
const execute = (sql, ...params) =>
  env.DB.prepare(sql)
    .bind(...params)
    .run();

/** A log that many runs have sampled. All but the first are copies of its row. */
async function sampledLog({ onTestFinished }, times) {
  const api = await newWorkspace({ logging: true });
  await api.create("/v1/logs/import", { rows: [logRow("popular")] });
  const { id } = await runEval(api, RUN);
  const columns = Object.keys((await runRows(api))[0]).filter((name) => !["seq", "id"].includes(name));
  const suffixes = JSON.stringify(range(times - 1));
  await execute(
    `insert into runs (id, ${columns}) select runs.id || value, ${columns} from runs, json_each(?) where runs.id = ?`,
    ...[suffixes, id],
  );
  await execute(
    "insert into run_logs select log_seq, run_id || value, 0, 0 from run_logs, json_each(?) where run_id = ?",
    ...[suffixes, id],
  );
  onTestFinished(() => execute("delete from runs where workspace_id = ?", api.id));
  const unswept = async () => (await runRows(api)).filter(({ sweep_at }) => sweep_at && sweep_at < "2001").length;
  return { api, unswept };
}

it("erases a log that hundreds of runs have sampled", async (context) => {
  const { api, unswept } = await sampledLog(context, 550);
  expect((await api.delete("/v1/logs/popular")).status).toBe(200);
  await cron();
  await cron();
  expect(await unswept()).toBe(0);
  expect(await storedText(api.id)).not.toContain("About popular");
});

it("holds only a page of large runs in memory at a time", async (context) => {
  const { api, unswept } = await sampledLog(context, 30);
  const padded = "json_set(frozen, '$.padding', hex(zeroblob(?)))";
  await execute(`update runs set frozen = ${padded} where workspace_id = ?`, MB / 2, api.id);
  const page = MAX_LIST_PAGE_BYTES / MB;
  await api.delete("/v1/logs/popular");
  expect(await unswept()).toBeGreaterThanOrEqual(30 - page);
  await cron();
  expect(await unswept()).toBeGreaterThanOrEqual(30 - 2 * page);
  for (const _ of range(3)) await cron();
  expect(await unswept()).toBe(0);
});

it("gives each of the cron's jobs a turn when all are behind, and finishes them", async (context) => {
  const swept = await sampledLog(context, 250);
  await execute("update runs set content = 'partly_erased', sweep_at = '2000' where workspace_id = ?", swept.api.id);
  const api = await newWorkspace({ logging: true });
  await api.create("/v1/logs/import", { rows: [logRow("stale", 2)] });
  await retain(context, api, 1);
  const monitors = await Promise.all(range(MONITORS_PER_MINUTE).map(() => newMonitor(context, api)));
  await monitors[0].traffic(FAILING_STRICTLY);
  await Promise.all(monitors.map(({ skip }) => skip(60)));

  await cron();
  expect(await swept.unswept()).toBeLessThan(150);
  expect((await runRows(api)).length).toBeGreaterThan(5);
  expect((await api.get("/v1/logs/stale")).status).toBe(404);

  await until(async () => {
    await cron();
    return (await Promise.all(monitors.map(({ alerts }) => alerts()))).every(({ length }) => length === 1);
  });
  expect(await swept.unswept()).toBe(0);
});
