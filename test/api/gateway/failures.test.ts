import { env } from "cloudflare:workers";
import { describe, expect, it, vi } from "vitest";
import { complete } from "../../../src/gateway/complete.ts";
import { loadCredentials } from "../../../src/gateway/pins.ts";
import { findPins } from "../../../src/gateway/routing.ts";
import { tenantOf } from "../../../src/platform/tenant.ts";
import { newWorkspace } from "../../support/api.ts";
import { events, failing, MAKERS, pinScript, UPSTREAMS, upstream, user } from "../../support/gateway.ts";

// What the engine is told when a provider fails, which decides between a retry, an unscored sample and a stopped run.

const api = await newWorkspace();
const tenant = tenantOf(env, api.id);

/** A call whose route has a pin for each script. */
async function routeOver(scripts, settings = {}) {
  const names = scripts.map((_, index) => `m${index}`);
  const servers = [];
  for (const [index, script] of scripts.entries()) servers.push(await pinScript(api, names[index], script, settings));
  const pins = await findPins(tenant, names);
  const route = names.map((name) => pins.get(name));
  const call = { route, credentials: await loadCredentials(tenant, route), redaction: null };
  return { servers, run: (extra = {}) => complete({ ...call, request: { messages: user("Hi") }, ...extra }) };
}

async function failureOf(script, settings = {}) {
  const { run, servers } = await routeOver([script], settings);
  const error = await run().then(
    () => expect.unreachable(),
    (failure) => failure,
  );
  expect(await servers[0].requests()).toHaveLength(1);
  return error;
}

const openaiError = (status, code, message = "") => failing(status, { error: { message, code } });
const anthropicError = (status, type, message, details?) =>
  failing(status, { type: "error", error: { type, message, details } });
const geminiError = (code, status, message, ...details) => failing(code, { error: { code, status, message, details } });
const geminiQuota = (quotaId) => {
  const message = "You exceeded your current quota, please check your plan and billing details.";
  return geminiError(429, "RESOURCE_EXHAUSTED", message, { violations: [{ quotaId }] }, { retryDelay: "7.5s" });
};

describe.each(MAKERS)("%s", (provider) => {
  it.each([
    [failing(408), "transient", "unavailable"],
    [failing(409), "transient", "unavailable"],
    [failing(502, "<h1>insufficient_quota</h1>"), "transient", "unavailable"],
    [failing(529), "transient", "unavailable"],
    [failing(401), "fatal", "bad_key"],
    [failing(404), "fatal", "unknown_model"],
    [failing(413), "rejected", "too_long"],
    [{ ...failing(401), ending: "drop" }, "fatal", "bad_key"],
    [{ status: null, chunks: [], ending: "drop" }, "transient", "unreachable"],
    [{ text: "Half an answer", cutAfter: 4, ending: "drop" }, "transient", "unreachable"],
    [{ text: "Half an answer", cutAfter: 4 }, "transient", "incomplete_reply"],
    [{ headers: { "content-type": "text/html" }, chunks: ["<p>Sign in</p>"] }, "transient", "incomplete_reply"],
    [{ chunks: ["data: {oops\n\n"] }, "transient", "malformed_reply"],
    [events(null), "transient", "malformed_reply"],
    [{ chunks: ["data: ", "x".repeat(2 ** 16)], ending: "repeat" }, "rejected", "reply_too_large"],
    [{ status: 500, chunks: ["x".repeat(2 ** 16)], ending: "repeat" }, "transient", "unavailable"],
  ])("tells failure %# for what it is, after one try", async (script, kind, code) => {
    expect(await failureOf(script, { provider })).toMatchObject({ kind, code, model: "m0" });
  });

  it.each([
    { status: null, chunks: [], ending: "hang" },
    { text: "Half an answer", cutAfter: 4, ending: "hang" },
  ])("gives up on silence (%#)", async (script) => {
    const error = await failureOf(script, { provider, timeout_seconds: 0.2 });
    expect(error).toMatchObject({ kind: "transient", code: "timeout" });
  });

  it("follows no redirect", async () => {
    const target = await upstream({ text: "Elsewhere" });
    const error = await failureOf(failing(307, "", { location: `${target.base_url}/chat/completions` }), { provider });
    expect(error).toMatchObject({ kind: "fatal", code: "redirected" });
    expect(await target.requests()).toEqual([]);
  });
});

it.each([
  ["openai", openaiError(429, "insufficient_quota"), "quota_spent"],
  ["openai", openaiError(429, "rate_limit_exceeded", "Request too large for gpt on tokens per min"), "too_long"],
  ["openai", openaiError(400, "context_length_exceeded", "Lower max_tokens: the maximum is 8192"), "too_long"],
  ["openai", openaiError(400, "content_filter"), "blocked"],
  ["openai", openaiError(400, "unsupported_value", "Unsupported value: 'temperature'"), "parameter_refused"],
  ["openai", openaiError(400, null, "Invalid value for 'messages[0].role'"), "request_rejected"],
  ["openai", openaiError(400, null, "Invalid value in: how do I store a stream of water?"), "request_rejected"],
  [
    "openai",
    failing(422, { msg: "Input should be", input: { messages: ["insufficient_quota"], temperature: 0 } }),
    "request_rejected",
  ],
  ["openai", { chunks: [`:${"x".repeat(2 ** 20)}\n`], ending: "repeat" }, "reply_too_large"],
  ["openai", openaiError(403, 403, "Your input was flagged by moderation"), "blocked"],
  ["openai", events({ error: { code: 429, message: "Slow down" } }), "rate_limited"],
  ["openai", events({ choices: [{ delta: { content: { text: 7 } }, finish_reason: "stop" }] }), "malformed_reply"],
  [
    "openai",
    { ...events({ choices: [{ delta: { content: "x".repeat(2 ** 16) } }] }), ending: "repeat" },
    "reply_too_large",
  ],
  ["openai", openaiError(403, "unsupported_country_region_territory"), "location_refused"],
  ["openai", failing(526), "untrusted_certificate"],
  ["responses", events({ type: "error", code: "rate_limit_exceeded", message: "" }), "rate_limited"],
  [
    "responses",
    events({ type: "response.failed", response: { status: "failed", error: { code: "server_error" } } }),
    "unavailable",
  ],
  ["responses", { text: "Half an answer", cutAfter: 4 }, "incomplete_reply"],
  ["responses", events({ type: "response.function_call_arguments.delta", delta: "{}" }), "malformed_reply"],
  ["anthropic", anthropicError(403, "forbidden", "Request not allowed"), "location_refused"],
  [
    "gemini",
    geminiError(400, "FAILED_PRECONDITION", "User location is not supported for the API use."),
    "location_refused",
  ],
  ["anthropic", anthropicError(400, "invalid_request_error", "Your credit balance is too low"), "quota_spent"],
  [
    "anthropic",
    anthropicError(429, "rate_limit_error", "", { error_code: "enforced_spend_limit_reached" }),
    "quota_spent",
  ],
  ["anthropic", anthropicError(400, "invalid_request_error", "prompt is too long: 9 > 8 maximum"), "too_long"],
  ["anthropic", anthropicError(400, "invalid_request_error", "`temperature` is deprecated"), "parameter_refused"],
  ["anthropic", events({ type: "error", error: { type: "overloaded_error" } }), "unavailable"],
  ["anthropic", events({ type: "error", error: { type: "rate_limit_error" } }), "rate_limited"],
  ["gemini", geminiError(400, "INVALID_ARGUMENT", "API key not valid.", { reason: "API_KEY_INVALID" }), "bad_key"],
  ["gemini", geminiQuota("GenerateRequestsPerDayPerProjectPerModel"), "quota_spent"],
  ["gemini", geminiQuota("GenerateRequestsPerMinutePerProjectPerModel"), "rate_limited"],
  ["gemini", events({ promptFeedback: { blockReason: "PROHIBITED_CONTENT" } }), "blocked"],
])("reads %s's own errors (%#)", async (provider, script, code) => {
  expect((await failureOf(script, { ...UPSTREAMS[provider], params: { temperature: 0 } })).code).toBe(code);
});

it.each([
  [failing(429, "", { "retry-after": "3" }), 3000],
  [failing(429, "", { "retry-after": "3", "retry-after-ms": "250" }), 250],
  [failing(429, "", { "retry-after": new Date(0).toUTCString() }), 0],
  [failing(429, "", { "retry-after": "soon" }), null],
  [failing(503, "", { "retry-after": "2" }), 2000],
  [geminiQuota("PerMinute"), 7500],
])("passes on how long to wait (%#)", async (script, retryAfterMs) => {
  expect((await failureOf(script)).retryAfterMs).toBe(retryAfterMs);
});

it("counts a date in Retry-After from now", async () => {
  const error = await failureOf(failing(429, "", { "retry-after": new Date(Date.now() + 3_600_000).toUTCString() }));
  expect(Math.round(error.retryAfterMs / 600_000)).toBe(6);
});

it("keeps the provider's words out of the message, and the key out of both", async () => {
  const error = await failureOf(openaiError(401, "x", "Wrong key open-sesame for Hi"), { api_key: "open-sesame" });
  expect(error.message).toBe(
    "The model m0 was denied access by its provider (HTTP 401). Pin it again with a valid api_key.",
  );
  expect(error.detail).toContain("Wrong key [api_key] for Hi");
});

it.each([
  [
    { code: "invalid_function_parameters", param: "tools[2].function.secret", message: "Bad secret" },
    "invalid_function_parameters, tools[2]",
  ],
  [
    { type: "invalid_request_error", message: "messages.3.content: secret is empty" },
    "invalid_request_error, messages.3",
  ],
  [{ code: "a secret", status: "INVALID_ARGUMENT", param: "secret" }, "INVALID_ARGUMENT"],
])("names why a request was refused, without quoting it (%#)", async (error, cause) => {
  const { message } = await failureOf(failing(400, { error }));
  expect(message).toContain(`refused the request (HTTP 400, ${cause}).`);
  expect(message).not.toContain("secret");
});

it("takes keep-alives for signs of life, and does not wait for a finished stream to close", async () => {
  const { chunks } = events({ choices: [{ delta: { content: "Late" }, finish_reason: "stop" }] });
  const script = {
    chunks: [...Array(15).fill(": busy\n\n"), ...chunks, "data: [DONE]\n\n"],
    pauseMs: 100,
    ending: "hang",
  };
  const { run } = await routeOver([script], { timeout_seconds: 1.2 });
  expect((await run()).reply.message.content).toBe("Late");
});

it("ends a call that keeps alive for ten minutes", async () => {
  const { run } = await routeOver([{ chunks: Array(400).fill(": busy\n\n"), pauseMs: 50 }], { timeout_seconds: 600 });
  const realNow = Date.now;
  const start = realNow();
  const fastClock = vi.spyOn(Date, "now").mockImplementation(() => start + (realNow() - start) * 300);
  await expect(run().finally(() => fastClock.mockRestore())).rejects.toThrow(/timed out \(a call may last 600 s\)/);
});

describe("a route", () => {
  it("falls back, and admits and releases each request", async () => {
    const { run } = await routeOver([failing(401), { status: null, chunks: [], ending: "drop" }, { text: "Third" }]);
    const steps = [];
    const admit = async ({ name }) => {
      steps.push(name);
      return { release: () => steps.push("release") };
    };
    const send = async (url, init) => {
      const response = await fetch(url, init);
      steps.push("responded");
      return response;
    };
    expect(await run({ admit, send })).toMatchObject({ served_by: "m2", reply: { message: { content: "Third" } } });
    expect(steps.join(" ")).toBe("m0 responded release m1 release m2 responded release");
  });

  it("fails with its most hopeful error", async () => {
    const wait = (seconds) => failing(429, "", { "retry-after": seconds });
    const { run } = await routeOver([failing(401), wait("9"), wait("2"), failing(400)]);
    await expect(run()).rejects.toMatchObject({ kind: "rate_limited", model: "m2", retryAfterMs: 2000 });
    await expect((await routeOver([failing(401), failing(400)])).run()).rejects.toMatchObject({ kind: "rejected" });
  });

  it("stops for a refusal to admit or an abort, and tries no further", async () => {
    const { run, servers } = await routeOver([{ text: "Slow", cutAfter: 2, ending: "hang" }, { text: "Second" }]);
    const reason = new Error("Over budget");
    await expect(run({ admit: () => Promise.reject(reason) })).rejects.toBe(reason);
    const controller = new AbortController();
    const release = vi.fn();
    const admit = async () => ({ release });
    const send = (url, init) => fetch(url, init).finally(() => controller.abort(reason));
    await expect(run({ admit, send, signal: controller.signal })).rejects.toBe(reason);
    expect(release).toHaveBeenCalledOnce();
    await expect.poll(async () => (await servers[0].last()).closed).toBe(true);
    expect(await servers[1].requests()).toEqual([]);
  });
});

it.each([
  ["nests without end", `${"[".repeat(20_000)}${"]".repeat(20_000)}`],
  ["has a key that is not Unicode", '{"\\ud800":1}'],
])("takes a reply for malformed if a part that is only passed on %s", async (_, annotation) => {
  const choice = `{"delta":{"annotations":[${annotation}]},"finish_reason":"stop"}`;
  expect((await failureOf({ chunks: [`data: {"choices":[${choice}]}\n\n`] })).code).toBe("malformed_reply");
});

it.each(MAKERS)("names the model that %s says answered, and what redaction sent", async (provider) => {
  const { run } = await routeOver([{ text: "Hello" }], { provider });
  const redaction = { terms: ["Bergen"] };
  expect(await run({ redaction })).toMatchObject({ reported_model: "upstream", sent: null });
  const { sent } = await run({ redaction, request: { messages: user("To Bergen") } });
  expect(sent).toEqual(user(expect.stringMatching(/^To \[\w+\]$/)));
});

describe("a prompt that the server cut", () => {
  // With a common tokenizer, each of the first three has about 7,700 tokens.
  const prose = user("The committee reviewed the quarterly figures, and found nothing unusual in them. ".repeat(550));
  const table = user("17,4,250,9,31\n".repeat(770));
  const chinese = user("委员会审查了本季度的数字，没有发现异常。".repeat(600));
  const chat = [...prose, { role: "assistant", content: "Noted." }, ...user("Sum it up.")];
  const image = { type: "image_url", image_url: { url: `data:image/png;base64,${"A1b/".repeat(20_000)}` } };
  const thought = { role: "assistant", content: `<think>${prose[0].content}</think>Noted.` };

  async function ask(messages, prompt_tokens, more = {}, requireWholePrompt = true) {
    const usage = { prompt_tokens, completion_tokens: 1, ...more };
    const { run } = await routeOver([events({ choices: [{ delta: { content: "A" }, finish_reason: "stop" }], usage })]);
    return run({ request: { messages, requireWholePrompt } }).catch((error) => error);
  }

  it.each([
    ["prose", 4096, prose],
    ["prose", 2048, prose],
    ["prose", 2050, prose],
    ["prose", 3000, prose],
    ["prose", 320, prose],
    ["numbers", 4096, table],
    ["Chinese", 4096, chinese],
    ["a conversation", 25, chat],
  ])("fails a run's call with %s read as %i tokens", async (_, tokens, messages) => {
    const message = expect.stringContaining("OLLAMA_CONTEXT_LENGTH");
    expect(await ask(messages, tokens)).toMatchObject({ kind: "rejected", code: "prompt_truncated", message });
    expect(await ask(messages, tokens, {}, false)).toHaveProperty("reply");
  });

  it.each([
    ["the whole prompt", prose, 7700],
    ["an estimate from characters", table, table[0].content.length / 4],
    ["no count", prose, 0],
    ["a placeholder", prose, 100],
    ["a cache that is counted apart", prose, 512, { prompt_tokens_details: { cached_tokens: 7188 } }],
    ["runs of spaces and dashes", user(`a${" ".repeat(40_000)}b${"-".repeat(40_000)}`), 1024],
    ["an image", user([image, { type: "text", text: "What is it?" }]), 300],
    ["earlier reasoning that was left out", [...user("Hi"), thought, ...user("Well?")], 25],
  ])("is not mistaken for %s", async (_, messages, tokens, more = {}) => {
    expect(await ask(messages, Math.ceil(tokens), more)).toHaveProperty("reply");
  });
});

it.each([
  ["Your organization must be verified to stream this model.", /stream: false/],
  [
    "Function tools with reasoning_effort are not supported in /v1/chat/completions. Please use /v1/responses instead.",
    /api: "responses"/,
  ],
  ["Unrecognized request argument supplied: stream_options", /stream_options.*set it to null/],
  ["Unsupported parameter: 'top_p' is not supported with this model.", /top_p.*set it to null/],
])("ends a run, with the remedy, on: %s", async (said, remedy) => {
  const { run } = await routeOver([openaiError(400, null, said)]);
  const failure = { kind: "fatal", code: "parameter_refused", message: expect.stringMatching(remedy) };
  await expect(run({ request: { messages: user("Hi"), params: { top_p: 1 } } })).rejects.toMatchObject(failure);
});

it("fails only the one call whose own value is out of range", async () => {
  const { run } = await routeOver([openaiError(400, null, "top_p must be at most 1")]);
  await expect(run({ request: { messages: user("Hi"), params: { top_p: 2 } } })).rejects.toMatchObject({
    kind: "rejected",
  });
});

describe("a default output limit", () => {
  async function limitsSent(script, settings = {}, more = {}) {
    const { run, servers } = await routeOver([{ text: "Hello", ...script }], settings);
    const request = { messages: user("Hi"), defaultMaxTokens: 32_000, ...more };
    const outcome = await run({ request })
      .then(() => run({ request }))
      .then(
        () => "answered",
        ({ code }) => code,
      );
    const bodies = (await servers[0].requests()).map(({ body }) => body);
    return [outcome, ...bodies.map((body) => body.max_tokens ?? body.generationConfig?.maxOutputTokens)];
  }
  const refusing = (pattern, said) => ({ refuse: { pattern, ...openaiError(400, null, said) } });
  const overMaximum = refusing("32000", "max_tokens is too large. This model supports at most 16384 completion tokens");

  it("stays when the model refuses an optional parameter, which is then left out", async () => {
    const request = { optionalParams: { response_format: { type: "json_object" } } };
    const refusal = refusing("json_object", "response_format is not supported by this model");
    expect(await limitsSent(refusal, {}, request)).toEqual(["answered", 32_000, 32_000, 32_000, 32_000]);
  });

  it("gives way to a pin's limit, higher or lower, and to one that was chosen", async () => {
    expect(await limitsSent({}, { params: { max_tokens: 64_000 } })).toEqual(["answered", 64_000, 64_000]);
    const gemini = { provider: "gemini", params: { generationConfig: { maxOutputTokens: 64_000 } } };
    expect(await limitsSent({}, gemini)).toEqual(["answered", 64_000, 64_000]);
    expect(await limitsSent({}, { params: { max_tokens: 64_000 } }, { max_tokens: 9 })).toEqual(["answered", 9, 9]);
  });

  it("is lowered, and stays so, for a model whose maximum is below it", async () => {
    expect(await limitsSent(overMaximum)).toEqual(["answered", 32_000, 8192, 8192]);
  });

  it("is left to a server whose context cannot hold it", async () => {
    const tries = [32_000, 8192, 4096, undefined];
    const script = refusing("max_tokens", "'max_tokens' is too large. This model's maximum context length is 2048");
    expect(await limitsSent(script)).toEqual(["answered", ...tries, ...tries]);
  });

  it("is not blamed for a long prompt, and a chosen limit is never lowered", async () => {
    expect(await limitsSent(refusing("Hi", "prompt is too long"))).toEqual(["too_long", 32_000]);
    expect(await limitsSent(overMaximum, {}, { max_tokens: 32_000 })).toEqual(["parameter_refused", 32_000]);
  });
});
