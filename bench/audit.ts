// Times verifying the audit log and a bundle. Run it with `node bench/audit.ts [ROWS] [CASES]`; 0 skips a part.

import { createReadStream, createWriteStream, globSync, statSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { pipeline } from "node:stream/promises";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { startServer } from "../src/cli/server/start.ts";
import { parseVerifierKey } from "../src/core/proof/note.ts";
import { verifyBundle } from "../src/core/proof/verify/verify.ts";
import { openInspector } from "./support/inspector.ts";
import { median, medianMs, printTable, send, timed } from "./support/measure.ts";
import { type Rig, startRig } from "./support/rig.ts";
import { prepare, workload } from "./support/workload.ts";

const [rowCount = 1_000_000, caseCount = 100_000] = process.argv.slice(2).map(Number);
const EVENTS_AT_ONCE = 10_000;

const get = async ({ server }: Rig, path: string) => JSON.parse(await send("GET", server.url + path, server.adminKey));

/** Writes events straight into the outbox, since a million mutations would take long. The log appends them itself. */
async function fillLog(rig: Rig, count: number): Promise<void> {
  const [file = ""] = globSync(join(rig.folder, "data/state/d1/*/*.sqlite")).filter(
    (path) => !path.includes("metadata"),
  );
  using database = new DatabaseSync(file, { timeout: 5000 });
  const insert = database.prepare(`
    with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < ?)
    insert into outbox (workspace_id, event_id, at, actor, type, subject, data, guard_held)
    select 'ws_default', 'evt_' || hex(randomblob(12)), strftime('%FT%H:%M:%fZ'), 'author', 'run.finished',
           'evr_' || hex(randomblob(12)), json_object('claim_digest', hex(randomblob(32))), 1 from numbers`);
  for (let done = 0; done < count; done += EVENTS_AT_ONCE) {
    insert.run(Math.min(EVENTS_AT_ONCE, count - done));
    await send("GET", `${rig.server.url}/v1/audit/checkpoint`, rig.server.adminKey);
  }
}

/** A Worker of its own in the same runtime, which hashes `bytes` from memory as one stream. */
function bareHasher(bytes: number) {
  const script = `import { createHash } from "node:crypto";
    const page = new Uint8Array(2 ** 18).fill(97);
    export default { fetch() {
      const hash = createHash("sha256");
      for (let left = ${bytes}; left > 0; left -= page.length) hash.update(page.subarray(0, left));
      return new Response(hash.digest("hex"));
    } };`;
  const runtime = { compatibilityDate: "2026-08-01", compatibilityFlags: ["nodejs_compat"], cf: false };
  const worker = new Miniflare(convertV4MiniflareOptions({ modules: true, script, ...runtime }));
  return {
    pass: async () => (await worker.dispatchFetch("http://localhost/")).text(),
    [Symbol.asyncDispose]: () => worker.dispose(),
  };
}

async function verification(rows: number) {
  await using rig = await startRig();
  await get(rig, "/v1/audit");
  const filling = await timed(() => fillLog(rig, rows - 1));
  const rowBytes = JSON.stringify(await get(rig, "/v1/audit/2")).length;

  async function verify() {
    const { ok, checked_rows } = await get(rig, "/v1/audit/verify");
    if (!ok || checked_rows < rows) throw new Error("The log did not verify.");
  }
  await using bare = bareHasher(rowBytes * rows);
  const [verifyMs = 0, bareMs = 0] = await medianMs([verify, bare.pass], 7);

  async function append(): Promise<number> {
    const { seconds } = await timed(async () => {
      await send("PATCH", `${rig.server.url}/v1/workspace`, rig.server.adminKey, '{"request_logging":true}');
      await get(rig, "/v1/audit?order=desc&limit=1");
    });
    return seconds * 1000;
  }
  const [alone, during]: [number[], number[]] = [[], []];
  while (alone.length < 30) alone.push(await append());
  let isVerifying = true;
  const verifying = medianMs([verify], 3).finally(() => (isVerifying = false));
  while (isVerifying) during.push(await append());
  await verifying;

  return {
    rows,
    "append and sign, µs a row": (filling.seconds * 1e6) / rows,
    "verify, ms": verifyMs,
    "bare SHA-256, ms": bareMs,
    ratio: verifyMs / bareMs,
    "an append alone, ms": median(alone),
    "while verifying": median(during),
    "at worst": Math.max(...during),
  };
}

async function exporting(cases: number) {
  await using rig = await startRig();
  const { id } = await (await prepare(rig, workload(cases))).all();
  const keys = [parseVerifierKey((await get(rig, "/v1/audit/key")).verifier_key)];
  // A new process, so that the run's garbage is not counted against the export.
  await rig.server.close();
  const dataDir = join(rig.folder, "data");
  const server = await startServer({ port: 0, host: "127.0.0.1", dataDir, env: {}, inspect: true });
  await using _running = { [Symbol.asyncDispose]: server.close };
  using inspector = await openInspector(server);
  const path = join(rig.folder, "bundle.json");
  const figures = [];
  for (const transcripts of [false, true]) {
    const url = `${server.url}/v1/evals/${id}/evidence?with_content=${transcripts}`;
    const headers = { authorization: `Bearer ${server.adminKey}` };
    const download = async () => pipeline((await fetch(url, { headers })).body ?? [], createWriteStream(path));
    const exported = await timed(() => inspector.peakHeapMb(download));
    const verified = await timed(() => verifyBundle(() => createReadStream(path), { keys }));
    if (!verified.value.verified) throw new Error(verified.value.failures.join(" "));
    figures.push({
      cases,
      transcripts,
      "bundle, MB": statSync(path).size / 2 ** 20,
      "export, s": exported.seconds,
      "Worker's peak heap, MB": exported.value,
      "verify offline, s": verified.seconds,
    });
  }
  return figures;
}

if (rowCount > 0)
  printTable("Verifying the audit log", [await verification(rowCount / 10), await verification(rowCount)]);
if (caseCount > 0)
  printTable("Exporting evidence", [...(await exporting(caseCount / 10)), ...(await exporting(caseCount))]);
