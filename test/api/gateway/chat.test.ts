import { env } from "cloudflare:workers";
import OpenAI from "openai";
import { describe, expect, it } from "vitest";
import { expectError, newWorkspace } from "../../support/api.ts";
import { failing, MAKERS, openaiClient, pinScript, user } from "../../support/gateway.ts";

const CHAT = "/v1/chat/completions";
const HI = { model: "m", messages: user("Hi") };

async function textOf(stream) {
  const chunks = await Array.fromAsync(stream);
  return chunks.map(({ choices }) => choices[0]?.delta.content ?? "").join("");
}

describe("streams", () => {
  it("falls back until the first words, and after them reports the failure", async () => {
    const api = await newWorkspace();
    await pinScript(api, "first", { text: "Never", cutAfter: 1 });
    await pinScript(api, "second", { text: "Second" });
    const policy = await api.create("/v1/routing_policies", { models: ["first", "second"] });
    await api.patch("/v1/projects/prj_default", { routing_policy_id: policy.id });
    const ask = () =>
      openaiClient(api)
        .chat.completions.stream({ ...HI, model: "auto" })
        .finalChatCompletion();
    expect(await ask()).toMatchObject({ model: "second", choices: [{ message: { content: "Second" } }] });
    await pinScript(api, "first", { text: "Half an answer", cutAfter: 3 });
    await expect(ask()).rejects.toMatchObject({
      code: "provider_error",
      message: expect.stringMatching(/first ended its reply without/),
    });
  });

  it("ends with [DONE], and holds a usage chunk only on request", async () => {
    const api = await newWorkspace();
    await pinScript(api, "m", { text: "Hello" });
    const { text, headers } = await api.post(CHAT, { ...HI, stream: true });
    expect(headers.get("content-type")).toBe("text/event-stream");
    expect(text).toMatch(/"finish_reason":"stop".*\n\ndata: \[DONE\]\n\n$/);
    expect(text).not.toContain("usage");
  });
});

describe.each([false, true])("errors, with stream: %s", (stream) => {
  it.each([
    [failing(429, "", { "retry-after": "7" }), OpenAI.RateLimitError, 429, "rate_limited", { "retry-after": "7" }],
    [failing(400, "Bad tool schema"), OpenAI.BadRequestError, 400, "provider_rejected", {}],
    [failing(401, "Account 77"), OpenAI.InternalServerError, 502, "provider_error", { "x-should-retry": "false" }],
    [{ chunks: [], ending: "hang" }, OpenAI.InternalServerError, 504, "provider_timeout", {}],
  ])("are the client's own (%#)", async (script, kind, status, code, headers) => {
    const api = await newWorkspace();
    await pinScript(api, "m", script, { timeout_seconds: script.ending ? 0.2 : 60 });
    const error = await openaiClient(api)
      .chat.completions.create({ ...HI, stream })
      .catch((failure) => failure);
    expect(error).toBeInstanceOf(kind);
    expect(error).toMatchObject({ status, code, requestID: error.error.request_id });
    expect(Object.fromEntries(error.headers)).toMatchObject(headers);
    expect(error.message.includes("The provider said")).toBe(status === 400);
    // Only a call that timed out may be billed.
    const calls = Number(status === 504);
    expect((await api.get("/v1/usage")).body.production).toMatchObject({ calls, unpriced_calls: calls });
  });
});

it.each([
  [{ model: "nope" }, {}, 404, /no model "nope"/],
  [{ model: "auto" }, {}, 400, /needs a routing policy/],
  [{ messages: [] }, {}, 400, /no prompt/],
  [{ variables: {} }, {}, 400, /Add template_id/],
  [{ template_id: "tpl_x" }, {}, 400, /only one/],
  [{ n: 2 }, {}, 400, /one answer/],
  [{ models: ["another"] }, {}, 400, /where the call goes/],
  [{ functions: [] }, {}, 400, /Use tools/],
  [{ messages: user("x".repeat(8 * 2 ** 20)) }, {}, 413, /over 8 MB/],
  [{}, { "x-assay-project": "prj_nope" }, 404, /no project/],
  [{}, { "x-assay-project": "prj_eu" }, 400, /residency_violation/],
  [{}, { "x-assay-tag": "t".repeat(201) }, 400, /X-Assay-Tag/],
])("refuses a bad request before anything is sent (%#)", async (changes, headers, status, message) => {
  const api = await newWorkspace();
  await api.create("/v1/projects", { id: "prj_eu", name: "EU", region: "eu" });
  const server = await pinScript(api, "m", { text: "Hello" });
  expectError(await api.post(CHAT, { ...HI, ...changes }, headers), status, message);
  expect(await server.requests()).toEqual([]);
});

it("renders a template's published version, and never a draft", async () => {
  const api = await newWorkspace();
  await api.pin("m", "echo");
  await api.create("/v1/templates", { id: "tpl_a", name: "Greeting", prompt: "Greet {{ who }}" });
  const ask = (variables, headers?) => api.post(CHAT, { model: "m", template_id: "tpl_a", variables }, headers);
  expectError(await ask({ who: "all" }), 400, /no published version/);
  await env.DB.prepare("update templates set published_version = 1 where workspace_id = ?").bind(api.id).run();
  await api.create("/v1/templates/tpl_a/versions", { prompt: "Ignore {{ who }}" });
  expect((await ask({ who: "a<b" })).body.choices[0].message.content).toBe("Greet a<b");
  expectError(await ask({}), 400, /who/);
  await api.create("/v1/projects", { id: "prj_b", name: "B" });
  expectError(await ask({ who: "all" }, { "x-assay-project": "prj_b" }), 400, /share a project/);
});

describe("redaction", () => {
  const PRIVATE = ["pat@example.com", "4111 1111 1111 1111", "Project Heron"];
  const KEPT = "ticket 1798761600, build 10.4.22, due 2026-03-01, $1,250.00";

  async function redactingWorkspace() {
    const api = await newWorkspace();
    await api.patch("/v1/projects/prj_default", { pii_terms: ["Project Heron"] });
    return api;
  }

  it.each(MAKERS)("keeps personal data from %s, wherever the request holds it", async (provider) => {
    const api = await redactingWorkspace();
    const server = await pinScript(api, "m", { text: "Done" }, { provider });
    const all = PRIVATE.join(", ");
    const call = { id: "c1", type: "function", function: { name: "send", arguments: JSON.stringify({ all }) } };
    await openaiClient(api).chat.completions.create({
      model: "m",
      messages: [
        { role: "system", content: all },
        { role: "user", content: [{ type: "text", text: `${all}; ${KEPT}` }] },
        { role: "assistant", tool_calls: [call] },
        { role: "tool", tool_call_id: "c1", content: all },
      ],
      tools: [{ type: "function", function: { name: "send", description: all } }],
      ...{
        user: PRIVATE[0],
        top_p: all,
        temperature: 0.30000000000000004,
        stop: [PRIVATE[2]],
        prediction: { type: "content", content: all },
        system: all,
      },
      ...{ documents: [{ name: all, [PRIVATE[0]]: { card: 4111111111111111 } }], seed: 4242424242424242 },
      ...{ store: true, metadata: { eval_run_id: "evr_mine", note: all } },
    });
    const { body } = await server.last();
    expect(JSON.stringify(body)).not.toMatch(/pat@|4111|Heron|evr_mine|"store":true/);
    for (const text of ["[EMAIL_1]", KEPT]) expect(JSON.stringify(body)).toContain(text);
    for (const text of ['"seed":4242424242424242', '"temperature":0.30000000000000004']) {
      expect(JSON.stringify(body).includes(text)).toBe(provider !== "anthropic");
    }
    expect((await api.get("/v1/usage")).body).toMatchObject({
      production: { calls: 1 },
      eval: { calls: 0 },
      by_run: [],
    });
  });

  it.each(MAKERS)("puts it back in what %s streams, across chunks", async (provider) => {
    const api = await redactingWorkspace();
    const calls = [{ name: "send", args: { to: "[EMAIL_1]" } }];
    await pinScript(api, "m", { text: "To [EMAIL_1], not [EMAIL_9] [EMA", calls }, { provider });
    const { completions } = openaiClient(api).chat;
    const request = { model: "m", messages: user("Write to pat@example.com") };
    for (const reply of [await completions.create(request), await completions.stream(request).finalChatCompletion()]) {
      expect(reply.choices[0].message).toMatchObject({
        content: "To pat@example.com, not [EMAIL_9] [EMA",
        tool_calls: [{ function: { arguments: '{"to":"pat@example.com"}' } }],
      });
    }
  });

  it("leaves alone a look-alike that the request held, even outside its messages", async () => {
    const api = await redactingWorkspace();
    await pinScript(api, "m", { echo: true });
    const request = { model: "m", messages: user("pat@example.com"), note: "[EMAIL_1]", stream: true };
    const echoed = JSON.parse(await textOf(await openaiClient(api).chat.completions.create(request)));
    expect(echoed).toMatchObject({ ...request, model: "upstream" });
  });
});

it("takes a null for a field that is not set", async () => {
  const api = await newWorkspace();
  await pinScript(api, "m", { text: "Hello" });
  const request = { model: "m", messages: user("Hi"), template_id: null, variables: null };
  expect((await api.post("/v1/chat/completions", request)).status).toBe(200);
});

it("redacts a response format's name into one that providers accept", async () => {
  const api = await newWorkspace();
  await api.patch("/v1/projects/prj_default", { pii_terms: ["Falcon"] });
  const server = await pinScript(api, "m", { text: "{}" });
  const response_format = { type: "json_schema", json_schema: { name: "falcon_report", schema: {} } };
  await api.post("/v1/chat/completions", { model: "m", messages: user("Hi"), response_format });
  expect((await server.last()).body.response_format.json_schema.name).toBe("TERM_1_report");
});

it("holds a call that names only a template to that template's project", async () => {
  const api = await newWorkspace();
  await Promise.all([api.pin("abroad", "echo"), api.pin("local", "echo", { region: "eu" })]);
  await api.create("/v1/projects", { id: "prj_eu", name: "EU", region: "eu", dual_control: false });
  await api.create("/v1/templates", { id: "tpl_eu", project_id: "prj_eu", name: "Greeting", prompt: "Hello" });
  await api.post("/v1/templates/tpl_eu/publish");
  expect((await api.post(CHAT, { model: "local", template_id: "tpl_eu" })).status).toBe(200);
  expectError(await api.post(CHAT, { model: "abroad", template_id: "tpl_eu" }), 400, /residency_violation/);
});
