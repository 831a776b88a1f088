// Today's server on a data folder that 0.1.0 wrote. scripts/upgrade-fixture/ recorded it, and says what it holds.
// The tests share one server, and run in order: those that only read come first.
import { execFileSync } from "node:child_process";
import { on, once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { brotliDecompressSync } from "node:zlib";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startRelay } from "../../scripts/upgrade-fixture/relay.ts";
import { startServer } from "../../src/cli/server/start.ts";
import { parseVerifierKey } from "../../src/core/proof/note.ts";
import { verifyBundle } from "../../src/core/proof/verify/verify.ts";
import { STALE_AFTER_MS } from "../../src/core/stats/calibration.ts";
import { startProvider } from "../../src/simulator/provider.ts";
import { assay, caller } from "./support.ts";

const ARCHIVE = join(import.meta.dirname, "../fixtures/data-0.1.0.tar.br");

const folder = mkdtempSync(join(tmpdir(), "assay-test-"));
execFileSync("tar", ["-xf", "-"], { cwd: folder, input: brotliDecompressSync(readFileSync(ARCHIVE)) });
const old = JSON.parse(readFileSync(join(folder, "recording.json"), "utf8"));

const simulator = await startProvider();
const relay = await startRelay(simulator.url);
// The run in progress must stand still until the replies have been compared.
relay.holdAfter(0);
const server = await startServer({ port: 0, host: "127.0.0.1", env: {}, dataDir: join(folder, "data"), inspect: true });
const call = caller(server.url, server.adminKey);

beforeAll(() => redirectCalls(old.modelUrl, relay.url));

afterAll(async () => {
  for (const started of [server, relay, simulator]) await started.close();
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});

/**
 * Signed runs hold the address that the simulator had, so it cannot be edited, and its port may be taken. The debugger
 * points the Worker's `fetch` at a free one instead. A run waits some seconds after a restart before it calls a model.
 */
async function redirectCalls(from, to) {
  const socket = new WebSocket(server.inspectorUrl);
  await once(socket, "open");
  const expression = `{
    const send = fetch;
    globalThis.fetch = (url, init) => send(String(url).replace("${from}", "${to}"), init);
  }`;
  socket.send(JSON.stringify({ id: 1, method: "Runtime.enable" }));
  for await (const [{ data }] of on(socket, "message")) {
    const message = JSON.parse(data);
    if (message.method === "Runtime.executionContextCreated") {
      const params = { expression, contextId: message.params.context.id };
      socket.send(JSON.stringify({ id: 2, method: "Runtime.evaluate", params }));
    } else if (message.id === 2) {
      socket.close();
      return expect(message).toMatchObject({ result: { result: { type: "function" } } });
    }
  }
}

const request = (path) => fetch(server.url + path, { headers: { authorization: `Bearer ${server.adminKey}` } });
const oldBody = (path) => JSON.parse(old.replies[path].text);
const oldKey = () => oldBody("/v1/audit/key").verifier_key;
const isBundle = ([path, { status }]) => path.includes("/evidence") && status === 200;
const oldBundles = () => Object.entries(old.replies).filter(isBundle);

async function expectVerified(label, bundle, previous?) {
  const source = (text) => text && (() => Readable.from([Buffer.from(text)]));
  const verdict = await verifyBundle(source(bundle), {
    keys: [parseVerifierKey(oldKey())],
    previous: source(previous),
  });
  expect.soft(verdict, label).toMatchObject({ verified: true, failures: [] });
}

async function expectEvidence(path) {
  await expectVerified(path, await (await request(`${path}/evidence?with_content=true`)).text());
}

/** An old reply, less what may differ today: the wording of gates and errors, and what follows the clock. */
function lasting(path) {
  return JSON.parse(old.replies[path].text, (key, value) => {
    if (key === "scopes") return expect.arrayContaining(value);
    if (key === "issued_at") return expect.any(String);
    // A live gate applies today's rules, which test a corrected score and a sampled share on their intervals.
    if (value?.measure === "corrected_score" || value?.measure === "assertion_pass_rate") {
      const { ci, worst_case, reason, ...check } = value;
      return check;
    }
    if (value?.decision && value.reason) return { ...value, reason: expect.any(String) };
    if (key === "error" && value?.message) return { code: value.code, message: expect.any(String) };
    const isLive = path.startsWith("/v1/criteria") && value?.trust === "trusted";
    const isStale = isLive && Date.now() - Date.parse(value.calibration.calibrated_at) > STALE_AFTER_MS;
    return isStale ? { ...value, trust: "stale" } : value;
  });
}

async function finished(id) {
  const { body } = await call("GET", `/v1/evals/${id}?wait=30`);
  expect(body).toMatchObject({ status: "DONE", error: null });
  return body;
}

/** What a run found, without what differs between two runs of the same request. */
async function findings(id) {
  const { results } = await finished(id);
  const samples = (await call("GET", `/v1/evals/${id}/samples?with_content=true`)).body.data;
  // 0.1.0 did not note the names in providers' replies, and its assertions and judges' prompts were not templates.
  const varies = (key) =>
    ["latency_ms", "content_digest", "reported_model", "reported_models", "judged_by"].includes(key);
  const found = { results, samples: samples.map(({ assertions, instructions, case_key, ...sample }) => sample) };
  return JSON.parse(JSON.stringify(found, (key, value) => (varies(key) ? undefined : value)));
}

const callsAbout = (topic) => relay.calls.filter(({ body }) => body.includes(topic));

test("every read gets the reply that 0.1.0 gave, perhaps with more fields", async () => {
  // A threshold now reaches the criterion that judges a suite's metric, where 0.1.0 refused it.
  const ofSuites = oldBody("/v1/evals/runs").data.map(({ id }) => `/v1/evals/${id}/gate?`);
  const reads = Object.entries(old.replies).filter(
    (entry) => !isBundle(entry) && !ofSuites.some((path) => entry[0].startsWith(path)),
  );
  expect(reads.length).toBeGreaterThan(150);
  for (const [path, { status }] of reads) {
    expect.soft(await call("GET", path), path).toMatchObject({ status, body: lasting(path) });
  }
});

test("old runs and reports can be had in every format", async () => {
  const gates = oldBody("/v1/evals").data.filter(({ gate_result }) => gate_result);
  const paths = [
    ...gates.flatMap(({ id }) => ["markdown", "junit"].map((format) => [`/v1/evals/${id}/gate`, format])),
    ...oldBody("/v1/evals/reports").data.map(({ id }) => [`/v1/evals/reports/${id}`, "pdf"]),
  ];
  const content = { markdown: /\| /, junit: /<testcase/, pdf: /^%PDF/ };
  for (const [path, format] of paths) {
    const response = await request(`${path}?format=${format}`);
    expect.soft(response.status, path).toBe(old.replies[path].status);
    expect.soft(await response.text(), path).toMatch(content[format]);
  }
});

test("keys keep their scopes, and a revoked key stays revoked", async () => {
  const statuses = async (key) => {
    const as = caller(server.url, key);
    return [(await as("GET", "/v1/evals")).status, (await as("GET", "/v1/keys")).status];
  };
  expect(await statuses(old.keys.author)).toEqual([200, 403]);
  expect(await statuses(old.keys.revoked)).toEqual([401, 401]);
});

test("old bundles verify, and a new export of each extends it", async () => {
  // Seven evals, three calibrations, two runs of suites and an approval, with and without content.
  expect(oldBundles()).toHaveLength(26);
  for (const [path, { text }] of oldBundles()) {
    await expectVerified(`${path} of 0.1.0`, text);
    const { attestation, content, samples } = JSON.parse(text);
    const query = `${path.includes("?") ? "&" : "?"}extends=${attestation.chain_head.seq}`;
    const exported = await (await request(path + query)).text();
    await expectVerified(path, exported, text);
    expect.soft(JSON.parse(exported), path).toMatchObject({ content, samples: { count: samples.count } });
  }
});

test("the waiting approval can be approved, and its evidence extends its run's old bundle", async () => {
  const path = `/v1/approvals/${old.approvals.waiting}`;
  const approved = await caller(server.url, old.keys.reviewer)("POST", `${path}/approve`);
  expect(approved).toMatchObject({ status: 200, body: { status: "approved" } });
  expect((await call("GET", "/v1/templates/tpl_summary")).body.published_version).toBe(1);

  const earlier = old.replies[`/v1/evals/${approved.body.checked_run_ids[0]}/evidence`].text;
  const later = await request(`${path}/evidence?extends=${JSON.parse(earlier).attestation.chain_head.seq}`);
  writeFileSync(join(folder, "earlier.json"), earlier);
  writeFileSync(join(folder, "later.json"), await later.text());
  const verify = assay(["verify", "later.json", "--key", oldKey(), "--previous", "earlier.json"], { cwd: folder });
  expect(await verify.ended).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Verified/) });
});

test("the run in progress and the failed run end as new runs do, and pay for no call twice", async () => {
  const { running, failed, cancelled } = old.unfinished;
  relay.release();
  expect((await call("POST", `/v1/evals/${cancelled}/resume`)).status).toBe(409);
  expect((await call("POST", `/v1/evals/${failed.id}/resume`, { max_cost_usd: 100 })).status).toBeLessThan(300);

  for (const { id, topic, request } of [failed, running]) {
    const continued = await findings(id);
    await expectEvidence(`/v1/evals/${id}`);
    const remaining = callsAbout(topic).length;
    const asLiteral = JSON.parse(JSON.stringify(request).replaceAll("{{ x }}", "{% raw %}{{ x }}{% endraw %}"));
    const fresh = await findings((await call("POST", "/v1/evals", asLiteral)).body.id);
    expect(continued).toEqual(fresh);
    expect(remaining).toBeGreaterThan(0);
    expect(old.paidCalls[id] + remaining).toBe(callsAbout(topic).length - remaining);
  }
  expect(new Set(relay.calls.map(({ authorization }) => authorization))).toEqual(new Set([`Bearer ${old.modelKey}`]));
});

test("a version that 0.1.0 published is served by any model, flagged, and one approved since only by what passed", async () => {
  const serving = async (id) => (await call("GET", `/v1/templates/${id}`)).body.serving;
  expect(await serving("tpl_review")).toMatchObject({ status: "untested", models: null });
  expect(await serving("tpl_summary")).toMatchObject({ status: "tested", models: ["script", "auto"] });

  const ask = async (template_id, model) =>
    (await call("POST", "/v1/chat/completions", { template_id, model, variables: { question: "Still served?" } }))
      .status;
  for (const model of ["script", "auto", "old"]) expect(await ask("tpl_review", model), model).toBe(200);
  expect([await ask("tpl_summary", "auto"), await ask("tpl_summary", "old")]).toEqual([200, 412]);
});

test("a new run of an old suite scores as the old run did", async () => {
  const [{ scores, counts, passed }] = oldBody("/v1/evals/suites/evs_summary/runs").data;
  const { body } = await call("POST", "/v1/evals/suites/evs_summary/runs?wait=30");
  // Five of the six answers hold the literal text that the suite's assertion looks for.
  expect(scores.script.assertions).toBeCloseTo(5 / 6);
  expect(body).toMatchObject({ status: "completed", attempt: 2, scores, counts, passed });
  await expectEvidence(`/v1/evals/${body.id}`);
});

test("in all of those runs, text that looks like a template reached the models as it was written", () => {
  const kept = relay.calls.flatMap(({ body }) => body.match(/The [\w' ]+ keeps [^.]*/g) ?? []);
  const owners = ["arm's system", "case's rubric", "criterion polite", "criterion resolves", "run's rubric"];
  expect([...new Set(kept)].sort()).toEqual(owners.map((owner) => `The ${owner} keeps {{ x }}`));
});

test("an old run can be spot checked, and its evidence verifies", async () => {
  const runs = (await call("GET", "/v1/evals")).body.data.filter(
    ({ id }) => old.replies[`/v1/evals/${id}/evidence`]?.text,
  );
  const judged = runs.filter(({ criterion, content, gate_result }) => criterion && content === "held" && gate_result);
  expect(judged).not.toEqual([]);
  for (const { id, criterion } of judged) {
    const check = (await call("POST", `/v1/evals/${id}/spot_checks`, { size: 20, score: criterion.name })).body;
    const items = (await call("GET", `/v1/spot_checks/${check.id}/items`)).body.data;
    const labels = items.map(({ item_id }) => ({ item_id, verdict: "fail" }));
    expect((await call("POST", `/v1/spot_checks/${check.id}/labels`, { labels })).body.status).toBe("done");
    const { checks } = (await call("GET", `/v1/evals/${id}/gate?min_pass_rate=0.9`)).body;
    expect(checks).toContainEqual(expect.objectContaining({ basis: "spot_check", actual: 0 }));
    await expectEvidence(`/v1/evals/${id}`);
  }
});
