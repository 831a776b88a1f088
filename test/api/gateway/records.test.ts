import { env } from "cloudflare:workers";
import { afterEach, describe, expect, it, vi } from "vitest";
import { DEFAULT_WORKSPACE_ID } from "../../../src/platform/ids.ts";
import { writesWell } from "../../../src/simulator/marks.ts";
import { expectError, newWorkspace } from "../../support/api.ts";
import { newCriterion, range, runEval, settled } from "../../support/evals.ts";
import { apiUnder, openaiClient, pinScript, user } from "../../support/gateway.ts";
import { storedText } from "../../support/storage.ts";

// What a production call leaves behind, and the settings that decide it.

const HI = { model: "m", messages: user("Hi") };

afterEach(() => vi.restoreAllMocks());

describe("logs", () => {
  it.each([false, true])(
    "has the log ready with the reply, in the project's bucket alone (stream: %s)",
    async (stream) => {
      const api = await newWorkspace({ logging: true });
      await api.create("/v1/projects", { id: "prj_eu", name: "EU", region: "eu" });
      await pinScript(api, "m", { text: "Sent to [EMAIL_1]" }, { region: "eu" });
      const headers = { "X-Assay-Project": "prj_eu", "X-Assay-Tag": "support", "X-Assay-Conversation": "c1" };
      const messages = user("Write to pat@example.com");
      const { data, request_id } = await openaiClient(api, headers)
        .chat.completions.create({ model: "m", messages, stream })
        .withResponse();
      const { id } = stream ? (await Array.fromAsync(data)).at(-1) : data;
      expect(id).toBe(request_id);
      expect((await api.get(`/v1/logs/${id}`)).body).toMatchObject({
        ...{ project_id: "prj_eu", tag: "support", conversation_id: "c1", model: "m", messages, finish_reason: "stop" },
        response: { content: "Sent to pat@example.com" },
      });
      expect(await storedText(api.id, [env.CONTENT_EU])).toContain("Write to pat@");
      expect(await storedText(api.id, [env.CONTENT_US, env.CONTENT_GLOBAL])).not.toContain("pat@");
    },
  );

  it("keeps the parameters that shape an answer, and none that name a user", async () => {
    const api = await newWorkspace({ logging: true });
    await pinScript(api, "m", { text: "Hello" });
    const logOf = async (fields) => {
      const { body } = await api.post("/v1/chat/completions", { model: "m", messages: user("Hi"), ...fields });
      const { params, metadata } = (await api.get(`/v1/logs/${body.id}`)).body;
      return { params, metadata };
    };
    expect(await logOf({})).toEqual({ params: {}, metadata: null });
    const fields = { max_completion_tokens: 9, stop: "END", user: "u1", safety_identifier: "u1", metadata: { a: "b" } };
    expect(await logOf(fields)).toEqual({ params: { max_tokens: 9, stop: "END" }, metadata: { a: "b" } });
  });

  it("answers when the log cannot be stored, and says so to the caller and the operator", async () => {
    const api = await newWorkspace({ logging: true });
    await pinScript(api, "m", { text: "Hello" });
    const serverLog = vi.spyOn(console, "error").mockImplementation(() => {});
    const down = { CONTENT_GLOBAL: { put: () => Promise.reject(new Error("Down")) } };
    const { completions } = openaiClient(apiUnder(down, api.key)).chat;
    expect(await completions.create(HI)).toMatchObject({
      choices: [{ message: { content: "Hello" } }],
      log_stored: false,
    });
    expect((await Array.fromAsync(await completions.create({ ...HI, stream: true }))).at(-1).log_stored).toBe(false);
    expect(serverLog.mock.calls.filter(([line]) => line.includes("log_not_stored"))).toHaveLength(2);
  });
});

it("applies a change of settings to the very next call", async () => {
  const api = await newWorkspace({ logging: true });
  const key = await api.create("/v1/keys", { actor: "app", scopes: ["inference"] });
  const { completions } = openaiClient(apiUnder({}, key.secret)).chat;
  const ask = () => completions.create({ model: "m", messages: user("pat@example.com") });
  await api.patch("/v1/projects/prj_default", { redact_pii: false });
  const server = await pinScript(api, "m", { text: "Old" });
  await ask();
  await api.patch("/v1/workspace", { request_logging: false });
  await ask();
  expect((await api.get("/v1/logs")).body.data).toHaveLength(1);
  await api.patch("/v1/projects/prj_default", { redact_pii: true });
  await ask();
  const sent = (await server.requests()).map(({ body }) => body.messages[0].content);
  expect(sent).toEqual(["pat@example.com", "pat@example.com", "[EMAIL_1]"]);
  await pinScript(api, "m", { text: "New" });
  expect((await ask()).choices[0].message.content).toBe("New");
  await api.delete(`/v1/keys/${key.id}`);
  await expect(ask()).rejects.toMatchObject({ status: 401 });
});

it("meets another isolate's change within ten seconds, but at once for a log or a write", async () => {
  const api = await newWorkspace({ logging: true });
  await pinScript(api, "m", { text: "Hello" });
  const app = apiUnder({}, api.key);
  expect((await app.post("/v1/chat/completions", { ...HI, messages: user("Before") })).status).toBe(200);
  await env.DB.prepare("update workspaces set request_logging = 0 where id = ?").bind(api.id).run();
  await env.DB.prepare("delete from keys where workspace_id = ?").bind(api.id).run();

  const { status, body } = await app.post("/v1/chat/completions", { ...HI, messages: user("After") });
  expect([status, body.log_stored]).toEqual([200, undefined]);
  expect((await storedText(api.id)).match(/Before|After/g)).toEqual(["Before"]);
  expect(await env.DB.prepare("select count(*) n from usage where workspace_id = ?").bind(api.id).first("n")).toBe(2);
  expect((await app.post("/v1/projects", { name: "P" })).status).toBe(401);
  vi.spyOn(Date, "now").mockReturnValue(Date.now() + 10_000);
  expect((await app.post("/v1/chat/completions", HI)).status).toBe(401);
});

it("fails /health while the bucket refuses writes, and otherwise writes at most every five seconds", async () => {
  vi.spyOn(console, "error").mockImplementation(() => {});
  const spied = ["list", "delete", "put"].map((name) => [name, vi.fn((...args) => env.CONTENT_GLOBAL[name](...args))]);
  const bucket = Object.fromEntries(spied);
  const api = await newWorkspace({ logging: true });
  await pinScript(api, "m", { text: "Hello" });
  const app = apiUnder({ CONTENT_GLOBAL: bucket }, api.key);
  bucket.put.mockRejectedValue(new Error("Full"));
  await app.post("/v1/chat/completions", HI);
  expectError(await app.get("/health"), 503, /storage_unavailable.*disk is full/);

  bucket.put.mockReset();
  vi.spyOn(Date, "now").mockReturnValue(Date.now() + 5000);
  for (const _ of range(5)) expect((await app.get("/health")).status).toBe(200);
  expect(bucket.put).toHaveBeenCalledOnce();
  expect((await env.CONTENT_GLOBAL.list({ prefix: `${DEFAULT_WORKSPACE_ID}/health/` })).objects).toEqual([]);
});

describe("usage", () => {
  const NONE = { calls: 0, input_tokens: 0, output_tokens: 0, cost_usd: 0, unpriced_calls: 0, priced_cost_usd: 0 };

  it("totals production apart from evals, and never passes off an unknown cost as known", async () => {
    const api = await newWorkspace();
    await api.create("/v1/projects", { id: "prj_b", name: "B" });
    await pinScript(api, "m", { text: "Hello" }, { price: { input: 1e5, output: 1e6 } });
    await pinScript(api, "unpriced", { text: "Hello" });
    await Promise.all([1, 2].map(() => api.post("/v1/chat/completions", HI)));
    await api.post("/v1/chat/completions", { ...HI, model: "unpriced" }, { "x-assay-project": "prj_b" });
    await env.DB.prepare(
      "insert into usage values (?1, ?1, 'prj_default', '2026-03-01T12:00:00.000Z', 'evr_a', 'm', 5, 50, 5, 10)",
    )
      .bind(api.id)
      .run();
    const usage = async (query = "") => (await api.get(`/v1/usage${query}`)).body;
    const run = { calls: 5, input_tokens: 50, output_tokens: 5, cost_usd: 10 };
    expect(await usage()).toMatchObject({
      production: {
        calls: 3,
        input_tokens: 90,
        output_tokens: 36,
        cost_usd: null,
        unpriced_calls: 1,
        priced_cost_usd: 30,
      },
      eval: run,
      by_run: [{ eval_run_id: "evr_a", ...run }],
      by_model: [
        { model: "m", calls: 7, cost_usd: 40 },
        { model: "unpriced", calls: 1, cost_usd: null },
      ],
    });
    expect((await usage("?project_id=prj_default")).production).toMatchObject({ calls: 2, cost_usd: 30 });
    expect(await usage("?since=2026-03-01&until=2026-03-02")).toMatchObject({ production: NONE, eval: run });
    expect((await usage("?until=2026-03-01T13:00:00%2B01:00")).eval).toEqual(NONE);
    expect((await (await newWorkspace()).get("/v1/usage")).body.production).toEqual(NONE);
    expectError(await api.get("/v1/usage?since=yesterday"), 400, /ISO 8601/);
    expectError(await api.get("/v1/usage?since=2026-03-02&until=2026-03-01"), 400, /before since/);
    expectError(await api.get("/v1/usage?project_id=prj_nope"), 404, /no project/);
  });

  it("counts a model that broke off as unpriced, beside the one that then answered", async () => {
    const api = await newWorkspace();
    await pinScript(api, "first", { text: "Half an answer", cutAfter: 2 });
    await pinScript(api, "second", { text: "Hello" }, { price: { input: 1, output: 1 } });
    const policy = await api.create("/v1/routing_policies", { models: ["first", "second"] });
    await api.patch("/v1/projects/prj_default", { routing_policy_id: policy.id });
    expect((await api.post("/v1/chat/completions", { ...HI, model: "auto" })).body.model).toBe("second");
    expect((await api.get("/v1/usage")).body.production).toMatchObject({ calls: 2, unpriced_calls: 1 });
  });

  it("saves usage unasked, and after a failure reports it and loses nothing", async () => {
    const api = await newWorkspace();
    await pinScript(api, "m", { text: "Hello" });
    const serverLog = vi.spyOn(console, "error").mockImplementation(() => {});
    await env.DB.exec("create trigger usage_down before insert on usage begin select raise(abort, 'Down'); end");
    try {
      expect((await api.post("/v1/chat/completions", HI)).status).toBe(200);
      expect(serverLog.mock.calls.join()).toContain("usage_not_saved");
    } finally {
      await env.DB.exec("drop trigger usage_down");
    }
    await api.post("/v1/chat/completions", HI);
    const saved = () => env.DB.prepare("select count(*) n from usage where workspace_id = ?").bind(api.id).first("n");
    expect(await saved()).toBe(2);
  });
});

it("turns live traffic into labels, a calibrated judge and a certified run", async () => {
  const api = await newWorkspace({ logging: true });
  await api.pin("current", "writer-p50");
  await api.pin("next", "writer-p100");
  const { completions } = openaiClient(api, { "X-Assay-Tag": "support" }).chat;
  await Promise.all(range(60).map((n) => completions.create({ model: "current", messages: user(`Question ${n}?`) })));

  const { id } = await newCriterion(api, "judge-tpr100-tnr100", { population: "support" });
  const unlabelled = (await api.get(`/v1/criteria/${id}/labels/next?limit=60`)).body.data;
  const labels = unlabelled.map(({ request_id, messages }) => ({
    request_id,
    verdict: writesWell(50, messages[0].content) ? "pass" : "fail",
  }));
  await api.create(`/v1/criteria/${id}/labels`, { labels });
  const { body: criterion } = await api.post(`/v1/criteria/${id}/calibrate?wait=30`);
  expect(criterion).toMatchObject({ trust: "trusted", calibration: { tpr: 1, tnr: 1 } });

  const arms = { baseline_model: "__stored__", candidate_models: ["next"] };
  const run = await runEval(api, { ...arms, criterion_id: id, sample_filters: { tag: "support" } });
  expect(run).toMatchObject({ status: "DONE", certified: true, sample_count: 60 });
  expect((await api.get(`/v1/evals/${run.id}/gate`)).status).toBe(200);
  expect((await api.get("/v1/logs")).body.data).toHaveLength(60);
  expect((await api.get("/v1/usage")).body).toMatchObject({
    production: { calls: 60 },
    by_run: [
      { eval_run_id: run.id, calls: 180 },
      { eval_run_id: criterion.calibration_run_id, calls: 60 },
    ],
  });
});

it("lets a pin raise a run's default output limit and a judge's, but not one that the run chose", async () => {
  const api = await newWorkspace();
  const params = { max_tokens: 64_000 };
  const [plain, raised] = [
    await pinScript(api, "plain", { text: "A" }),
    await pinScript(api, "raised", { text: "A" }, { params }),
  ];
  const judge = await pinScript(api, "judge", { text: '{"reason": "Fine.", "verdict": "pass"}' }, { params });
  const criterion = await api.create("/v1/criteria", {
    name: "fine",
    judge_model: "judge",
    judge_prompt: "Is it fine?",
  });
  const sample_filters = { dataset_id: (await api.upload([{ input: "Hi" }])).id };
  const body = { baseline_model: "plain", candidate_models: ["raised"], criterion_id: criterion.id, sample_filters };
  async function limitsOf(choices) {
    await settled(api, (await api.create("/v1/evals", { ...body, ...choices })).id);
    return Promise.all([plain, raised, judge].map(async (server) => (await server.last()).body.max_tokens));
  }
  expect(await limitsOf({})).toEqual([32_000, 64_000, 64_000]);
  expect(await limitsOf({ max_output_tokens: 4096 })).toEqual([4096, 4096, 64_000]);
});
