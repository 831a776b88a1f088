import { env } from "cloudflare:workers";
import { describe, expect, it } from "vitest";
import { pinIdentity } from "../../../src/core/run/model-pin.ts";
import { complete } from "../../../src/gateway/complete.ts";
import { keyFor, loadCredentials } from "../../../src/gateway/pins.ts";
import { findPins, resolveRoute } from "../../../src/gateway/routing.ts";
import { tenantOf } from "../../../src/platform/tenant.ts";
import { expectError, newWorkspace, providerUrl } from "../../support/api.ts";
import { user } from "../../support/gateway.ts";

const LOCAL = { provider: "openai_compatible", upstream_model: "echo", base_url: providerUrl };
const project = (changes = {}) => ({ id: "prj_default", region: "global", routing_policy_id: null, ...changes });

describe("models", () => {
  it("pins, lists, re-pins and deletes, and shows the key nowhere", async () => {
    const api = await newWorkspace();
    const pinned = await api.put("/v1/models/gpt", { ...LOCAL, base_url: `${providerUrl}/`, api_key: "open-sesame" });
    const defaults = { region: "global", price: null, params: {}, timeout_seconds: 120 };
    expect(pinned.body).toMatchObject({ ...LOCAL, ...defaults, id: "gpt", name: "gpt", has_api_key: true });
    const stored = await env.DB.prepare("select * from models where workspace_id = ?").bind(api.id).all();
    const listed = await api.get("/v1/models");
    expect(listed.body.data).toEqual([pinned.body]);
    expect(listed.text + JSON.stringify(stored)).not.toContain("open-sesame");
    expectError(await (await newWorkspace()).get("/v1/models/gpt"), 404, /no model/);

    const repinned = await api.put("/v1/models/gpt", { ...LOCAL, upstream_model: "other" });
    expect(repinned.body).toMatchObject({ upstream_model: "other", created_at: pinned.body.created_at });
    expect((await api.delete("/v1/models/gpt")).status).toBe(200);
    expectError(await api.get("/v1/models/gpt"), 404, /no model/);
  });

  it.each([
    ["auto", {}, /reserved/],
    ["__stored__", {}, /reserved/],
    ["openai%2Fgpt", {}, /name: Must be up to 100/],
    ["m", { base_url: undefined }, /base_url/],
    ["m", { base_url: "nowhere" }, /http or https/],
    ["m", { base_url: providerUrl.replace("http", "ftp") }, /http or https/],
    ["m", { base_url: `${providerUrl}?key=1` }, /no query/],
    ["m", { base_url: providerUrl.replace("//", "//name:word@") }, /password/],
    ["m", { base_url: `${providerUrl}/chat/completions` }, /Assay adds/],
    ["m", { api_key: "two\nlines" }, /ASCII/],
    ["m", { params: { store: true } }, /not to store/],
    ["m", { params: { messages: [] } }, /params.messages: Cannot be pinned/],
    ["m", { params: { stop: "x".repeat(20_000) } }, /16 KB/],
    ["m", { timeout_seconds: 601 }, /timeout_seconds/],
    ["m", { provider: "gemini", upstream_model: "a:b#" }, /Gemini model/],
  ])("refuses a bad pin (%#)", async (name, changes, message) => {
    const api = await newWorkspace();
    expectError(await api.put(`/v1/models/${name}`, { ...LOCAL, ...changes }), 400, message);
    expect((await api.get("/v1/models")).body.data).toEqual([]);
  });
});

describe("credentials", () => {
  it("gives a frozen pin today's key, but only while the model points to the same place", async () => {
    const api = await newWorkspace();
    const tenant = tenantOf(env, api.id);
    await api.pin("m", "echo", { api_key: "first" });
    const frozen = (await findPins(tenant, ["m", "missing"])).get("m");
    const keyAfter = async (settings) => {
      await api.pin("m", "newer", settings);
      return keyFor(await loadCredentials(tenant, [frozen]), frozen);
    };
    expect(await keyAfter({})).toBe("first");
    expect(await keyAfter({ api_key: "second" })).toBe("second");
    expect(await keyAfter({ api_key: null })).toBeUndefined();
    for (const elsewhere of [{ base_url: `${providerUrl}/b` }, { provider: "anthropic" }]) {
      expect(await keyAfter({ ...elsewhere, api_key: "third" })).toBeUndefined();
      expect(await keyAfter({})).toBeUndefined();
      expect((await api.get("/v1/models/m")).body.has_api_key).toBe(false);
    }
  });

  it("lends the server's keys only to the default workspace, and only for their maker's address", async () => {
    const withKey = { ...env, OPENAI_API_KEY: "the-server's" };
    const home = tenantOf(withKey, "ws_default");
    const { pins } = await resolveRoute(home, project(), "openai/gpt-x");
    expect(pins).toMatchObject([{ name: "openai/gpt-x", provider: "openai", upstream_model: "gpt-x", base_url: null }]);
    const credentials = await loadCredentials(home, pins);
    expect(keyFor(credentials, pins[0])).toBe("the-server's");
    expect(keyFor(credentials, { ...pins[0], base_url: providerUrl })).toBeUndefined();
    await expect(resolveRoute(home, project(), "gemini/x")).rejects.toThrow(/set GEMINI_API_KEY/);
    await expect(resolveRoute(home, project({ region: "eu" }), "openai/gpt-x")).rejects.toThrow(/only models in/);
    const guest = tenantOf(withKey, (await newWorkspace()).id);
    await expect(resolveRoute(guest, project(), "openai/gpt-x")).rejects.toThrow(/no model/);
    expect((await loadCredentials(guest, pins)).size).toBe(0);
  });

  it("does not so much as admit a call to a maker without a key", async () => {
    const pin = { name: "gpt", provider: "openai", upstream_model: "x", base_url: null, params: {} };
    const admit = () => Promise.reject(new Error("admitted"));
    const call = { route: [pin], credentials: new Map(), redaction: null, request: { messages: user("Hi") }, admit };
    await expect(complete(call)).rejects.toMatchObject({ kind: "fatal", code: "missing_key" });
  });
});

describe("routing", () => {
  async function withModels() {
    const api = await newWorkspace();
    await api.create("/v1/projects", { id: "prj_eu", name: "EU", region: "eu" });
    await api.pin("unpriced", "echo", { region: "eu" });
    await api.pin("dear", "echo", { region: "eu", price: { input: 5, output: 20 } });
    await api.pin("cheap", "echo", { region: "us", price: { input: 1, output: 2 } });
    return api;
  }

  it.each([
    ["global", "ordered", ["unpriced", "dear", "cheap"]],
    ["global", "cheapest", ["cheap", "dear", "unpriced"]],
    ["eu", "cheapest", ["dear", "unpriced"]],
  ])("orders a policy's models in region %s by %s", async (region, strategy, expected) => {
    const api = await withModels();
    const project_id = region === "eu" ? "prj_eu" : "prj_default";
    const policy = await api.create("/v1/routing_policies", {
      project_id,
      strategy,
      models: ["unpriced", "dear", "cheap"],
    });
    expect((await api.get(`/v1/routing_policies?project_id=${project_id}`)).body.data).toEqual([policy]);
    const options = { policyId: policy.id };
    const route = await resolveRoute(tenantOf(env, api.id), project({ id: project_id, region }), "auto", options);
    expect([route.policyId, route.pins.map(({ name }) => name)]).toEqual([policy.id, expected]);
  });

  it("checks the models that a policy or a project names", async () => {
    const api = await withModels();
    const policy = (body) => api.post("/v1/routing_policies", body);
    const change = (body) => api.patch("/v1/projects/prj_eu", body);
    expectError(await policy({ models: ["dear", "nope"] }), 404, /no model "nope"/);
    expectError(await policy({ models: ["dear", "dear"] }), 400, /once/);
    expectError(await policy({ models: ["cheap"], project_id: "prj_eu" }), 400, /residency_violation/);
    await policy({ id: "rtp_a", models: ["dear"] });
    expectError(await policy({ id: "rtp_a", models: ["cheap"] }), 409, /taken/);
    expectError(await change({ routing_policy_id: "rtp_a" }), 400, /belongs to project prj_default/);
    expectError(await change({ routing_policy_id: "rtp_b" }), 404, /no routing policy/);
    expectError(await change({ judge_model: "auto" }), 400, /never auto/);
    expectError(await change({ judge_model: "cheap" }), 400, /residency_violation: .*cheap is in us/);
    expectError(await api.post("/v1/projects", { name: "New", judge_model: "nope" }), 404, /no model/);
  });

  it("keeps a model that a project relies on", async () => {
    const api = await withModels();
    await api.create("/v1/routing_policies", { id: "rtp_a", models: ["dear"] });
    await api.patch("/v1/projects/prj_default", { routing_policy_id: "rtp_a", judge_model: "cheap" });
    for (const name of ["dear", "cheap"]) expectError(await api.delete(`/v1/models/${name}`), 409, /prj_default uses/);
    await api.patch("/v1/projects/prj_default", { routing_policy_id: null, judge_model: null });
    for (const name of ["dear", "cheap"]) expect((await api.delete(`/v1/models/${name}`)).status).toBe(200);
  });
});

it("calls OpenAI's Responses API for new pins, and leaves older ones and their fingerprints as they were", async () => {
  const api = await newWorkspace();
  const settings = { provider: "openai", upstream_model: "gpt", api_key: "sk" };
  const pin = async (more = {}) => (await api.put("/v1/models/m", { ...settings, ...more })).body;
  const identity = { provider: "openai", upstream_model: "gpt", base_url: null, params: {} };
  expect(pinIdentity(await pin())).toStrictEqual({ ...identity, api: "responses" });
  expect(pinIdentity(await pin({ api: "chat", stream: false }))).toStrictEqual(identity);
  expect(await pin()).toMatchObject({ api: "responses" });

  await env.DB.prepare("update models set api = null where workspace_id = ?").bind(api.id).run();
  expect(pinIdentity(await pin({ api_key: "rotated" }))).toStrictEqual(identity);
  expect(await pin({ upstream_model: "newer" })).toMatchObject({ api: "responses" });
  expect(await pin({ base_url: "http://localhost:1/v1" })).not.toHaveProperty("api");
  expect((await pin({ provider: "gemini", api: "chat" })).error.param).toBe("api");
});
