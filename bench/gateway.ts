// What the gateway adds to a call, beside what a Worker that only passes the call on adds.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { medianMs, printTable, send } from "./support/measure.ts";
import { type Rig, startRig } from "./support/rig.ts";

const WARM_UP_CALLS = 3000;
const CALLS = 1000;

async function startPassThrough({ provider, folder }: Rig) {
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
  return {
    url: `http://127.0.0.1:${JSON.parse(announcement).port}`,
    [Symbol.dispose]: () => void child.kill("SIGKILL"),
  };
}

await using rig = await startRig();
using passThrough = await startPassThrough(rig);
const model = await rig.pin("writer-p80");
const prose = readFileSync(new URL("../LICENSE", import.meta.url), "utf8");

/** The same call made directly, through the pass-through, and through the gateway. */
function threeWays(kb: number, stream: boolean) {
  const content = prose.repeat(kb).slice(0, kb * 1024);
  const body = JSON.stringify({ model, messages: [{ role: "user", content }], stream });
  return [rig.provider.url, passThrough.url, `${rig.server.url}/v1`].map((url) => async () => {
    const reply = await send("POST", `${url}/chat/completions`, rig.server.adminKey, body);
    if (reply.includes('"error"')) throw new Error(reply);
  });
}

for (const stream of [false, true]) await medianMs(threeWays(1, stream), WARM_UP_CALLS);
const rows = [];
for (const logging of [false, true]) {
  await rig.api.patch("/v1/workspace", { body: { request_logging: logging } });
  for (const kb of [1, 100]) {
    for (const stream of [false, true]) {
      const [direct = 0, bare = 0, gateway = 0] = await medianMs(threeWays(kb, stream), CALLS);
      const added = { "pass-through adds": bare - direct, "gateway adds": gateway - direct };
      rows.push({ logging, "prompt KB": kb, stream, direct, ...added, ratio: (gateway - direct) / (bare - direct) });
    }
  }
}
printTable("Median milliseconds to the last byte", rows);
