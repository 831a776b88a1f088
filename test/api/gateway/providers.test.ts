import { describe, expect, it, vi } from "vitest";
import { expectError, newWorkspace } from "../../support/api.ts";
import { events, failing, openaiClient, pinScript, UPSTREAMS, user } from "../../support/gateway.ts";

// Each maker's wire format, both ways, as seen by the `openai` client.

const api = await newWorkspace();
const { completions } = openaiClient(api).chat;
const MODES = {
  plain: (request) => completions.create({ model: "m", messages: user("Hi"), ...request }),
  streamed: (request) =>
    completions
      .stream({ model: "m", messages: user("Hi"), stream_options: { include_usage: true }, ...request })
      .finalChatCompletion(),
};

const parameters = { type: "object", properties: { n: { type: "integer" } } };
const tools = [{ type: "function", function: { name: "find_order", description: "Finds one.", parameters } }];
const calls = [1, 2].map((n) => ({ name: "find_order", args: { n } }));

describe.each(Object.entries(UPSTREAMS))("%s", (_, upstream) => {
  describe.each([
    ["plain", MODES.plain, upstream],
    ["streamed", MODES.streamed, upstream],
    ["streamed, from a pin that cannot", MODES.streamed, { ...upstream, stream: false }],
  ])("%s", (_, ask, settings) => {
    it("keeps reasoning apart from the text, and counts tokens", async () => {
      const server = await pinScript(api, "m", { reasoning: "Hm.", text: "Paris 🗼, naturally" }, settings);
      const { choices, usage, model } = await ask();
      const { path, body } = await server.last();
      expect(/"stream(":true|_options)|:stream/.test(path + JSON.stringify(body))).toBe(settings.stream !== false);
      const message = { role: "assistant", content: "Paris 🗼, naturally", reasoning_content: "Hm." };
      expect(choices).toMatchObject([{ message, finish_reason: "stop" }]);
      expect([model, usage]).toEqual(["m", { prompt_tokens: 30, completion_tokens: 12, total_tokens: 42 }]);
    });

    it("gives parallel tool calls, each with an id", async () => {
      await pinScript(api, "m", { calls }, settings);
      const [{ message, finish_reason }] = (await ask({ tools })).choices;
      expect([message.content, finish_reason]).toEqual([null, "tool_calls"]);
      expect(message.tool_calls.map((call) => call.function.arguments)).toEqual(['{"n":1}', '{"n":2}']);
      expect(new Set(message.tool_calls.map(({ id }) => id)).size).toBe(2);
    });
  });

  it("sends the pin's key, and nothing from the environment", async () => {
    for (const maker of ["OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE"]) {
      for (const name of ["API_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"]) vi.stubEnv(`${maker}_${name}`, "ambient");
      vi.stubEnv(`${maker}_CUSTOM_HEADERS`, "x-extra: ambient");
    }
    const keyHeaders = async (api_key) => {
      const server = await pinScript(api, "m", { text: "Hello" }, { ...upstream, api_key });
      await MODES.plain();
      const { headers } = await server.last();
      expect(JSON.stringify(headers)).not.toMatch(/ambient|assay_sk/);
      return ["authorization", "x-api-key", "x-goog-api-key"].flatMap((name) => headers[name] ?? []);
    };
    try {
      const expected = { openai: ["Bearer sesame"], anthropic: ["Bearer sesame", "sesame"], gemini: ["sesame"] };
      expect(await keyHeaders("sesame")).toEqual(expected[upstream.provider]);
      expect(await keyHeaders(null)).toEqual([]);
    } finally {
      vi.unstubAllEnvs();
    }
  });
});

it.each([
  ["openai", "length", "length"],
  ["openai", "content_filter: PROHIBITED_CONTENT", "content_filter"],
  ["anthropic", "max_tokens", "length"],
  ["anthropic", "model_context_window_exceeded", "length"],
  ["anthropic", "refusal", "content_filter"],
  ["anthropic", "pause_turn", "pause_turn"],
  ["gemini", "MAX_TOKENS", "length"],
  ["gemini", "CONTINUATION", "length"],
  ["responses", "max_output_tokens", "length"],
  ["responses", "content_filter", "content_filter"],
  ["gemini", "SAFETY", "content_filter"],
  ["gemini", "MALFORMED_FUNCTION_CALL", "MALFORMED_FUNCTION_CALL"],
])("reports %s's %s, with no text, as %s", async (provider, finish, finish_reason) => {
  await pinScript(api, "m", { finish }, UPSTREAMS[provider]);
  expect((await MODES.plain()).choices).toMatchObject([{ message: { content: "" }, finish_reason }]);
});

describe("requests", () => {
  async function sent(settings, request = {}, script = { text: "Hello" }) {
    const server = await pinScript(api, "m", script, settings);
    await MODES.plain(request);
    return (await server.last()).body;
  }

  it("holds no parameter that nobody set", async () => {
    const common = { model: "upstream", messages: user("Hi"), stream: true, stream_options: { include_usage: true } };
    const limited = { max_tokens: 9 };
    expect(await sent({ provider: "openai" }, limited)).toEqual({ ...common, max_completion_tokens: 9, store: false });
    expect(await sent({}, limited)).toEqual({ ...common, max_tokens: 9 });
    expect(await sent({ provider: "anthropic" })).toEqual({
      model: "upstream",
      messages: user([{ type: "text", text: "Hi" }]),
      max_tokens: 32_000,
      stream: true,
    });
    const input = [{ type: "message", role: "user", content: "Hi" }];
    expect(await sent(UPSTREAMS.responses)).toEqual({ model: "upstream", input, store: false, stream: true });
    const contents = [{ role: "user", parts: [{ text: "Hi" }] }];
    expect(await sent({ provider: "gemini" })).toEqual({ contents, generationConfig: {}, store: false });
  });

  it("lets a caller choose how to sample, but not lift a pin's limit or undo its other parameters", async () => {
    const params = { temperature: 0, seed: 1, max_completion_tokens: 50, service_tier: "flex" };
    const body = await sent({ params }, { temperature: 1, max_tokens: 99, service_tier: "priority", min_p: 0.1 });
    expect(body).toMatchObject({ ...params, temperature: 1, min_p: 0.1 });
    expect(body.max_tokens).toBeUndefined();
  });

  /** The second request of a tool loop, built from the first reply as a client would. */
  async function secondTurn(provider, params) {
    await pinScript(api, "m", { reasoning: "Look.", calls }, UPSTREAMS[provider]);
    const [{ message }] = (await MODES.streamed({ tools })).choices;
    const results = message.tool_calls.map(({ id }, n) => ({ role: "tool", tool_call_id: id, content: `Order ${n}` }));
    const image = { type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } };
    const messages = [{ role: "system", content: "Be brief." }, ...user([image]), message, ...results];
    const tool_choice = { type: "function", function: { name: "find_order" } };
    const response_format = { type: "json_schema", json_schema: { name: "order", schema: parameters } };
    const settings = {
      stop: "END",
      top_p: 0.5,
      max_tokens: 9,
      temperature: null,
      user: "u1",
      parallel_tool_calls: false,
    };
    return sent({ ...UPSTREAMS[provider], params }, { messages, tools, tool_choice, response_format, ...settings });
  }

  it("translates a tool loop for Anthropic, signed thinking included", async () => {
    const thinking = { type: "adaptive" };
    const used = calls.map(({ name, args }, n) => ({ type: "tool_use", id: `toolu_${n}`, name, input: args }));
    const result = (n) => ({
      type: "tool_result",
      tool_use_id: `toolu_${n}`,
      content: [{ type: "text", text: `Order ${n}` }],
    });
    expect(await secondTurn("anthropic", { thinking })).toEqual({
      model: "upstream",
      system: "Be brief.",
      messages: [
        {
          role: "user",
          content: [{ type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } }],
        },
        { role: "assistant", content: [{ type: "thinking", thinking: "Look.", signature: "signed" }, ...used] },
        { role: "user", content: [0, 1].map(result) },
      ],
      tools: [{ name: "find_order", description: "Finds one.", input_schema: parameters }],
      tool_choice: { type: "tool", name: "find_order", disable_parallel_tool_use: true },
      output_config: { format: { type: "json_schema", schema: parameters } },
      ...{ thinking, stop_sequences: ["END"], max_tokens: 9, stream: true },
    });
  });

  it("translates a tool loop for Gemini, thought signature included", async () => {
    const safetySettings = [{ category: "HARM_CATEGORY_HARASSMENT", threshold: "OFF" }];
    const result = (n) => ({
      functionResponse: { id: `fn_${n}`, name: "find_order", response: { output: `Order ${n}` } },
    });
    expect(await secondTurn("gemini", { safetySettings, generationConfig: { topK: 3 } })).toEqual({
      systemInstruction: { parts: [{ text: "Be brief." }] },
      contents: [
        { role: "user", parts: [{ inlineData: { mimeType: "image/png", data: "AAAA" } }] },
        {
          role: "model",
          parts: [
            { functionCall: { id: "fn_0", ...calls[0] }, thoughtSignature: "signed" },
            { functionCall: { id: "fn_1", ...calls[1] } },
          ],
        },
        { role: "user", parts: [0, 1].map(result) },
      ],
      tools: [
        { functionDeclarations: [{ name: "find_order", description: "Finds one.", parametersJsonSchema: parameters }] },
      ],
      toolConfig: { functionCallingConfig: { mode: "ANY", allowedFunctionNames: ["find_order"] } },
      generationConfig: {
        ...{ stopSequences: ["END"], topP: 0.5, topK: 3, maxOutputTokens: 9 },
        ...{ responseMimeType: "application/json", responseJsonSchema: parameters },
      },
      safetySettings,
      store: false,
    });
  });

  it("translates a tool loop for the Responses API, encrypted reasoning included", async () => {
    const used = (n) => ({
      type: "function_call",
      call_id: `call_${n}`,
      name: "find_order",
      arguments: `{"n":${n + 1}}`,
    });
    const result = (n) => ({ type: "function_call_output", call_id: `call_${n}`, output: `Order ${n}` });
    const image = { type: "input_image", image_url: "data:image/png;base64,AAAA", detail: "auto" };
    expect(await secondTurn("responses", { reasoning_effort: "low", reasoning: { summary: "auto" } })).toEqual({
      model: "upstream",
      input: [
        { type: "message", role: "system", content: "Be brief." },
        { type: "message", role: "user", content: [image] },
        { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "signed" },
        ...[used(0), used(1), result(0), result(1)],
      ],
      tools: [{ type: "function", name: "find_order", description: "Finds one.", parameters, strict: false }],
      tool_choice: { type: "function", name: "find_order" },
      text: { format: { type: "json_schema", name: "order", schema: parameters } },
      reasoning: { effort: "low", summary: "auto" },
      ...{ top_p: 0.5, max_output_tokens: 9, user: "u1", parallel_tool_calls: false, store: false, stream: true },
    });
  });

  const SAMPLING = { temperature: 0.2, top_p: 0.9, top_k: 5, seed: 1, frequency_penalty: 1, stop: "X", min_p: 0.1 };

  it.each([
    ["openai", ["top_k", "min_p"]],
    ["responses", ["top_k", "seed", "frequency_penalty", "stop", "min_p"]],
    ["anthropic", ["temperature", "top_p", "top_k", "seed", "frequency_penalty", "min_p"]],
    ["gemini", ["min_p"]],
    ["openai_compatible", []],
  ])("sends %s only what it takes, and names the rest", async (provider, listed) => {
    const names = listed.toSorted();
    const server = await pinScript(api, "m", { text: "Hello" }, UPSTREAMS[provider]);
    const { body, headers } = await api.post("/v1/chat/completions", { model: "m", messages: user("Hi"), ...SAMPLING });
    expect([body.left_out ?? [], headers.get("x-assay-left-out") ?? ""]).toEqual([names, names.join(", ")]);
    const wire = JSON.stringify((await server.last()).body)
      .replaceAll("_", "")
      .toLowerCase();
    expect(Object.keys(SAMPLING).filter((name) => !wire.includes(`"${name.replace("_", "")}`))).toEqual(listed);
  });

  const picture = (detail?) => ({ type: "image_url", image_url: { url: "https://example.com/a.png", detail } });
  const said = (fields) => ({ messages: [{ role: "assistant", content: "A", ...fields }, ...user("Hi")] });
  const TRANSLATED = ["responses", "anthropic", "gemini"];

  it.each([
    [
      ["json_schema.description"],
      { response_format: { type: "json_schema", json_schema: { name: "o", description: "D", schema: parameters } } },
      ["anthropic", "gemini"],
    ],
    [["response_format.schema"], { response_format: { type: "json_object", schema: parameters } }, TRANSLATED],
    [["detail"], { messages: user([picture("low")]) }, ["anthropic", "gemini"]],
    [["mood", "reasoning_content"], said({ reasoning_content: "Hm.", mood: "calm" }), TRANSLATED],
    [["input"], { input: "More" }, ["responses"]],
    [[], { messages: [...said({ refusal: null, annotations: [] }).messages, ...user([picture("auto")])] }, []],
  ])("names %j where a translation has no place for it", async (names, fields, lacking) => {
    for (const [name, settings] of Object.entries(UPSTREAMS)) {
      await pinScript(api, "m", { text: "Hello" }, settings);
      expect((await MODES.plain(fields)).left_out ?? [], name).toEqual(lacking.includes(name) ? names : []);
    }
  });

  it("names a caller's value that the pin overrides", async () => {
    await pinScript(api, "m", { text: "Hello" }, { provider: "anthropic", params: { thinking: { type: "disabled" } } });
    expect((await MODES.plain({ thinking: { type: "adaptive" } })).left_out).toEqual(["thinking"]);
    expect((await MODES.plain({ thinking: { type: "disabled" } })).left_out).toBeUndefined();
  });

  it("moves the images of tools' results to a user's message after them, for Chat Completions", async () => {
    const text = { type: "text", text: "Shot" };
    const result = (tool_call_id, content) => ({ role: "tool", tool_call_id, content });
    const messages = [result("a", [text, picture()]), result("b", [picture()]), result("c", "Plain")];
    const from = (id) => ({ type: "text", text: `From the result of the call ${id}:` });
    expect((await sent(UPSTREAMS.openai, { messages })).messages).toEqual([
      ...[result("a", [text]), result("b", expect.stringContaining("follows")), result("c", "Plain")],
      ...user([from("a"), picture(), from("b"), picture()]),
    ]);
  });

  it("leaves out what a pin sets to null, whoever would have sent it", async () => {
    const params = { stream_options: null, temperature: null, store: null, max_tokens: null };
    const server = await pinScript(api, "m", { text: "Hello" }, { provider: "openai", params });
    expect((await MODES.plain({ temperature: 1, max_tokens: 9 })).left_out).toEqual(["max_tokens", "temperature"]);
    expect((await server.last()).body).toEqual({ model: "upstream", messages: user("Hi"), stream: true });
  });

  it.each([
    ["gemini", "gemini-3.5-flash", "none", { generationConfig: { thinkingConfig: { thinkingBudget: 0 } } }],
    ["gemini", "gemini-3.5-flash", "low", { generationConfig: { thinkingConfig: { thinkingLevel: "LOW" } } }],
    ["gemini", "gemini-2.5-flash", "low", { generationConfig: { thinkingConfig: { thinkingBudget: 1024 } } }],
    ["anthropic", "claude", "none", { thinking: { type: "disabled" } }],
    ["anthropic", "claude", "minimal", { output_config: { effort: "low" } }],
  ])("tells %s's %s the effort %s", async (provider, upstream_model, reasoning_effort, expected) => {
    expect(await sent({ provider, upstream_model }, { reasoning_effort })).toMatchObject(expected);
  });

  it.each([
    ["responses", user([{ type: "input_audio", input_audio: {} }]), /only text, image_url/],
    ["anthropic", user([{ type: "input_audio", input_audio: {} }]), /only text, image_url/],
    [
      "anthropic",
      [{ role: "assistant", tool_calls: [{ function: { name: "f", arguments: "{" } }] }],
      /not a JSON object/,
    ],
    ["gemini", [{ role: "tool", tool_call_id: "x", content: "1" }], /matches no earlier call/],
    ["gemini", user(""), /not empty/],
    ["anthropic", user([{ type: "file", file: { file_data: "JVBERi0x" } }]), /file_data must be/],
    ["gemini", user([{ type: "image_url", image_url: { url: "AAAA" } }]), /image_url must be/],
  ])("refuses what cannot be put to %s (%#)", async (provider, messages, message) => {
    const server = await pinScript(api, "m", { text: "Hello" }, UPSTREAMS[provider]);
    expectError(await api.post("/v1/chat/completions", { model: "m", messages }), 400, message);
    expect(await server.requests()).toEqual([]);
  });
});

describe("compatible servers", () => {
  const call = (id, index?) => ({ index, id, function: { name: "f", arguments: "{}" } });
  const finished = (...deltas) =>
    events(...deltas.map((delta) => ({ choices: [{ delta }] })), { choices: [{ finish_reason: "stop" }] });
  const whole = JSON.stringify({ choices: [{ message: { content: "Whole" }, finish_reason: "stop" }] });
  const twoCalls = { tool_calls: [{ id: "a" }, { id: "b" }] };

  const piece = (name, json, id = "") => ({ tool_calls: [{ index: 0, id, function: { name, arguments: json } }] });
  const made = (...pairs) => ({ tool_calls: pairs.map(([name, json]) => ({ function: { name, arguments: json } })) });
  const [one, two] = ['{"n":1}', '{"n":2}'];

  it.each([
    ["sends a number as content", finished({ content: 1 }, { content: 0 }, { content: false }), { content: "10false" }],
    ["gives two calls one index and no id", finished(piece("f", one), piece("f", two)), made(["f", one], ["f", two])],
    [
      "does so in pieces",
      finished(piece("f", ""), piece("", one), piece("f", ""), piece("", two)),
      made(["f", one], ["f", two]),
    ],
    [
      "sends a name in pieces",
      finished(piece("find_", "", "a"), piece("order", ""), piece("", one)),
      made(["find_order", one]),
    ],
    ["repeats the name", finished(piece("f", '{"n"'), piece("f", ":1}"), piece("f", "")), made(["f", one])],
    ["ignores stream", { headers: { "content-type": "application/json" }, chunks: [whole] }, { content: "Whole" }],
    ["ends without a blank line", { chunks: [`data: ${whole}`] }, { content: "Whole" }],
    ["numbers no call", finished({ tool_calls: [call("a"), call("b")] }), twoCalls],
    ["numbers every call 0", finished({ tool_calls: [call("a", 0)] }, { tool_calls: [call("b", 0)] }), twoCalls],
    [
      "sends no arguments",
      finished({ tool_calls: [{ function: { name: "f" } }] }),
      { tool_calls: [{ function: { arguments: "{}" } }] },
    ],
    ["sends parts", finished({ content: [{ type: "thinking" }, { type: "text", text: "A" }] }), { content: "A" }],
    ["refuses", finished({ refusal: "No" }, { refusal: "." }), { content: null, refusal: "No." }],
  ])("reads one that %s", async (_, script, message) => {
    await pinScript(api, "m", script);
    for (const ask of Object.values(MODES)) {
      const { choices, usage } = await ask();
      expect([choices[0].message, usage]).toMatchObject([message, undefined]);
    }
  });

  it("mends a lone surrogate", async () => {
    await pinScript(api, "m", finished({ content: "a\ud83d" }));
    expect((await MODES.plain()).choices[0].message.content).toBe("a\ufffd");
  });

  it("tells two calls without arguments from a name in pieces", async () => {
    await pinScript(api, "m", finished(piece("list", ""), piece("count", "")));
    const offered = ["list", "count"].map((name) => ({ type: "function", function: { name } }));
    expect((await MODES.plain({ tools: offered })).choices[0].message).toMatchObject(
      made(["list", "{}"], ["count", "{}"]),
    );
  });

  it.each([
    ["arguments of two calls run together", finished(piece("f", one), piece("", two))],
    ["a name that changes", finished(piece("f", '{"n"'), piece("g", ":1}"))],
    ["a call without a name", finished(piece("", one, "a"))],
  ])("fails on %s", async (_, script) => {
    await pinScript(api, "m", script);
    for (const ask of Object.values(MODES)) await expect(ask()).rejects.toThrow(/cannot be read/);
  });
});

describe("irregular streams of the Responses API", () => {
  const call = { type: "function_call", id: "fc", call_id: "c", name: "f", arguments: '{"n":1}' };
  const message = { type: "message", id: "m1", content: [{ type: "output_text", text: "Ok" }] };
  const text = { type: "response.output_text.delta", item_id: "m1", delta: "Ok" };
  const added = { type: "response.output_item.added", item: { ...call, arguments: "" } };
  const piece = (delta) => ({ type: "response.function_call_arguments.delta", item_id: "fc", delta });
  const whole = { type: "response.function_call_arguments.done", item_id: "fc", arguments: call.arguments };
  const done = (item) => ({ type: "response.output_item.done", item });
  const completed = (...output) => ({ type: "response.completed", response: { status: "completed", output } });

  it.each([
    ["arguments only in their last event", [text, added, whole, completed()]],
    ["arguments only in the response", [text, added, done(added.item), completed(message, call)]],
    ["the end of the arguments only in the response", [text, added, piece('{"n"'), completed(message, call)]],
    ["a call only in the response", [text, completed(message, call)]],
    ["text only in the response", [added, whole, done(call), completed(message, call)]],
    [
      "other ids and spacing in the response",
      [
        text,
        done(message),
        done(call),
        completed({ ...message, id: "x" }, { ...call, id: "y", call_id: "z", arguments: '{ "n": 1 }' }),
      ],
    ],
  ])("reads one with %s", async (_, script) => {
    await pinScript(api, "m", events(...script), UPSTREAMS.responses);
    for (const ask of Object.values(MODES)) {
      const tool_calls = [{ id: "c", function: { name: "f", arguments: call.arguments } }];
      expect((await ask()).choices[0].message).toMatchObject({ content: "Ok", tool_calls });
    }
  });

  it.each([
    ["arguments that change", [added, piece('{"n":2}'), completed(call)]],
    ["a call that never ends", [added, completed()]],
  ])("fails on %s", async (_, script) => {
    await pinScript(api, "m", events(...script), UPSTREAMS.responses);
    for (const ask of Object.values(MODES)) await expect(ask()).rejects.toThrow(/cannot be read/);
  });
});

it("fails on an image from Gemini", async () => {
  const parts = [{ inlineData: { mimeType: "image/png", data: "AAAA" } }];
  await pinScript(api, "m", events({ candidates: [{ content: { parts }, finishReason: "STOP" }] }), UPSTREAMS.gemini);
  await expect(MODES.plain()).rejects.toMatchObject({ status: 502, message: expect.stringContaining("an image") });
});

it("prices cached input by the pin's own rates", async () => {
  const workspace = await newWorkspace();
  const usage = {
    input_tokens: 100,
    cache_creation_input_tokens: 200,
    cache_read_input_tokens: 700,
    output_tokens: 10,
  };
  const script = failing(200, { type: "message", content: [], stop_reason: "end_turn", usage });
  const price = { input: 2, output: 10, cache_read: 0.2, cache_write: 2.5 };
  await pinScript(workspace, "m", script, { provider: "anthropic", price });
  await workspace.post("/v1/chat/completions", { model: "m", messages: user("Hi") });
  const { input_tokens, cost_usd } = (await workspace.get("/v1/usage")).body.production;
  expect([input_tokens, cost_usd * 1e6]).toEqual([1000, expect.closeTo(200 + 500 + 140 + 100)]);
});
