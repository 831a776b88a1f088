// Prints the figures of docs/gateway.md: what the gateway adds to a call, beside what a Worker that only passes the
// call on adds. Run it with `node bench/gateway.ts`. Everything is on loopback, and the model is simulated.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { startServer } from "../src/cli/server/start.ts";
import { startProvider } from "../src/simulator/provider.ts";

const MODEL = "writer-p80";
const WARM_UP_CALLS = 1000;
const CALLS = 400;

const folder = mkdtempSync(join(tmpdir(), "assay-bench-"));
const provider = await startProvider();
const server = await startServer({ port: 0, host: "127.0.0.1", dataDir: join(folder, "data"), env: {} });
const passThrough = await startPassThrough();
const agent = new Agent({ keepAlive: true });

async function send(method: string, url: string, body: string): Promise<void> {
  const headers = { authorization: `Bearer ${server.adminKey}`, "content-type": "application/json" };
  const [response] = await once(request(url, { method, headers, agent }).end(body), "response");
  const reply = await text(response);
  if (response.statusCode !== 200 || reply.includes('"error"')) throw new Error(reply);
}

async function startPassThrough() {
  const script = `export default { fetch: (request) => fetch("${provider.url}/chat/completions", request) }`;
  const config = `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [
        (name = "main", worker = (
          modules = [(name = "main.js", esModule = ${JSON.stringify(script)})], compatibilityDate = "2026-08-01")),
        (name = "internet", network = (allow = ["local"]))],
      sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")]);`;
  const file = join(folder, "pass-through.capnp");
  writeFileSync(file, config);
  const workerd = createRequire(import.meta.url)("workerd").default;
  const child = spawn(workerd, ["serve", file, "--control-fd=3"], { stdio: ["ignore", 2, 2, "pipe"] });
  const [announcement] = await once(child.stdio[3] as Readable, "data");
  return { url: `http://127.0.0.1:${JSON.parse(announcement).port}`, close: () => child.kill("SIGKILL") };
}

/** The median milliseconds to the last byte from each address. They take turns, so that noise hits all alike. */
async function medians(urls: string[], body: string, calls: number): Promise<number[]> {
  const targets = urls.map((url) => ({ url, times: [] as number[] }));
  for (let call = 0; call < calls; call++) {
    for (const { url, times } of targets) {
      const started = performance.now();
      await send("POST", `${url}/chat/completions`, body);
      times.push(performance.now() - started);
    }
  }
  return targets.map(({ times }) => times.sort((a, b) => a - b)[calls >> 1] ?? Number.NaN);
}

const prose = readFileSync(new URL("../LICENSE", import.meta.url), "utf8");

function chat(kb: number, stream: boolean): string {
  const content = prose.repeat(kb).slice(0, kb * 1024);
  return JSON.stringify({ model: MODEL, messages: [{ role: "user", content }], stream });
}

try {
  const pin = { provider: "openai_compatible", upstream_model: MODEL, base_url: provider.url };
  await send("PUT", `${server.url}/v1/models/${MODEL}`, JSON.stringify(pin));
  const urls = [provider.url, passThrough.url, `${server.url}/v1`];
  for (const stream of [false, true]) await medians(urls, chat(1, stream), WARM_UP_CALLS);

  const rows = [];
  for (const logging of [false, true]) {
    await send("PATCH", `${server.url}/v1/workspace`, JSON.stringify({ request_logging: logging }));
    for (const kb of [1, 100]) {
      for (const stream of [false, true]) {
        const [direct = 0, bare = 0, gateway = 0] = await medians(urls, chat(kb, stream), CALLS);
        const figures = {
          "direct ms": direct,
          "pass-through adds": bare - direct,
          "gateway adds": gateway - direct,
          ratio: (gateway - direct) / (bare - direct),
        };
        const rounded = Object.entries(figures).map(([name, value]) => [name, Number(value.toFixed(2))]);
        rows.push({ logging, "prompt KB": kb, stream, ...Object.fromEntries(rounded) });
      }
    }
  }
  console.table(rows);
} finally {
  agent.destroy();
  passThrough.close();
  provider.close();
  await server.close();
  rmSync(folder, { recursive: true });
}
