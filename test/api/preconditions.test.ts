import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { routes } from "../../src/api/routes.ts";
import { expectError, newWorkspace, providerUrl, root } from "../support/api.ts";
import { range } from "../support/evals.ts";

const PIN = { provider: "openai_compatible", base_url: providerUrl, upstream_model: "echo" };
const JUDGE = { name: "Judge", judge_prompt: "Right?", judge_model: "echo" };
const SUITE = { name: "Suite", dataset_id: "ds_a", models: ["echo"], metrics: ["exact_match"] };

async function furnishedWorkspace() {
  const api = await newWorkspace();
  await api.pin("echo", "echo");
  await api.pin("priced", "echo", { price: { input: 0.1, output: 2 }, params: { temperature: 0.5 }, api_key: "k" });
  await api.upload([{ input: "a", expected: "a" }], { id: "ds_a" });
  await api.create("/v1/criteria", { ...JUDGE, id: "crt_a" });
  await api.create("/v1/evals/suites", { ...SUITE, id: "evs_a", promote_if: { exact_match: { min: 0.8 } } });
  await api.create("/v1/templates", { id: "tpl_a", name: "Template", prompt: "One" });
  return api;
}

it("declares If-Match on every edit, and Idempotency-Key on every create", () => {
  const lacking = (header, isWanted) =>
    Object.values(routes)
      .flat()
      .filter((route) => isWanted(route) && !(header in route.headers.shape))
      .map(({ path }) => path);
  expect(lacking("if-match", ({ method }) => method === "put" || method === "patch")).toEqual([]);
  // A run has one report, so asking again gives the same.
  expect(lacking("idempotency-key", ({ status }) => status === 201)).toEqual(["/v1/evals/runs/{id}/report"]);
});

describe("If-Match", () => {
  const rename = (n) => ({ name: `Name ${n}` });
  it.each([
    ["PATCH", "/v1/projects/prj_default", "", rename],
    ["PATCH", "/v1/criteria/crt_a", "", rename],
    ["PATCH", "/v1/evals/suites/evs_a", "", rename],
    ["PUT", "/v1/models/priced", "", (n) => ({ ...PIN, upstream_model: `echo-ms${n}` })],
    ["POST", "/v1/templates/tpl_a", "/versions", (n) => ({ prompt: `Prompt ${n}` })],
  ])("lets one of several writers %s %s", async (method, path, suffix, change) => {
    const api = await furnishedWorkspace();
    const write = (n, etag) => api.send(method)(path + suffix, change(n), { "if-match": etag });
    const etag = (await api.get(path)).headers.get("etag");
    const replies = await Promise.all(range(4).map((n) => write(n, etag)));
    expect(replies.map(({ status }) => status === 412).sort()).toEqual([false, true, true, true]);
    const winner = replies.find(({ status }) => status < 300);
    expectError(await write(5, etag), 412, /precondition_failed.*changed since you read it/);

    const current = await api.get(path);
    expect(current.body).toEqual(winner.body);
    expect(current.headers.get("etag")).toBe(winner.headers.get("etag"));
    expect((await write(6, `"other", W/${current.headers.get("etag")}`)).status).toBe(winner.status);
    expect((await write(7, "*")).status).toBe(winner.status);
  });

  it("does not publish a version that someone else has added since", async () => {
    const api = await furnishedWorkspace();
    await api.patch("/v1/projects/prj_default", { dual_control: false });
    const path = "/v1/templates/tpl_a";
    const tag = async () => ({ "if-match": (await api.get(path)).headers.get("etag") });
    const seen = await tag();
    await api.create(`${path}/versions`, { prompt: "Two" });
    expectError(await api.post(`${path}/publish`, {}, seen), 412, /changed since you read it/);
    expect((await api.post(`${path}/publish`, {}, await tag())).body.published_version).toBe(2);
  });

  it("guards the workspace and a delete, and never matches what does not exist", async () => {
    const api = await furnishedWorkspace();
    const tagOf = async (path) => ({ "if-match": (await api.get(path)).headers.get("etag") });
    const [workspace, suite] = [await tagOf("/v1/workspace"), await tagOf("/v1/evals/suites/evs_a")];
    expect((await api.patch("/v1/workspace", { request_logging: true }, workspace)).status).toBe(200);
    expect((await api.patch("/v1/workspace", { request_logging: false }, workspace)).status).toBe(412);

    const path = "/v1/evals/suites/evs_a";
    await api.patch(path, { name: "Renamed" });
    expect((await api.delete(path, undefined, suite)).status).toBe(412);
    expect((await api.delete(path, undefined, await tagOf(path))).status).toBe(200);
    expect((await api.put("/v1/models/new", PIN, { "if-match": "*" })).status).toBe(412);
  });
});

describe("Idempotency-Key", () => {
  const once = { "idempotency-key": "once" };

  it.each([
    ["/v1/projects", { name: "Project" }],
    ["/v1/keys", { actor: "ci", scopes: ["evals:read"] }],
    ["/v1/criteria", JUDGE],
    ["/v1/evals/suites", { ...SUITE, id: "evs_chosen" }],
    ["/v1/templates", { name: "Template", prompt: "One" }],
    ["/v1/templates/tpl_a/versions", { prompt: "Two" }],
    ["/v1/routing_policies", { models: ["echo"] }],
  ])("creates once at %s, however often and at once it is sent", async (path, body) => {
    const api = await furnishedWorkspace();
    const before = (await api.get(path)).body.data.length;
    const replies = await Promise.all(range(3).map(() => api.post(path, body, once)));
    replies.push(await api.post(path, body, once));
    for (const reply of replies) expect([reply.status, reply.body]).toEqual([201, replies[0].body]);
    expect((await api.get(path)).body.data).toHaveLength(before + 1);
  });

  it("refuses another request, and is not spent by a refused one or by another caller", async () => {
    const api = await newWorkspace();
    expect((await api.post("/v1/templates", { name: "A", prompt: "{{" }, once)).status).toBe(400);
    const first = await api.post("/v1/templates", { name: "A", prompt: "One" }, once);
    expectError(await api.post("/v1/templates", { name: "B", prompt: "One" }, once), 409, first.body.id);
    const other = await api.as("other", ["evals:write"]);
    expect((await other.post("/v1/templates", { name: "B", prompt: "One" }, once)).status).toBe(201);

    await env.DB.prepare("update idempotency_keys set expires_at = '2000' where workspace_id = ?").bind(api.id).run();
    expect((await api.post("/v1/templates", { name: "B", prompt: "One" }, once)).status).toBe(201);
  });

  it("imports once, though the rows have no ids of their own", async () => {
    const api = await newWorkspace({ logging: true });
    const rows = [{ messages: [{ role: "user", content: "Hello" }], response: "Hi" }];
    const replies = await Promise.all(range(3).map(() => api.post("/v1/logs/import", { rows }, once)));
    for (const reply of replies) expect([reply.status, reply.body]).toEqual([201, replies[0].body]);
    expect((await api.get("/v1/logs")).body.data).toHaveLength(1);
  });

  it("knows an upload by its cases", async () => {
    const api = await newWorkspace();
    const upload = (input) => {
      const form = new FormData();
      form.set("file", new File([JSON.stringify({ input })], "cases.jsonl"));
      return api.post("/v1/evals/datasets", form, once);
    };
    const first = await upload("a");
    expect((await upload("a")).body).toEqual(first.body);
    expectError(await upload("b"), 409, /another request/);
    expect((await api.get("/v1/evals/datasets")).body.data).toHaveLength(1);
  });

  it("replays a new workspace's secret, but does not store it readably", async () => {
    const headers = { "idempotency-key": crypto.randomUUID() };
    const { body } = await root.post("/v1/workspaces", { name: "Once" }, headers);
    expect((await root.post("/v1/workspaces", { name: "Once" }, headers)).body).toEqual(body);
    const stored = await env.DB.prepare("select reply from idempotency_keys where subject = ?").bind(body.id).first();
    expect(stored.reply + Buffer.from(stored.reply, "base64url")).not.toContain(body.key);
  });
});
