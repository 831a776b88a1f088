import { env } from "cloudflare:workers";
import { afterEach, expect, it, vi } from "vitest";
import { MAX_UNSAVED_LOG_CHARS } from "../../../src/core/limits.ts";
import { newWorkspace } from "../../support/api.ts";
import { newCriterion, range } from "../../support/evals.ts";
import { apiUnder, pinScript, user } from "../../support/gateway.ts";
import { storedText } from "../../support/storage.ts";

// Under `assay serve` a log is written after its reply, with others.

afterEach(() => vi.restoreAllMocks());

/** `put` stands between the Worker and its global bucket. */
async function localWorkspace() {
  const workspace = await newWorkspace({ logging: true });
  await pinScript(workspace, "m", { text: "Hello" });
  const bucket = env.CONTENT_GLOBAL;
  const passedOn = ["get", "list", "delete", "put"].map((name) => [name, vi.fn((...args) => bucket[name](...args))]);
  const CONTENT_GLOBAL = Object.fromEntries(passedOn);
  const api = apiUnder({ ASSAY_LOCAL: "1", CONTENT_GLOBAL }, workspace.key);
  const ask = async (text = "Hi", headers = {}) =>
    (await api.post("/v1/chat/completions", { model: "m", messages: user(text) }, headers)).body;
  const saved = () =>
    env.DB.prepare("select count(*) n from logs where workspace_id = ?").bind(workspace.id).first("n");
  return { workspace, api, ask, saved, put: CONTENT_GLOBAL.put };
}

/** Holds back the bucket's writes until the function that it gives is called. */
function stall(put) {
  const { promise, resolve } = Promise.withResolvers();
  put.mockImplementation((...args) => promise.then(() => env.CONTENT_GLOBAL.put(...args)));
  return resolve;
}

it("answers before it writes, and then writes unasked, in groups", async () => {
  const { ask, saved, put } = await localWorkspace();
  const release = stall(put);
  await Promise.all(range(20).map(() => ask()));
  expect(await saved()).toBe(0);
  release();
  await expect.poll(saved, { timeout: 10_000 }).toBe(20);
  expect(put.mock.calls.length).toBeLessThan(20);
});

it("lets the very next request read, list, label, sample or erase the log", async () => {
  const { workspace, api, ask } = await localWorkspace();
  const criterion = await newCriterion(workspace, "judge-tpr100-tnr100");
  const labels = `/v1/criteria/${criterion.id}/labels`;
  expect((await api.get(`/v1/logs/${(await ask("1")).id}`)).body.response.content).toBe("Hello");
  const { id } = await ask("2");
  expect((await api.get("/v1/logs")).body.data[0].id).toBe(id);
  await api.create(labels, { labels: [{ request_id: (await ask("3")).id, verdict: "pass" }] });
  await ask("4");
  expect((await api.get(`${labels}/next?limit=10`)).body.data).toHaveLength(3);
  await ask("5");
  const run = { baseline_model: "m", assertions: [{ type: "completed" }], sample_filters: {}, dry_run: true };
  expect((await api.post("/v1/evals", run)).body.sample_count).toBe(5);
  const [secret] = await Promise.all([ask("Erase me"), ask("Keep me")]);
  expect((await api.delete(`/v1/logs/${secret.id}`)).status).toBe(200);
  expect((await storedText(workspace.id)).match(/\w+ me/g)).toEqual(["Keep me"]);
});

it("keeps each project's logs in its own bucket", async () => {
  const { workspace, api, ask } = await localWorkspace();
  await workspace.create("/v1/projects", { id: "prj_eu", name: "EU", region: "eu" });
  await pinScript(workspace, "m", { text: "Hello" }, { region: "eu" });
  await Promise.all([ask("From anywhere"), ask("From Europe", { "x-assay-project": "prj_eu" })]);
  await api.get("/v1/logs");
  expect((await storedText(workspace.id, [env.CONTENT_EU])).match(/From \w+/g)).toEqual(["From Europe"]);
  expect((await storedText(workspace.id, [env.CONTENT_GLOBAL])).match(/From \w+/g)).toEqual(["From anywhere"]);
});

it("names a lost log, leaves none of its text, and tells callers until storage is back", async () => {
  const { workspace, api, ask, put } = await localWorkspace();
  const serverLog = vi.spyOn(console, "error").mockImplementation(() => {});
  put.mockImplementation((...args) => env.CONTENT_GLOBAL.put(...args).then(() => Promise.reject(new Error("Down"))));
  const lost = await ask();
  expect((await api.get(`/v1/logs/${lost.id}`)).status).toBe(404);
  expect(serverLog.mock.calls.join()).toContain(`"log_not_stored","request_id":"${lost.id}"`);
  expect(await ask()).toMatchObject({ log_stored: false });
  expect(await storedText(workspace.id)).toBe("");
  put.mockReset();
  expect(await ask()).not.toHaveProperty("log_stored");
});

it("loses no other log with one whose id is taken", async () => {
  const { workspace, api, ask, put } = await localWorkspace();
  vi.spyOn(console, "error").mockImplementation(() => {});
  const release = stall(put);
  const replies = await Promise.all(range(5).map(() => ask()));
  const { id } = replies[2];
  await env.DB.prepare(
    `insert into logs (workspace_id, id, created_at, project_id, prompt_key, conversation_key, region, content_ref)
     values (?, ?, '', 'prj_other', 0, 0, 'global', '{}')`,
  )
    .bind(workspace.id, id)
    .run();
  release();
  expect((await api.get("/v1/logs?project_id=prj_default")).body.data).toHaveLength(4);
  expect((await storedText(workspace.id)).match(/Hello/g)).toHaveLength(4);
});

it("makes a caller wait for the write once too much text is waiting", async () => {
  const { workspace, api, ask, saved, put } = await localWorkspace();
  await api.patch("/v1/projects/prj_default", { redact_pii: false });
  const text = "x".repeat(MAX_UNSAVED_LOG_CHARS * 0.35);
  await workspace.pin("m", "writer-p50");
  const release = stall(put);
  await ask(text);
  await ask(text);
  put.mockReset();
  const { id } = await ask(text);
  expect(await env.DB.prepare("select count(*) n from logs where id = ?").bind(id).first("n")).toBe(1);
  release();
  await expect.poll(saved, { timeout: 10_000 }).toBe(3);
});
