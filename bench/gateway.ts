// What the gateway adds to a call, beside what Portkey's open-source gateway adds, and a Worker that only passes it on.
// Usage: npm run bench -- gateway. BENCH_CALLS sets how many calls each figure is the median of.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { medianMs, printTable, send } from "./support/measure.ts";
import { PORTKEY_VERSION, startPortkey } from "./support/portkey.ts";
import { type Rig, startRig } from "./support/rig.ts";

const CALLS = Number(process.env.BENCH_CALLS ?? 200);
const WARM_UP_CALLS = 5 * CALLS;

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
using portkey = await startPortkey(rig.provider.url);
const model = await rig.pin("writer-p80");
const prose = readFileSync(new URL("../LICENSE", import.meta.url), "utf8");

/** The same call made directly, and through the pass-through, Assay and Portkey, which waits 25 ms in a stream. */
function eachWay(kb: number, stream = false) {
  const content = prose.repeat(kb).slice(0, kb * 1024);
  const body = JSON.stringify({ model, messages: [{ role: "user", content }], stream });
  const urls = [rig.provider.url, passThrough.url, `${rig.server.url}/v1`, ...(stream ? [] : [portkey.url])];
  return urls.map((url) => async () => {
    const headers = url === portkey.url ? portkey.headers : {};
    const reply = await send("POST", `${url}/chat/completions`, rig.server.adminKey, body, headers);
    if (reply.includes('"error"')) throw new Error(reply);
  });
}

await medianMs(eachWay(1), WARM_UP_CALLS);
const rows = [];
// Portkey neither redacts nor stores anything. Assay always stores a call's usage before its reply ends.
const SETTINGS = [
  { redaction: false, logging: false, stream: false },
  { redaction: true, logging: false, stream: false },
  { redaction: true, logging: false, stream: true },
  { redaction: true, logging: true, stream: false },
];
for (const settings of SETTINGS) {
  await rig.api.patch("/v1/workspace", { body: { request_logging: settings.logging } });
  await rig.api.patch("/v1/projects/{id}", { params: { id: "prj_default" }, body: { redact_pii: settings.redaction } });
  for (const kb of [1, 100]) {
    const [direct = 0, ...others] = await medianMs(eachWay(kb, settings.stream), CALLS);
    const [bare = 0, ours = 0, theirs] = others.map((ms) => ms - direct);
    const added = { "pass-through": bare, Assay: ours, ...(theirs && { Portkey: theirs, ratio: ours / theirs }) };
    rows.push({ ...settings, "prompt KB": kb, ...added });
  }
}
printTable(`Median milliseconds added to the last byte, against Portkey ${PORTKEY_VERSION}`, rows);
