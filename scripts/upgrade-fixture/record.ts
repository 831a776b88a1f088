// Usage: node scripts/upgrade-fixture/record.ts CHECKOUT, where CHECKOUT is 0.1.0 with its dependencies installed.
// Writes the archive that test/node/upgrade.test.ts opens: a data folder of that release, and what it answered.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { brotliCompressSync, constants } from "node:zlib";
import { Api } from "./api.ts";
import { startRelay } from "./relay.ts";
import { fillWorkspace } from "./workspace.ts";

const RELEASE = "762f337";
const ARCHIVE = join(import.meta.dirname, "../../test/fixtures/data-0.1.0.tar.br");
/** Stays in the pins. Systems hand out only higher ports, so no other test's server will be there. */
const RELAY_PORT = 18_901;
/** Long enough for a run to record the calls that were answered, and to save its totals. */
const SETTLE_MS = 6000;

const RUN_READS = [
  ...["", "/gate", "/gate?min_observed_pass_rate=0.1", "/evidence", "/evidence?with_content=true"],
  ...["/samples", "/samples?with_content=true"],
  ...["failures", "regressions", "unscored"].map((filter) => `/samples?filter=${filter}`),
];
/** Each list, and what can be read of each of its items. */
const READS: Record<string, string[]> = {
  "/v1/keys": [],
  "/v1/workspaces": [""],
  "/v1/projects": [""],
  "/v1/models": [""],
  "/v1/routing_policies": [""],
  "/v1/logs": [],
  "/v1/evals/datasets": ["", "/cases"],
  "/v1/templates": ["", "/versions", "/versions/1"],
  "/v1/criteria": ["", "/labels", "/disagreements", "/certificate"],
  "/v1/evals": RUN_READS,
  "/v1/evals/suites": ["", "/runs"],
  "/v1/evals/runs": [""],
  "/v1/evals/reports": [""],
  "/v1/approvals": ["", "/evidence", "/evidence?with_content=true"],
};
const OTHER_READS = [
  ...["/v1/workspace", "/v1/usage", "/v1/logs/req_0", "/v1/templates/tpl_summary/readiness"],
  ...["/v1/audit?limit=1000", "/v1/audit/key"],
];

const checkout = resolve(process.argv[2] ?? "");
const commit = execFileSync("git", ["rev-parse", "HEAD"], { cwd: checkout, encoding: "utf8" });
assert(commit.startsWith(RELEASE), `Give the path of a checkout of ${RELEASE}.`);

using cleanup = new DisposableStack();
const folder = cleanup.adopt(mkdtempSync(join(tmpdir(), "assay-fixture-")), (it) => rmSync(it, { recursive: true }));

/** Starts one of the release's programs, and reads the URL that it prints first. */
async function start(...args: string[]) {
  const env = { PATH: process.env.PATH, HOME: process.env.HOME };
  const child = spawn(process.execPath, args, { cwd: checkout, env, stdio: ["ignore", "pipe", "inherit"] });
  cleanup.defer(() => void child.kill());
  const [line] = await once(createInterface(child.stdout), "line");
  return { child, url: line.slice(line.indexOf("http")) as string };
}

/** By path. Refusals are kept too. */
async function recordReplies(api: Api) {
  const paths = [...OTHER_READS];
  for (const [list, suffixes] of Object.entries(READS)) {
    const { data } = await api.get(list);
    paths.push(list, ...data.flatMap(({ id }) => suffixes.map((suffix) => `${list}/${id}${suffix}`)));
  }
  for (const { calibration_run_id } of (await api.get("/v1/criteria")).data) {
    paths.push(...RUN_READS.map((suffix) => `/v1/evals/${calibration_run_id}${suffix}`));
  }
  const replies: Record<string, { status: number; text: string }> = {};
  for (const path of paths) {
    const response = await api.request("GET", path);
    replies[path] = { status: response.status, text: await response.text() };
  }
  return replies;
}

const simulator = await start("src/simulator/main.ts");
const relay = cleanup.adopt(await startRelay(simulator.url, RELAY_PORT), ({ close }) => close());
const server = await start("src/cli/main.ts", "serve", "--no-demo", "--port", "0", "--data", join(folder, "data"));
const admin = new Api(server.url, readFileSync(join(folder, "data/secrets/ASSAY_ADMIN_KEY"), "utf8").trim());

const workspace = await fillWorkspace(admin, relay);
await sleep(SETTLE_MS);
const replies = await recordReplies(admin);

// The runtime is killed as soon as the command that started it is gone.
server.child.kill("SIGKILL");
await sleep(2000);

const paidCalls: Record<string, number> = {};
for (const { id, topic } of [workspace.unfinished.failed, workspace.unfinished.running]) {
  const calls = relay.calls.filter(({ body }) => body.includes(topic));
  for (const model of ["writer", "judge", "ranker"]) {
    const isCalled = calls.some(({ body }) => JSON.parse(body).model.startsWith(model));
    assert(isCalled, `The run over ${topic} stopped before any call to the ${model}. Record again.`);
  }
  paidCalls[id] = calls.length;
}

const recording = { ...workspace, modelUrl: relay.url, paidCalls, replies };
writeFileSync(join(folder, "recording.json"), JSON.stringify(recording, null, 2));
const tar = execFileSync("tar", ["-c", "data", "recording.json"], { cwd: folder, maxBuffer: 2 ** 28 });
// The database's journal repeats pages, which only a large window finds.
const params = { [constants.BROTLI_PARAM_QUALITY]: 9, [constants.BROTLI_PARAM_LGWIN]: 24 };
writeFileSync(ARCHIVE, brotliCompressSync(tar, { params }));
console.log(`Wrote ${ARCHIVE}, with ${Object.keys(replies).length} replies.`);
