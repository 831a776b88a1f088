import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished, test, vi } from "vitest";
import { Assay } from "../../src/client/index.ts";
import { startProvider } from "../../src/simulator/provider.ts";
import { testServer } from "./support.ts";

const MODEL = "writer-p10-ms200";

test("a period that kill -9 cuts short is run once, and the server's own cron posts its alert", {
  timeout: 300_000,
}, async () => {
  const posts = [];
  const receiver = createServer(async (request, response) => {
    posts.push([await text(request), request.headers]);
    response.end();
  });
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  const provider = await startProvider();
  onTestFinished(() => void [receiver.close(), provider.close()]);

  const first = await testServer();
  await first.call("PATCH", "/v1/workspace", { request_logging: true });
  await first.call("PUT", "/v1/models/m", {
    provider: "openai_compatible",
    base_url: provider.url,
    upstream_model: MODEL,
  });
  const monitor = await new Assay({ url: first.url, apiKey: first.adminKey }).monitors.create({
    name: "Support",
    every: "1m",
    webhook_url: `http://127.0.0.1:${receiver.address().port}/`,
    run: {
      ...{ baseline_model: "m", concurrency: 2, assertions: [{ type: "contains", value: "[[good" }] },
      gate: { min_assertion_pass_rate: 0.8 },
    },
  });
  const rows = Array.from({ length: 40 }, (_, n) => ({ messages: [{ role: "user", content: `${n}?` }], response: "" }));
  expect((await first.call("POST", "/v1/logs/import", { rows })).status).toBe(201);
  await first.close();

  // The period ends while the server is stopped. From here on, no request is what moves the monitor.
  await sleep(Date.parse(monitor.next_check_at) - Date.now());
  const second = await testServer({ dataDir: first.dataDir });
  await vi.waitUntil(() => provider.stats[MODEL]?.calls > 4, 60_000);
  process.kill(second.pid, "SIGKILL");
  await expect(second.stopped).rejects.toThrow(/SIGKILL/);
  const third = await testServer({ dataDir: first.dataDir });
  await vi.waitUntil(() => posts.length > 0, 150_000);

  const { monitors, evals } = new Assay({ url: third.url, apiKey: third.adminKey });
  const [run, ...others] = await Array.fromAsync(evals.list());
  expect(others).toEqual([]);
  expect(await Array.fromAsync(monitors.runs(monitor.id))).toMatchObject([{ run_id: run.id, sample_count: 40 }]);
  const alerts = posts.map((post) => new Webhook(monitor.webhook_secret).verify(...post));
  expect(alerts).toMatchObject([{ type: "monitor.alerting", data: { run_id: run.id } }]);
});
