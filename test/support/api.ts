import { env, exports } from "cloudflare:workers";
import { expect, inject } from "vitest";

export const providerUrl = inject("providerUrl");

/** Calls the Worker with one key. Each verb resolves to `{status, headers, text, body}`. */
export function client(key, worker = exports.default) {
  const fetch = (path, init = {}) =>
    worker.fetch(`http://assay.test${path}`, {
      ...init,
      headers: { ...(key && { authorization: `Bearer ${key}` }), ...init.headers },
    });
  const send = (method) => async (path, payload?, headers?) => {
    const isRaw = payload === undefined || typeof payload === "string" || payload instanceof FormData;
    const response = await fetch(path, { method, headers, body: isRaw ? payload : JSON.stringify(payload) });
    const text = new TextDecoder().decode(await response.arrayBuffer());
    const isJson = response.headers.get("content-type")?.includes("json");
    return { status: response.status, headers: response.headers, text, body: isJson ? JSON.parse(text) : undefined };
  };
  const post = send("POST");
  return {
    key,
    fetch,
    send,
    post,
    get: send("GET"),
    put: send("PUT"),
    patch: send("PATCH"),
    delete: send("DELETE"),
    /** Posts, expects a 201, and gives the new object. */
    async create(path, payload?) {
      const response = await post(path, payload);
      expect(response.status, response.text).toBe(201);
      return response.body;
    },
  };
}

export const root = client(env.ASSAY_ADMIN_KEY);

/** The admin's client of a new, empty workspace. */
export async function newWorkspace({ logging = false } = {}) {
  const { id, key } = await root.create("/v1/workspaces", { name: "Test" });
  const api = client(key);
  if (logging) await api.patch("/v1/workspace", { request_logging: true });
  return {
    ...api,
    id,
    /** A client for another actor in this workspace. */
    as: async (actor, scopes) => client((await api.create("/v1/keys", { actor, scopes })).secret),
    /** Pins `name` to one of the simulated server's models. */
    async pin(name, upstream_model, extra = {}) {
      const pin = { provider: "openai_compatible", base_url: providerUrl, upstream_model, ...extra };
      const response = await api.put(`/v1/models/${name}`, pin);
      expect(response.status, response.text).toBe(200);
    },
    /** Uploads rows as a JSONL dataset. */
    upload(rows, fields = {}) {
      const form = new FormData();
      for (const [name, value] of Object.entries(fields)) form.set(name, value);
      form.set("file", new File([rows.map((row) => JSON.stringify(row)).join("\n")], "cases.jsonl"));
      return api.create("/v1/evals/datasets", form);
    },
  };
}

export function expectError(response, status, message) {
  expect(response.status, response.text).toBe(status);
  // OTLP's errors have only a message, which starts with the code.
  const { error } = response.body;
  expect(error ? `${error.code}: ${error.message}` : response.body.message).toMatch(message);
}
