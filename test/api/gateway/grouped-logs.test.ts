import { env } from "cloudflare:workers";
import { afterEach, expect, it, vi } from "vitest";
import { newWorkspace } from "../../support/api.ts";
import { newCriterion, range } from "../../support/evals.ts";
import { apiUnder, pinScript, user } from "../../support/gateway.ts";
import { storedText } from "../../support/storage.ts";

// A log is written before its reply ends, with those of the calls that end meanwhile.

afterEach(() => vi.restoreAllMocks());

/** `put` stands between the Worker and its global bucket. */
async function watchedWorkspace() {
  const workspace = await newWorkspace({ logging: true });
  const server = await pinScript(workspace, "m", { text: "Hello" });
  const bucket = env.CONTENT_GLOBAL;
  const passedOn = ["get", "list", "delete", "put"].map((name) => [name, vi.fn((...args) => bucket[name](...args))]);
  const CONTENT_GLOBAL = Object.fromEntries(passedOn);
  const api = apiUnder({ CONTENT_GLOBAL }, workspace.key);
  const ask = async (text = "Hi", headers = {}) =>
    (await api.post("/v1/chat/completions", { model: "m", messages: user(text) }, headers)).body;
  const saved = () =>
    env.DB.prepare("select count(*) n from logs where workspace_id = ?").bind(workspace.id).first("n");
  return { workspace, server, api, ask, saved, put: CONTENT_GLOBAL.put };
}

/** Makes `count` calls, and holds back the bucket's writes until the model has answered them all. */
async function askTogether({ ask, server, put }, count, meanwhile = async () => {}) {
  const { promise, resolve } = Promise.withResolvers();
  const write = put.getMockImplementation();
  put.mockImplementation((...args) => promise.then(() => write(...args)));
  const replies = [];
  const asked = Promise.all(range(count).map(async (n) => replies.push(await ask(`Question ${n}`))));
  await expect.poll(async () => (await server.requests()).length, { timeout: 10_000 }).toBe(count);
  await scheduler.wait(200);
  await meanwhile(replies);
  resolve();
  await asked;
  return replies;
}

it("answers only once it has written, and writes in groups", async () => {
  const watched = await watchedWorkspace();
  await askTogether(watched, 20, async (replies) => expect(replies).toEqual([]));
  expect(await watched.saved()).toBe(20);
  expect((await watched.api.get("/v1/usage")).body.production.calls).toBe(20);
  expect(watched.put.mock.calls.length).toBeLessThan(20);
});

it("lets the very next request read, list, label, sample or erase the log", async () => {
  const { workspace, api, ask } = await watchedWorkspace();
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
  const { workspace, api, ask } = await watchedWorkspace();
  await workspace.create("/v1/projects", { id: "prj_eu", name: "EU", region: "eu" });
  await pinScript(workspace, "m", { text: "Hello" }, { region: "eu" });
  await Promise.all([ask("From anywhere"), ask("From Europe", { "x-assay-project": "prj_eu" })]);
  await api.get("/v1/logs");
  expect((await storedText(workspace.id, [env.CONTENT_EU])).match(/From \w+/g)).toEqual(["From Europe"]);
  expect((await storedText(workspace.id, [env.CONTENT_GLOBAL])).match(/From \w+/g)).toEqual(["From anywhere"]);
});

it("tells the caller of a lost log, leaves none of its text, and still counts the call", async () => {
  const { workspace, api, ask, put } = await watchedWorkspace();
  const serverLog = vi.spyOn(console, "error").mockImplementation(() => {});
  put.mockImplementation((...args) => env.CONTENT_GLOBAL.put(...args).then(() => Promise.reject(new Error("Down"))));
  const lost = await ask();
  expect(lost).toMatchObject({ log_stored: false });
  expect((await api.get(`/v1/logs/${lost.id}`)).status).toBe(404);
  expect(serverLog.mock.calls.join()).toContain(`"log_not_stored","request_id":"${lost.id}"`);
  expect(await storedText(workspace.id)).toBe("");
  put.mockReset();
  expect(await ask()).not.toHaveProperty("log_stored");
  expect((await api.get("/v1/usage")).body.production.calls).toBe(2);
});

it("loses no other log with one that cannot be stored", async () => {
  const watched = await watchedWorkspace();
  vi.spyOn(console, "error").mockImplementation(() => {});
  watched.put.mockImplementation((key, text) =>
    text.includes("Question 6") ? Promise.reject(new Error("Refused")) : env.CONTENT_GLOBAL.put(key, text),
  );
  const replies = await askTogether(watched, 8);
  expect(replies.filter((reply) => reply.log_stored === false)).toHaveLength(1);
  expect(await watched.saved()).toBe(7);
  expect((await storedText(watched.workspace.id)).match(/Hello/g)).toHaveLength(7);
});
