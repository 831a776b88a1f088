// The Python client beside the TypeScript one, on one server: an upload, a listing of its cases, and small requests.
import { execFile } from "node:child_process";
import { openAsBlob, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { clientPython } from "../scripts/python.ts";
import { PACKAGE_ROOT } from "../src/cli/package.ts";
import { printTable, timed } from "./support/measure.ts";
import { startRig } from "./support/rig.ts";
import { promptsOf, workload } from "./support/workload.ts";

await using rig = await startRig();
const { api, server } = rig;
const path = join(rig.folder, "cases.jsonl");

async function python() {
  const env = { ...process.env, ASSAY_URL: server.url, ASSAY_API_KEY: server.adminKey };
  const script = join(PACKAGE_ROOT, "clients/python/bench.py");
  return JSON.parse((await promisify(execFile)(clientPython(), [script, path], { env })).stdout);
}

async function typescript() {
  const file = await openAsBlob(path);
  const upload = await timed(() => api.evals.datasets.upload({ file }));
  const list = await timed(() => Array.fromAsync(api.evals.datasets.cases(upload.value.id), () => null));
  const gets = await timed(async () => {
    for (let count = 0; count < 1000; count++) await api.get("/v1/workspace");
  });
  return { upload: upload.seconds, list: list.seconds, cases: list.value.length, "1,000 GETs": gets.seconds };
}

const rows = [];
for (const cases of [100, 10_000, 100_000]) {
  const lines = promptsOf(workload(cases)).map((input) => JSON.stringify({ input }));
  writeFileSync(path, lines.join("\n"));
  // The first round only warms the server.
  await typescript();
  rows.push({ client: "TypeScript", ...(await typescript()) }, { client: "Python", ...(await python()) });
}
printTable("Seconds", rows);
