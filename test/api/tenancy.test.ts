import { describe, expect, it } from "vitest";
import { z } from "zod";
import { InputError, validateBody } from "../../src/core/input.ts";
import { client, expectError, newWorkspace, root } from "../support/api.ts";

describe("keys", () => {
  it("shows a secret once, and refuses a revoked key's writes at once", async () => {
    const api = await newWorkspace();
    const key = await api.create("/v1/keys", { actor: "ci", scopes: ["admin"] });
    expect((await client(key.secret).get("/v1/workspace")).body.caller.actor).toBe("ci");
    expect((await api.get("/v1/keys")).text).not.toContain(key.secret);
    expect((await api.delete(`/v1/keys/${key.id}`)).status).toBe(200);
    expectError(await client(key.secret).post("/v1/projects", { name: "Late" }), 401, /revoked/);
    expectError(await api.get(`/v1/keys/${key.id}`), 404, /no key/);
  });
});

describe("projects", () => {
  it("has safe defaults, a fixed region, and ids that are unique per workspace", async () => {
    const [api, other] = [await newWorkspace(), await newWorkspace()];
    const body = { id: "prj_legal", name: "Legal", region: "eu" };
    const defaults = { evals_required: false, dual_control: true, redact_pii: true };
    expect(await api.create("/v1/projects", body)).toMatchObject({ ...body, ...defaults });
    await other.create("/v1/projects", body);
    expectError(await api.post("/v1/projects", body), 409, /prj_legal is taken/);
    expectError(await api.patch("/v1/projects/prj_legal", { region: "us" }), 400, /never changes/);
    const changed = await api.patch("/v1/projects/prj_legal", { dual_control: false });
    expect(changed.body).toMatchObject({ ...body, ...defaults, dual_control: false });
  });

  it("pages newest first", async () => {
    const api = await newWorkspace();
    for (const id of ["prj_a", "prj_b"]) await api.create("/v1/projects", { id, name: id });
    const first = (await api.get("/v1/projects?limit=2")).body;
    const second = (await api.get(`/v1/projects?limit=2&cursor=${first.next_cursor}`)).body;
    expect([...first.data, ...second.data].map(({ id }) => id)).toEqual(["prj_b", "prj_a", "prj_default"]);
    expect(second.next_cursor).toBeNull();
  });
});

describe("bad input", () => {
  it.each([
    [{ nmae: "x" }, 400, /Unknown field nmae/],
    [{}, 400, /name is required/],
    [{ name: "x", id: "legal" }, 400, /id: Must be prj_/],
    ["{", 400, /not valid UTF-8 JSON/],
    [`${"[".repeat(100)}${"]".repeat(100)}`, 400, /64 levels/],
    [{ name: "x".repeat(2 ** 20) }, 413, /over 1 MB/],
  ])("names the cause (%#)", async (body, status, message) => {
    expectError(await (await newWorkspace()).post("/v1/projects", body), status, message);
  });

  it("refuses a body that is small as text and vast once parsed, on any route", async () => {
    const api = await newWorkspace();
    const chat = (messages) => api.post("/v1/chat/completions", { model: "m", messages });
    const logs = (messages) => api.post("/v1/logs/import", { rows: [{ messages, response: "a" }] });
    expectError(await chat(Array(150_000).fill({})), 400, /messages/);
    expectError(await chat(Array(20_001).fill({ role: "user", content: "" })), 400, /up to 20000/);
    expectError(await logs(Array(150_000).fill({})), 400, /messages\[0\].role/);
    expectError(await logs(Array(200_000).fill({ role: "user" })), 400, /no content/);
    expectError(await logs(Array(500_000).fill(0)), 413, /500,000 JSON values/);
    expectError(await api.post("/v1/logs/import", "[".repeat(15 * 2 ** 20)), 400, /64 levels/);
  });

  it("refuses a list of more faults than a call can take as arguments", () => {
    const schema = z.object({ names: z.array(z.string().min(1)) });
    expect(() => validateBody(schema, { names: Array(200_000).fill("") })).toThrow(InputError);
  });

  it("takes null for a field left out throughout a large body", async () => {
    const api = await newWorkspace({ logging: true });
    const messages = Array(5000).fill({ role: "user", content: "[[[", tool_call_id: null });
    expect((await api.post("/v1/logs/import", { rows: [{ messages, response: "a" }] })).body.imported).toBe(1);
  });

  it("refuses unknown, repeated and empty query parameters", async () => {
    const api = await newWorkspace();
    expectError(await api.get("/v1/projects?limt=1"), 400, /Unknown query parameter limt/);
    expectError(await api.get("/v1/projects?limit=1&limit=2"), 400, /twice/);
    expectError(await api.get("/v1/projects?limit="), 400, /limit/);
    expectError(await api.get("/v1/nothing"), 404, /no route/);
  });
});

it("serves its OpenAPI document without a key", async () => {
  const { body } = await client().get("/openapi.json");
  expect(body.components.schemas.Project.properties.region.enum).toEqual(["global", "eu", "us"]);
  expect(body.paths["/health"].get.security).toEqual([]);
  const { schema } = body.paths["/health"].get.responses[200].content["application/json"];
  expect((await client().get("/health")).body).toEqual({ status: schema.properties.status.const });
});

it("describes null where a field allows it, and patterns as JavaScript reads them", async () => {
  const { schemas } = (await client().get("/openapi.json")).body.components;
  expect(schemas.Results.type).toBe("object");
  expect(schemas.Run.properties.results.anyOf).toContainEqual({ type: "null" });
  expect("A name").toMatch(new RegExp(schemas.NewRun.properties.name.pattern, "u"));
});

it("lists workspaces for the root key, newest first and without their keys", async () => {
  const [older, newer] = [await newWorkspace(), await newWorkspace()];
  const listed = [];
  for (let cursor = ""; !listed.some(({ id }) => id === older.id); ) {
    const { data, next_cursor } = (await root.get(`/v1/workspaces?limit=1&cursor=${cursor}`)).body;
    listed.push(...data);
    cursor = next_cursor;
  }
  const shown = listed.filter(({ id }) => id === newer.id);
  expect(shown).toEqual([(await root.get(`/v1/workspaces/${newer.id}`)).body]);
  expect(JSON.stringify(shown)).not.toContain(newer.key);
  expectError(await root.get("/v1/workspaces/ws_unknown"), 404, /not_found/);
});
