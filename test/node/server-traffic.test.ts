import { once } from "node:events";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { request } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { startWireServer } from "../support/wire-server.ts";
import { testServer } from "./support.ts";

const SLOW_MACHINE = { timeout: 30_000 };

async function pin({ call }, base_url, upstream_model) {
  const { status } = await call("PUT", "/v1/models/model", { provider: "openai_compatible", base_url, upstream_model });
  expect(status).toBe(200);
}

/** Starts a chat with a model that writes for minutes. */
async function longChat(stream) {
  const [server, wire] = await Promise.all([testServer(), startWireServer()]);
  onTestFinished(wire.close);
  const scene = `${wire.url}/long`;
  await fetch(scene, { method: "PUT", body: JSON.stringify({ text: "One more. ".repeat(2000), pauseMs: 50 }) });
  await pin(server, scene, "any");
  const chat = request(`${server.url}/v1/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${server.adminKey}` },
  }).end(JSON.stringify({ model: "model", stream, messages: [{ role: "user", content: "Count." }] }));
  const upstreamIs = (state) =>
    vi.waitFor(async () => expect(await (await fetch(scene)).json()).toMatchObject([state]), SLOW_MACHINE);
  return { chat, upstreamIs };
}

test("a stream arrives as it is written, and a client that hangs up ends the call to the model", async () => {
  const { chat, upstreamIs } = await longChat(true);
  const [response] = await once(chat, "response");
  await once(response, "data");
  await upstreamIs({ closed: false });
  response.destroy();
  await upstreamIs({ closed: true });
});

// workerd learns of an orderly close only when it next writes, so before a reply only a reset can be noticed.
test("a connection that is reset before any reply ends the call to the model", async () => {
  const { chat, upstreamIs } = await longChat(false);
  await upstreamIs({ closed: false });
  chat.socket.resetAndDestroy();
  await once(chat, "error");
  await upstreamIs({ closed: true });
});

function listeningAddresses(pid) {
  const sockets = readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
  const LISTEN = "0A";
  return readFileSync(`/proc/${pid}/net/tcp`, "utf8")
    .split("\n")
    .map((line) => line.trim().split(/\s+/))
    .filter((columns) => columns[3] === LISTEN && sockets.includes(`socket:[${columns[9]}]`))
    .map(([, address]) => ({
      isLoopback: address.startsWith("0100007F"),
      port: Number.parseInt(address.slice(-4), 16),
    }));
}

test.runIf(process.platform === "linux")("the only other port is on loopback and wants a key of its own", async () => {
  const { url, pid, adminKey } = await testServer();
  const addresses = await vi.waitFor(() => listeningAddresses(pid));
  const others = addresses.filter(({ port }) => port !== Number(new URL(url).port));
  expect(others).toMatchObject([{ isLoopback: true }]);
  for (const headers of [{}, { authorization: adminKey }]) {
    expect((await fetch(`http://127.0.0.1:${others[0].port}/scheduled`, { method: "POST", headers })).status).toBe(401);
  }
});
