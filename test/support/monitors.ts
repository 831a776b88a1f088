// A monitored workspace, with a webhook that checks signatures and a clock that a test can advance.
import { env } from "cloudflare:workers";
import { Webhook } from "standardwebhooks";
import { expect, inject } from "vitest";
import { checkDueMonitors } from "../../src/monitors/periods.ts";
import { deliverDueAlerts } from "../../src/monitors/webhooks.ts";
import { answer } from "../../src/simulator/marks.ts";
import { invoke } from "./bindings.ts";
import { range, settled, unique } from "./evals.ts";

export const CONTENT = "confidential";

export const RUN = {
  baseline_model: "__stored__",
  assertions: [{ type: "contains", value: "good" }],
  gate: { min_assertion_pass_rate: 0.7 },
};

/** How many of 40 answers are good in a period that gets each decision under `RUN`. */
export const [PASSING, UNDERPOWERED, FAILING, FAILING_STRICTLY] = [40, 28, 21, 5];

/** An address on the scripted server. */
export async function newReceiver() {
  const url = `${inject("wireUrl")}/${unique()}/chat/completions`;
  const earlier = [];
  const script = async (body) => (await fetch(url, { method: "PUT", body: JSON.stringify(body) })).text();
  const requests = async () => [...earlier, ...(await (await fetch(url)).json())];
  await script({ status: 200, chunks: [] });
  return {
    url,
    requests,
    async answer(reply) {
      earlier.splice(0, earlier.length, ...(await requests()));
      await script({ chunks: [], ...reply });
    },
  };
}

/** The cron looks at every workspace, so the monitor is deleted when the test ends. */
export async function newMonitor(context, api, fields = {}) {
  const receiver = await newReceiver();
  const body = { name: "Support", every: "1h", run: RUN, webhook_url: receiver.url, ...fields };
  const created = await api.create("/v1/monitors", body);
  const path = `/v1/monitors/${created.id}`;
  context.onTestFinished(() => api.delete(path));
  const stored = () => env.DB.prepare("select * from monitors where id = ?").bind(created.id).first();

  const monitor = {
    ...{ created, path, receiver, stored },
    /** Reads the list, which unlike a read of the monitor does none of the cron's work. */
    get: async () => (await api.get("/v1/monitors")).body.data.find(({ id }) => id === created.id),
    periods: async () => (await api.get(`${path}/runs`)).body.data.toReversed(),
    async traffic(good, count = 40, extra = {}) {
      const rows = range(count).map((n) => ({
        messages: [{ role: "user", content: `A ${CONTENT} question, ${unique()}` }],
        response: `This is ${CONTENT}. ${answer(n < good, String(n))}`,
        ...extra,
      }));
      return (await api.create("/v1/logs/import", { rows })).request_ids;
    },
    async check() {
      const { status, text, body } = await api.post(`${path}/check?wait=30`);
      expect(status, text).toBe(200);
      return body;
    },
    /** Moves the monitor's times into the past, as if so many minutes had gone by. */
    async skip(minutes) {
      const earlier = (time) => `strftime('%Y-%m-%dT%H:%M:%fZ', ${time}, '-${minutes} minutes')`;
      await env.DB.prepare(`update monitors set due_at = ${earlier("due_at")}, wake_at = ${earlier("wake_at")},
        deliver_at = iif(deliver_at like '%Z', ${earlier("deliver_at")}, deliver_at),
        status = json_set(status, '$.measured_at', ${earlier("status ->> 'measured_at'")}) where id = ?`)
        .bind(created.id)
        .run();
    },
    cron: () =>
      invoke({ handler: "scheduled", input: { workspace_id: api.id } }, async () => {
        await checkDueMonitors(env).finally(() => deliverDueAlerts(env));
      }),
    /** An hour goes by, and the cron alone starts the period's run and reads its result. */
    async hour() {
      await monitor.skip(60);
      await monitor.cron();
      const { running_run_id } = await monitor.get();
      if (running_run_id) await settled(api, running_run_id);
      await monitor.cron();
      return monitor.get();
    },
    /** Every post that reached the webhook. It throws unless each has a valid signature. */
    async alerts(secret = created.webhook_secret) {
      return (await receiver.requests()).map(({ headers, body }) => ({
        id: headers["webhook-id"],
        ...new Webhook(secret).verify(JSON.stringify(body), headers),
      }));
    },
    alertTypes: async () => (await monitor.alerts()).map(({ type }) => type),
  };
  return monitor;
}
