import { env } from "cloudflare:workers";
import { describe, expect, it, vi } from "vitest";
import { DAY_MS, MAX_MONITORS, MONITOR_HISTORY } from "../../src/core/limits.ts";
import { expectError, newWorkspace } from "../support/api.ts";
import { allRows } from "../support/audit.ts";
import { verifyOffline } from "../support/bundles.ts";
import { samplesOf, settled, unique } from "../support/evals.ts";
import {
  CONTENT,
  FAILING,
  FAILING_STRICTLY,
  newMonitor,
  newReceiver,
  PASSING,
  RUN,
  UNDERPOWERED,
} from "../support/monitors.ts";

async function monitored(context, fields?) {
  const api = await newWorkspace({ logging: true });
  return { api, monitor: await newMonitor(context, api, fields) };
}

const sampledIds = async (api, { run_id }) => (await samplesOf(api, { id: run_id })).map(({ source_id }) => source_id);

describe("a monitor's periods", () => {
  it("alerts on a second failure or a strict one, and tells the webhook of each change", async (context) => {
    const { api, monitor } = await monitored(context, { name: "Support <!channel> & co" });
    const states = [];
    for (const good of [PASSING, FAILING, FAILING, UNDERPOWERED, PASSING, FAILING_STRICTLY]) {
      await monitor.traffic(good);
      states.push((await monitor.hour()).state);
    }
    expect(states).toEqual(["ok", "unknown", "alerting", "alerting", "ok", "alerting"]);

    const periods = await monitor.periods();
    expect(periods.map(({ state }) => state)).toEqual(states);
    expect(periods.map(({ decision }) => decision)).toEqual(["pass", "fail", "fail", "underpowered", "pass", "fail"]);
    expect(periods[5]).toMatchObject({ period: 6, sample_count: 40, checks: [{ required: 0.7, actual: 0.125 }] });

    const alerts = await monitor.alerts();
    expect(alerts.map(({ type, data }) => [type, data.previous_state, data.run_id])).toEqual([
      ["monitor.alerting", "unknown", periods[2].run_id],
      ["monitor.ok", "alerting", periods[4].run_id],
      ["monitor.alerting", "ok", periods[5].run_id],
    ]);
    expect(alerts[2].text).toMatch(/Support &lt;!channel&gt; &amp; co.* is alerting\. .* 40 samples.* 0\.125/);
    expect(JSON.stringify(alerts)).not.toContain(CONTENT);
    await expect(monitor.alerts(`whsec_${btoa("another secret")}`)).rejects.toThrow(/signature/);

    // A period that follows failures is no retry, and has evidence like any run.
    const { run_id } = periods[4];
    expect((await api.get(`/v1/evals/${run_id}`)).body).toMatchObject({ attempt: 1, name: monitor.created.name });
    const evidence = await api.get(`/v1/evals/${run_id}/evidence`);
    expect(await verifyOffline(api, evidence.text)).toMatchObject({ verified: true });
  });

  it("takes each matching log once, by its arrival, and widens a period with under 20", async (context) => {
    const api = await newWorkspace({ logging: true });
    const before = { messages: [{ role: "user", content: "Before" }], response: "good", tag: "support" };
    await api.create("/v1/logs/import", { rows: [before] });
    const monitor = await newMonitor(context, api, { run: { ...RUN, sample_filters: { tag: "support" } } });

    const first = await monitor.traffic(18, 18, { tag: "support" });
    await monitor.traffic(0, 30, { tag: "billing" });
    const conversation = await monitor.traffic(5, 5, { tag: "support", conversation_id: "one" });
    expect(await monitor.hour()).toMatchObject({ state: "unknown", waiting_logs: 19, running_run_id: null });
    first.push(...(await monitor.traffic(1, 1, { tag: "support", created_at: Date.now() - 0.9 * DAY_MS })));
    expect(await monitor.hour()).toMatchObject({ state: "ok", waiting_logs: null });

    const second = await monitor.traffic(25, 25, { tag: "support" });
    await monitor.cron();
    expect(await monitor.periods()).toHaveLength(1);
    await monitor.check();
    expect(await monitor.check()).toMatchObject({ state: "ok", waiting_logs: 0 });

    const periods = await monitor.periods();
    const [ofFirst, ofSecond] = await Promise.all(periods.map((period) => sampledIds(api, period)));
    expect(ofFirst.filter((id) => !conversation.includes(id))).toEqual(first);
    expect([periods.length, ofFirst.length, ofSecond]).toEqual([2, 20, second]);
    expect(periods[1].since).toBe(periods[0].created_at);
  });

  it("takes imported history neither for today's answers nor for traffic", async (context) => {
    const { monitor } = await monitored(context);
    const history = () => monitor.traffic(400, 400, { created_at: Date.now() - 1.1 * DAY_MS });
    await monitor.traffic(FAILING_STRICTLY);
    await history();
    expect((await monitor.hour()).state).toBe("alerting");
    expect(await monitor.periods()).toMatchObject([{ sample_count: 40 }]);
    const states = [];
    for (let hours = 0; hours < 3; hours++) states.push((await history().then(monitor.hour)).state);
    expect(states).toEqual(["alerting", "alerting", "broken"]);
  });

  it("takes a log that is up to three periods late, if that is over a day", async (context) => {
    const monitor = await newMonitor(context, await newWorkspace({ logging: true }), { every: "1w" });
    for (const days of [20, 22]) await monitor.traffic(5, 5, { created_at: Date.now() - days * DAY_MS });
    expect((await monitor.check()).waiting_logs).toBe(5);
  });

  it("is broken after three periods without traffic, or at once without logging", async (context) => {
    const { api, monitor } = await monitored(context);
    await monitor.traffic(PASSING);
    const states = [];
    for (let hours = 0; hours < 5; hours++) states.push((await monitor.hour()).state);
    expect(states).toEqual(["ok", "ok", "ok", "broken", "broken"]);
    await monitor.traffic(PASSING);
    await monitor.hour();
    await api.patch("/v1/workspace", { request_logging: false });
    expect(await monitor.hour()).toMatchObject({ state: "broken", reason: expect.stringMatching(/request logging/) });
    expect(await monitor.alertTypes()).toEqual(["monitor.broken", "monitor.ok", "monitor.broken"]);
  });

  it("does not show a pass that is three periods old, or was of another run", async (context) => {
    const { api, monitor } = await monitored(context);
    await monitor.traffic(PASSING);
    await monitor.check();
    expect((await api.patch(monitor.path, { name: "Renamed", run: RUN })).body.state).toBe("ok");
    const stricter = { ...RUN, gate: { min_assertion_pass_rate: 0.8 } };
    expect((await api.patch(monitor.path, { run: stricter })).body.state).toBe("unknown");
    await monitor.traffic(PASSING);
    expect((await monitor.check()).state).toBe("ok");
    await monitor.skip(3 * 60);
    expect((await monitor.get()).state).toBe("unknown");

    await monitor.traffic(FAILING_STRICTLY);
    await monitor.check();
    expect((await api.patch(monitor.path, { run: RUN })).body.state).toBe("alerting");
  });

  it("keeps its history and its alert when its runs are deleted, even before one is read", async (context) => {
    const { api, monitor } = await monitored(context);
    await monitor.traffic(FAILING_STRICTLY);
    const { alerting_since } = await monitor.hour();
    const [first] = await monitor.periods();
    await monitor.traffic(PASSING);
    await monitor.skip(60);
    await monitor.cron();
    const unread = await settled(api, (await monitor.get()).running_run_id);
    for (const id of [first.run_id, unread.id]) expect((await api.delete(`/v1/evals/${id}`)).status).toBe(200);

    const { body } = await api.get(`${monitor.path}?wait=1`);
    expect(body).toMatchObject({ state: "broken", alerting_since, reason: expect.stringMatching(/deleted/) });
    expect(await monitor.periods()).toMatchObject([first, { run_id: unread.id, decision: "refused" }]);
  });

  it("keeps only its latest periods", async (context) => {
    const { monitor } = await monitored(context);
    const period = () => monitor.traffic(PASSING).then(monitor.check);
    await period();
    await period();
    await env.DB.prepare("update monitors set open_period = json_set(open_period, '$.number', ?) where id = ?")
      .bind(MONITOR_HISTORY + 1, monitor.created.id)
      .run();
    await period();
    expect((await monitor.periods()).map(({ period }) => period)).toEqual([2, MONITOR_HISTORY + 1]);
  });
});

describe("a monitor's webhook", () => {
  it("is set and seen only by an admin, and is in neither the database nor the log", async (context) => {
    const { api, monitor } = await monitored(context);
    const { url } = monitor.receiver;
    const writer = await api.as("writer", ["evals:write"]);
    expectError(
      await writer.post("/v1/monitors", { name: "m", every: "1h", run: RUN, webhook_url: url }),
      403,
      /admin/,
    );
    for (const webhook_url of [url, null]) expectError(await writer.patch(monitor.path, { webhook_url }), 403, /admin/);
    const hidden = { has_webhook: true, webhook_url: null, webhook_secret: null };
    expect((await writer.patch(monitor.path, { every: "2h" })).body).toMatchObject(hidden);
    const kept = JSON.stringify([await monitor.stored(), await allRows(api)]);
    for (const secret of [url, monitor.created.webhook_secret]) expect(kept).not.toContain(secret);

    const secretAfter = async (webhook_url) => (await api.patch(monitor.path, { webhook_url })).body.webhook_secret;
    expect(await secretAfter(url)).toBe(monitor.created.webhook_secret);
    expect(await secretAfter(`${url}?other`)).not.toBe(monitor.created.webhook_secret);
    expect(await secretAfter(null)).toBeNull();
  });

  it("follows no redirect, and sends what waits to a new address", async (context) => {
    const { api, monitor } = await monitored(context);
    const elsewhere = await newReceiver();
    await monitor.receiver.answer({ status: 307, headers: { location: elsewhere.url } });
    await monitor.traffic(FAILING_STRICTLY);
    expect((await monitor.hour()).webhook_error).toMatch(/307, and redirects are not followed/);
    expect(await elsewhere.requests()).toEqual([]);

    await api.patch(monitor.path, { webhook_url: elsewhere.url });
    await vi.waitFor(async () => expect(await elsewhere.requests()).toHaveLength(1), 20_000);
  });

  it("is not told a log's metadata when a slice fails, and nor is the history", async (context) => {
    const gate = { scores: { assertions: { min: 0.3, each_slice: true } } };
    const { monitor } = await monitored(context, { run: { ...RUN, slice_by: ["customer"], gate } });
    await monitor.traffic(50, 50, { metadata: { customer: "other" } });
    await monitor.traffic(0, 40, { metadata: { customer: CONTENT } });
    const kept = [await monitor.hour(), await monitor.periods()];
    const alerts = await monitor.alerts();
    expect(alerts[0].text).toMatch(/in a slice of "customer"/);
    expect(JSON.stringify([alerts, kept])).not.toContain(CONTENT);
  });
});

describe("creating and changing a monitor", () => {
  it("refuses what no period could decide, and names the field", async () => {
    const api = await newWorkspace({ logging: true });
    const run = (fields) => ({ run: { ...RUN, ...fields } });
    for (const [fields, param] of [
      ...["0m", "30s", "32d", "hourly"].map((every) => [{ every }, "every"]),
      ...["ftp://127.0.0.1/", "hook", "http://a:b@127.0.0.1/"].map((webhook_url) => [{ webhook_url }, "webhook_url"]),
      [run({ gate: undefined }), "run.gate"],
      [run({ gate: { min_pass_rate: 0.9 } }), "run.gate"],
      [run({ gate: { ...RUN.gate, spot_check: true } }), "run.gate.spot_check"],
      [run({ sample_filters: { dataset_id: "ds_a" } }), "run.sample_filters.dataset_id"],
      [run({ sample_filters: { since: "1d" } }), "run.sample_filters.since"],
      [run({ sample_count: 19 }), "run.sample_count"],
      [run({ reuse: true }), "run.reuse"],
      [run({ stop_early: true }), "run.stop_early"],
      [run({ metrics: ["exact_match"] }), "run.metrics"],
    ]) {
      const { status, text, body } = await api.post("/v1/monitors", { name: "m", every: "1h", run: RUN, ...fields });
      expect([status, body.error?.param], text).toEqual([400, param]);
    }
    await api.patch("/v1/workspace", { request_logging: false });
    expectError(await api.post("/v1/monitors", { name: "m", every: "1h", run: RUN }), 409, /logging_disabled/);
    expect((await api.get("/v1/monitors")).body.data).toEqual([]);
  });

  it("refuses one more than a workspace may have", async (context) => {
    const { api, monitor } = await monitored(context);
    const { seq: _, id: __, ...row } = await monitor.stored();
    const columns = Object.keys(row).join();
    await env.DB.prepare(`insert into monitors (id, ${columns})
      select id || key, ${columns} from monitors, (select key from json_each(?)) where id = ?`)
      .bind(JSON.stringify(Array(MAX_MONITORS - 1).fill(0)), monitor.created.id)
      .run();
    context.onTestFinished(() => env.DB.prepare("delete from monitors where workspace_id = ?").bind(api.id).run());
    expectError(await api.post("/v1/monitors", { name: "m", every: "1h", run: RUN }), 400, /100 monitors/);
  });

  it("creates once for an Idempotency-Key, and has an ETag that only an edit changes", async (context) => {
    const { api, monitor } = await monitored(context);
    const create = () => api.post("/v1/monitors", { name: "m", every: "1d", run: RUN }, { "idempotency-key": "once" });
    const [first, second] = await Promise.all([create(), create()]);
    expect([first.status, second.body]).toEqual([201, first.body]);
    expect((await api.get("/v1/monitors")).body.data).toHaveLength(2);

    const tag = { "if-match": (await api.get(monitor.path)).headers.get("etag") };
    await monitor.traffic(PASSING);
    await monitor.check();
    const replies = await Promise.all(["2h", "3h"].map((every) => api.patch(monitor.path, { every }, tag)));
    expect(replies.map(({ status }) => status).sort()).toEqual([200, 412]);
    expect((await api.delete(monitor.path, undefined, tag)).status).toBe(412);
  });

  it("keeps an arm's system prompt out of the database, and runs with it", async (context) => {
    const api = await newWorkspace({ logging: true });
    await api.pin("echo", "echo");
    const system = `Be good ${unique()}`;
    const monitor = await newMonitor(context, api, { run: { ...RUN, baseline_model: { model: "echo", system } } });
    expect(monitor.created.run.baseline_model.system).toBe(system);
    expect(JSON.stringify(await monitor.stored())).not.toContain(system);
    await monitor.traffic(0, 20);
    expect((await monitor.check()).state).toBe("ok");
  });
});
