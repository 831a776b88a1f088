import { env } from "cloudflare:workers";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { inject } from "vitest";
import { app } from "../../src/api/app.ts";
import { client } from "./api.ts";

export const MAKERS = ["openai", "anthropic", "gemini"];

/** A pin's settings for each wire format. */
export const UPSTREAMS = {
  openai: { provider: "openai" },
  responses: { provider: "openai", api: "responses" },
  anthropic: { provider: "anthropic" },
  gemini: { provider: "gemini" },
};

export const user = (content) => [{ role: "user", content }];

/** A base URL at which the wire server plays `script`, and the requests that have reached it. */
export async function upstream(script) {
  const base_url = `${inject("wireUrl")}/${crypto.randomUUID()}`;
  const ask = async (init?) => (await fetch(base_url, init)).json();
  await ask({ method: "PUT", body: JSON.stringify(script) });
  return { base_url, requests: () => ask(), last: async () => (await ask()).at(-1) };
}

/** Pins `name` to a server that plays `script`. */
export async function pinScript(api, name, script, settings = {}) {
  const server = await upstream(script);
  await api.pin(name, "upstream", { base_url: server.base_url, ...settings });
  return server;
}

/** A script that answers with an HTTP error. */
export function failing(status, body = {}, headers = {}) {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return { status, headers: { "content-type": "application/json", ...headers }, chunks: [text] };
}

/** A script of server-sent events, given as values. */
export const events = (...values) => ({ chunks: values.map((value) => `data: ${JSON.stringify(value)}\n\n`) });

/** A client of a Worker whose bindings differ. */
export function apiUnder(bindings, key) {
  const changed = { ...env, ...bindings };
  return client(key, { fetch: (url, init) => app.request(url, init, changed) });
}

function sdkOptions(api, defaultHeaders) {
  const fetch = (url, init) => api.fetch(new URL(url).pathname, { ...init, headers: Object.fromEntries(init.headers) });
  return { apiKey: api.key, fetch, defaultHeaders, maxRetries: 0 };
}

/** The `openai` package's client, pointed at the Worker. */
export function openaiClient(api, defaultHeaders = {}) {
  return new OpenAI({ baseURL: "http://assay.test/v1", ...sdkOptions(api, defaultHeaders) });
}

export function anthropicClient(api, defaultHeaders = {}) {
  return new Anthropic({ baseURL: "http://assay.test", ...sdkOptions(api, defaultHeaders) });
}
