import { request as httpRequest } from "node:http";
import OpenAI from "openai";
import { expect, onTestFinished, test } from "vitest";
import { startWireServer } from "../support/wire-server.ts";
import { testServer } from "./support.ts";

// Only a real socket shows what happens when a caller hangs up.

test("passes words on as they arrive, and stops the provider when the caller hangs up", async () => {
  const { url, adminKey, call } = await testServer();
  const wire = await startWireServer();
  onTestFinished(wire.close);
  const base_url = `${wire.url}/slow`;
  await fetch(base_url, { method: "PUT", body: JSON.stringify({ text: "One two", cutAfter: 2, ending: "hang" }) });
  await call("PUT", "/v1/models/m", { provider: "openai", upstream_model: "upstream", base_url });
  await call("PATCH", "/v1/workspace", { request_logging: true });
  const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: adminKey }).chat;
  const request = { model: "m", messages: [{ role: "user", content: "Count" }] };
  const eventually = (read) => expect.poll(read, { timeout: 20_000 });
  const closed = async () => (await (await fetch(base_url)).json()).map((seen) => seen.closed);

  for await (const chunk of await completions.create({ ...request, stream: true })) {
    if (chunk.choices[0].delta.content !== "One") continue;
    expect(await closed()).toEqual([false]);
    break;
  }
  await eventually(closed).toEqual([true]);

  // With nothing written yet, only a reset tells the runtime that the caller has gone.
  const headers = { authorization: `Bearer ${adminKey}` };
  const plain = httpRequest(`${url}/v1/chat/completions`, { method: "POST", headers });
  plain.on("error", () => {}).end(JSON.stringify(request));
  await eventually(closed).toEqual([true, false]);
  plain.socket.resetAndDestroy();
  await eventually(closed).toEqual([true, true]);

  const production = async () => (await call("GET", "/v1/usage")).body.production;
  await eventually(production).toMatchObject({ calls: 2, cost_usd: null, unpriced_calls: 2 });
  expect((await call("GET", "/v1/logs")).body.data).toEqual([]);
});

test("keeps the log and the usage of a call that was answered just before a stop", async () => {
  const first = await testServer();
  const wire = await startWireServer();
  onTestFinished(wire.close);
  const base_url = `${wire.url}/last`;
  await fetch(base_url, { method: "PUT", body: JSON.stringify({ text: "Hello" }) });
  await first.call("PUT", "/v1/models/m", { provider: "openai", upstream_model: "upstream", base_url });
  await first.call("PATCH", "/v1/workspace", { request_logging: true });
  const request = { model: "m", messages: [{ role: "user", content: "Hi" }] };
  const ask = async () => (await first.call("POST", "/v1/chat/completions", request)).body.id;
  expect((await first.call("GET", `/v1/logs/${await ask()}`)).status).toBe(200);
  const id = await ask();
  await first.close();

  const { call } = await testServer({ dataDir: first.dataDir });
  expect((await call("GET", `/v1/logs/${id}`)).status).toBe(200);
  expect((await call("GET", "/v1/usage")).body.production.calls).toBe(2);
});

test("refuses a tag whose bytes are not UTF-8", async () => {
  const { url, adminKey } = await testServer();
  const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: adminKey }).chat;
  const asking = completions.create({ model: "m", messages: [] }, { headers: { "X-Assay-Tag": "café" } });
  await expect(asking).rejects.toMatchObject({ status: 400, param: "X-Assay-Tag" });
});
