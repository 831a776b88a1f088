import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { PartStream } from "../../../src/api/chat/parts.ts";
import { CODECS } from "../../../src/api/chat/routes.ts";
import { importedParams } from "../../../src/gateway/replay.ts";
import { client, expectError, newWorkspace } from "../../support/api.ts";
import { newCriterion, runEval, settled } from "../../support/evals.ts";
import { anthropicClient, events, failing, openaiClient, pinScript, UPSTREAMS, user } from "../../support/gateway.ts";

// Every API that callers speak, through its maker's SDK, against every wire format of a provider.

const schema = { type: "object", properties: { to: { type: "string" } } };

/** For each codec, a conversation: `ask` gives the reply's calls and text, and `answer` appends the calls' results. */
const CONVERSATIONS = {
  "/v1/chat/completions"(api, prompt, headers?) {
    const { completions } = openaiClient(api, headers).chat;
    const tools = [{ type: "function", function: { name: "send", parameters: schema } }];
    const messages = [{ role: "system", content: "Be brief." }, ...user(prompt)];
    const request = { model: "m", messages, tools, max_tokens: 99, stop: ["END"], metadata: { plan: "pro" } };
    return {
      async ask(stream) {
        const { id, choices } = await (stream
          ? completions.stream(request).finalChatCompletion()
          : completions.create(request));
        const { message } = choices[0];
        messages.push(message);
        const calls = message.tool_calls?.map((call) => [call.id, JSON.parse(call.function.arguments)]) ?? [];
        return { id, text: message.content, calls };
      },
      answer: (ids) => messages.push(...ids.map((id) => ({ role: "tool", tool_call_id: id, content: "Sent" }))),
    };
  },
  "/v1/responses"(api, prompt, headers?) {
    const { responses } = openaiClient(api, headers);
    const tools = [{ type: "function", name: "send", parameters: schema }];
    const input = user(prompt);
    const request = {
      model: "m",
      instructions: "Be brief.",
      input,
      tools,
      max_output_tokens: 99,
      metadata: { plan: "pro" },
    };
    return {
      async ask(stream) {
        const { id, output, output_text } = await (stream
          ? responses.stream(request).finalResponse()
          : responses.create(request));
        input.push(...output);
        const calls = output.filter(({ call_id }) => call_id).map((call) => [call.call_id, JSON.parse(call.arguments)]);
        return { id, text: output_text, calls };
      },
      answer: (ids) => input.push(...ids.map((call_id) => ({ type: "function_call_output", call_id, output: "Sent" }))),
    };
  },
  "/v1/messages"(api, prompt, headers?) {
    const sdk = anthropicClient(api, headers).messages;
    const tools = [{ name: "send", input_schema: schema }];
    const messages = user(prompt);
    const request = { model: "m", system: "Be brief.", messages, tools, max_tokens: 99, metadata: { plan: "pro" } };
    return {
      async ask(stream) {
        const { id, content } = await (stream ? sdk.stream(request).finalMessage() : sdk.create(request));
        messages.push({ role: "assistant", content });
        const calls = content.filter(({ input }) => input).map((call) => [call.id, call.input]);
        return { id, text: content.map(({ text = "" }) => text).join(""), calls };
      },
      answer: (ids) =>
        messages.push(...user(ids.map((tool_use_id) => ({ type: "tool_result", tool_use_id, content: "Sent" })))),
    };
  },
};

const LOOP = {
  reasoning: "Write to [EMAIL_1].",
  text: "Sending.",
  calls: [1, 2].map(() => ({ name: "send", args: { to: "[EMAIL_1]" } })),
  afterTools: { text: "Sent to [EMAIL_1]." },
};
const PROMPT = "Write to pat@example.com";

const api = await newWorkspace({ logging: true });
await api.create("/v1/projects", { id: "prj_eu", name: "EU", region: "eu" });

describe.each(CODECS.map(({ route }) => route.path))("%s", (path) => {
  const converse = CONVERSATIONS[path];

  describe.each([false, true])("with stream: %s", (stream) => {
    it.each(Object.keys(UPSTREAMS))("completes a tool loop on %s, redacted, metered and logged", async (upstream) => {
      const project_id = (await api.create("/v1/projects", { name: "Loop" })).id;
      const server = await pinScript(api, "m", LOOP, UPSTREAMS[upstream]);
      const conversation = converse(api, PROMPT, { "X-Assay-Project": project_id });
      const first = await conversation.ask(stream);
      expect([first.text, ...first.calls.map(([, args]) => args.to)]).toEqual([
        "Sending.",
        "pat@example.com",
        "pat@example.com",
      ]);
      conversation.answer(first.calls.map(([id]) => id));
      const { id, text } = await conversation.ask(stream);
      expect(text).toBe("Sent to pat@example.com.");

      const bodies = (await server.requests()).map(({ body }) => body);
      expect(JSON.stringify(bodies)).not.toMatch(/pat@|assay_|"pro"/);
      const shownAgain = upstream === "openai" ? '"reasoning_content":"' : ':"signed"';
      expect(JSON.stringify(bodies[1])).toContain(shownAgain);
      for (const [callId] of first.calls) expect(JSON.stringify(bodies[1]).split(`"${callId}"`)).toHaveLength(3);

      const { body: log } = await api.get(`/v1/logs/${id}`);
      expect(log).toMatchObject({
        project_id,
        params: { max_tokens: 99 },
        metadata: { plan: "pro" },
        response: { content: text },
      });
      expect(log.tools).toEqual([{ type: "function", function: { name: "send", parameters: schema } }]);
      expect(log.messages.map(({ role, content }) => `${role}: ${content}`)).toEqual([
        ...["system: Be brief.", `user: ${PROMPT}`, "assistant: Sending.", "tool: Sent", "tool: Sent"],
      ]);
      const { production } = (await api.get(`/v1/usage?project_id=${project_id}`)).body;
      expect(production).toMatchObject({ calls: 2, input_tokens: 60, output_tokens: 24 });
    });

    it("keeps to a project's region", async () => {
      const server = await pinScript(api, "m", LOOP);
      const asking = converse(api, PROMPT, { "X-Assay-Project": "prj_eu" }).ask(stream);
      await expect(asking).rejects.toMatchObject({
        status: 400,
        message: expect.stringContaining("only models in region eu"),
      });
      expect(await server.requests()).toEqual([]);
    });

    it("fails, and logs nothing, when the provider's stream breaks off", async () => {
      await pinScript(api, "m", { text: "Half an answer", cutAfter: 3 });
      const asking = converse(api, PROMPT, { "X-Assay-Tag": "broken" }).ask(stream);
      await expect(asking).rejects.toThrow(/ended its reply without a finish reason/);
      expect((await api.get("/v1/logs?tag=broken")).body.data).toEqual([]);
    });

    it("keeps apart the arguments of calls that are streamed in turns", async () => {
      const delta = (index, json, name?) => ({
        choices: [{ delta: { tool_calls: [{ index, function: { name, arguments: json } }] } }],
      });
      const deltas = [delta(0, '{"to"', "send"), delta(1, '{"to"', "send"), delta(0, ':"a"}'), delta(1, ':"b"}')];
      await pinScript(api, "m", events(...deltas, { choices: [{ finish_reason: "tool_calls" }] }));
      expect((await converse(api, "Hi").ask(stream)).calls.map(([, args]) => args.to)).toEqual(["a", "b"]);
    });
  });
});

it.each(CODECS.map(({ route }) => route.path))(
  "labels traffic of %s, and replays it with its parameters",
  async (path) => {
    const workspace = await newWorkspace({ logging: true });
    await pinScript(workspace, "m", LOOP, UPSTREAMS.anthropic);
    const conversation = CONVERSATIONS[path](workspace, PROMPT);
    const { id, calls } = await conversation.ask(true);
    conversation.answer(calls.map(([callId]) => callId));
    await conversation.ask(true);
    const criterion = await newCriterion(workspace);
    await workspace.create(`/v1/criteria/${criterion.id}/labels`, { labels: [{ request_id: id, verdict: "pass" }] });

    const server = await pinScript(
      workspace,
      "next",
      { text: "Done" },
      { ...UPSTREAMS.anthropic, params: { temperature: 0 } },
    );
    const body = { baseline_model: "next", assertions: [{ type: "completed" }] };
    const { results } = await settled(workspace, (await workspace.create("/v1/evals", body)).id);
    const bodies = (await server.requests()).map((request) => request.body);
    expect(bodies).toMatchObject(
      [0, 1].map(() => ({ max_tokens: 99, system: "Be brief.", tools: [{ name: "send" }] })),
    );
    expect(JSON.stringify(bodies)).toContain("tool_result");
    expect(JSON.stringify(bodies)).not.toMatch(/signed|temperature/);
    // Anthropic's own form holds the text of reasoning only in the signed block.
    const reasoning_content = path === "/v1/messages" ? undefined : 1;
    expect(results.per_model[0].left_out_params).toEqual({ temperature: 2, reasoning_content });
  },
);

it("sends parts in order and whole, however their deltas arrive", () => {
  const piece = fc.string({ minLength: 1 });
  const call = fc
    .tuple(fc.nat(2), piece)
    .map(([index, json]) => ({ tool_calls: [{ index, id: `c${index}`, function: { arguments: json } }] }));
  const delta = fc.oneof(
    fc.record({ content: piece }),
    fc.record({ reasoning: piece }),
    fc.constant({ thinking_blocks: [{}] }),
    call,
  );
  const property = fc.property(fc.array(delta), (deltas) => {
    const steps = [];
    const sent = [];
    const stream = new PartStream({
      begin: (_, index) => steps.push(`begin ${index}`) && sent.push([]),
      extend: (_, index, text) => sent[steps.at(-1) === `begin ${index}` && index].push(text),
      finish: (_, index) => steps.push(`finish ${index}`),
    });
    for (const each of deltas) stream.push(each);
    stream.end();
    expect(steps).toEqual(stream.parts.flatMap((_, index) => [`begin ${index}`, `finish ${index}`]));
    expect(sent.map((texts) => texts.join(""))).toEqual(stream.parts.map(({ text }) => text));
    const said = stream.parts.flatMap(({ kind, text }) => (kind === "text" ? text : []));
    expect(said.join("")).toBe(deltas.map(({ content = "" }) => content).join(""));
  });
  fc.assert(property, { seed: 1 });
});

it.each([
  ["/v1/messages", { messages: user("Hi"), max_tokens: 9, thinking: { type: "adaptive" } }, {}, { thinking: 1 }],
  ["/v1/messages", { messages: user("Hi"), max_tokens: 9, thinking: { type: "adaptive" } }, UPSTREAMS.anthropic],
  ["/v1/responses", { input: "Hi", max_tokens: 33, reasoning: { summary: "auto" } }, {}, { reasoning: 1 }],
  ["/v1/responses", { input: "Hi", max_output_tokens: 9, truncation: "auto" }, UPSTREAMS.responses],
  ["/v1/chat/completions", { messages: user("Hi"), max_tokens: 9, top_a: 0.1, guided_choice: ["a"] }, {}],
  [
    "/v1/chat/completions",
    { messages: user("Hi"), max_tokens: 9, thinkingConfig: { thinkingBudget: 0 }, safetySettings: [{ category: "x" }] },
    UPSTREAMS.gemini,
  ],
])("replays a call of %s as production sent it, also once imported (%#)", async (path, fields, settings, leftOut?) => {
  const workspace = await newWorkspace({ logging: true });
  const server = await pinScript(workspace, "m", { text: "Hello" }, settings);
  const { id } = (await workspace.post(path, { model: "m", ...fields })).body;
  const run = await runEval(workspace, { baseline_model: "m", assertions: [{ type: "completed" }] });
  const [production, replay] = await server.requests();
  expect(replay.body).toEqual(production.body);
  expect(run.results.per_model[0].left_out_params).toEqual(leftOut);
  const { params } = (await workspace.get(`/v1/logs/${id}`)).body;
  expect(importedParams(params)).toEqual(params);
});

it("counts in a run the parameters that a log did not keep", async () => {
  const workspace = await newWorkspace({ logging: true });
  const server = await pinScript(workspace, "m", { text: "Hello" });
  const fields = { mirostat: 2, "pat@example.com": 1, user: "u1" };
  await workspace.post("/v1/chat/completions", { model: "m", messages: user("Hi"), ...fields });
  const run = await runEval(workspace, { baseline_model: "m", assertions: [{ type: "completed" }] });
  expect(run.results.per_model[0].left_out_params).toEqual({ mirostat: 1, other: 1 });
  expect(JSON.stringify((await server.last()).body)).not.toMatch(/mirostat|assay/);
});

it.each([
  ["/v1/responses", { input: "Hi" }],
  ["/v1/messages", { messages: user("Hi"), max_tokens: 9 }],
])("gives one answer on %s", async (path, fields) => {
  const server = await pinScript(api, "m", { text: "Hello" });
  expectError(await api.post(path, { model: "m", ...fields, n: 2 }), 400, /one answer/);
  expect((await api.post(path, { model: "m", ...fields, n: 1 })).status).toBe(200);
  expect(await server.requests()).toHaveLength(1);
});

it("lists the models for a key in x-api-key", async () => {
  expect((await client().get("/v1/models", undefined, { "x-api-key": api.key })).status).toBe(200);
  expect((await client().get("/v1/models", undefined, { "x-api-key": "wrong" })).status).toBe(401);
});

describe("/v1/responses", () => {
  const ask = (fields, headers?) => api.post("/v1/responses", { model: "m", input: "Hi", ...fields }, headers);

  it.each([
    [{ previous_response_id: "resp_1" }, /previous_response_id.*whole conversation/],
    [{ conversation: "conv_1" }, /conversation.*whole conversation/],
    [{ background: true }, /Remove background/],
    [{ input: [{ type: "item_reference", id: "msg_1" }] }, /input\[0\].*store: false/],
    [{ input: [{ type: "web_search_call" }] }, /input\[0\]\.type.*function tools/],
    [{ input: user([{ type: "input_audio" }]) }, /input\[0\]\.content\[0\]\.type/],
    [{ input: [{ type: "reasoning", encrypted_content: "assay_x" }] }, /damaged/],
    [{ tools: [{ type: "web_search" }] }, /tools\[0\]\.type.*function tool/],
    [{ input: [] }, /no prompt/],
  ])("refuses by name what it cannot do (%#)", async (fields, message) => {
    const server = await pinScript(api, "m", { text: "Hello" });
    expectError(await ask(fields), 400, message);
    expect(await server.requests()).toEqual([]);
  });

  it("translates images, structured output and reasoning, and names what has no translation", async () => {
    const server = await pinScript(api, "m", { text: "{", finish: "length" });
    const { body } = await ask({
      input: user([{ type: "input_image", image_url: "data:image/png;base64,AAAA", detail: "low", hue: 1 }]),
      text: { format: { type: "json_schema", name: "mail", schema, strict: true } },
      ...{ reasoning: { effort: "low", summary: "auto" }, max_tool_calls: 1, temperature: 0 },
    });
    expect(body).toMatchObject({
      status: "incomplete",
      incomplete_details: { reason: "max_output_tokens" },
      temperature: 0,
    });
    expect(body.left_out).toEqual(["hue", "max_tool_calls", "reasoning"]);
    expect((await server.last()).body).toEqual({
      messages: user([{ type: "image_url", image_url: { url: "data:image/png;base64,AAAA", detail: "low" } }]),
      response_format: { type: "json_schema", json_schema: { name: "mail", schema, strict: true } },
      ...{
        model: "upstream",
        reasoning_effort: "low",
        temperature: 0,
        stream: true,
        stream_options: { include_usage: true },
      },
    });
  });

  it("passes citations on", async () => {
    const fields = { url: "https://example.com/", title: "A", start_index: 0, end_index: 3 };
    const flat = { type: "url_citation", ...fields };
    const deltas = [{ content: "See" }, { annotations: [{ type: "url_citation", url_citation: fields }] }];
    const item = { type: "message", id: "m1", content: [{ type: "output_text", text: "See", annotations: [flat] }] };
    const scripts = [
      [events(...deltas.map((delta) => ({ choices: [{ delta }] })), { choices: [{ finish_reason: "stop" }] })],
      [events({ type: "response.completed", response: { status: "completed", output: [item] } }), UPSTREAMS.responses],
    ];
    for (const [script, settings] of scripts) {
      await pinScript(api, "m", script, settings);
      const streamed = await openaiClient(api).responses.stream({ model: "m", input: "Hi" }).finalResponse();
      for (const { output } of [(await ask({})).body, streamed])
        expect(output[0].content[0].annotations).toEqual([flat]);
    }
  });

  it("takes back, from a client that sends only ids, the text and reasoning that they stand for", async () => {
    const server = await pinScript(api, "m", { reasoning: "Hm.", text: "Hello pat@example.com" });
    expect((await ask({})).body.output).toHaveLength(2);
    const { output } = (await ask({}, { "user-agent": "ai/7.1 ai-sdk-provider-utils/5.0" })).body;
    const references = output.map(({ id }) => ({ type: "item_reference", id }));
    await ask({ input: [...references, ...user("Again")] });
    const earlier = { role: "assistant", content: "Hello [EMAIL_1]", reasoning_content: "Hm." };
    expect((await server.last()).body.messages).toEqual([earlier, ...user("Again")]);
    expectError(await ask({ input: references.slice(0, 2) }), 400, /refers to an item/);
  });
});

describe("/v1/messages", () => {
  const ask = (fields, headers = { "x-api-key": api.key }) =>
    client().post("/v1/messages?beta=true", { model: "m", max_tokens: 9, messages: user("Hi"), ...fields }, headers);

  it.each([
    [{}, { "x-api-key": "wrong" }, 401, "authentication_error", /unknown or revoked/],
    [{ model: "nope" }, undefined, 404, "not_found_error", /no model/],
    [{ max_tokens: undefined }, undefined, 400, "invalid_request_error", /max_tokens is required/],
    [{ tools: [{ type: "web_search_20250305", name: "s" }] }, undefined, 400, "invalid_request_error", /Server tools/],
    [{ messages: user([{ type: "search_result" }]) }, undefined, 400, "invalid_request_error", /content\[0\]\.type/],
    [{ inference_geo: "us" }, undefined, 400, "invalid_request_error", /where the call goes/],
    [{}, undefined, 429, "rate_limit_error", /rate limit/],
  ])("gives errors in Anthropic's form (%#)", async (fields, headers, status, type, message) => {
    await pinScript(api, "m", failing(429));
    const response = await ask(fields, headers);
    const body = {
      type: "error",
      error: { type, message: expect.stringMatching(message) },
      request_id: response.headers.get("request-id"),
    };
    expect(response).toMatchObject({ status, body });
  });

  it("has the SDK's tool runner send whole conversations, in place of its thread", async () => {
    const server = await pinScript(api, "m", LOOP);
    const tools = [{ name: "send", input_schema: schema, parse: (input) => input, run: () => "Sent" }];
    await anthropicClient(api).beta.messages.toolRunner({ model: "m", max_tokens: 9, messages: user("Hi"), tools });
    expect((await server.requests()).map(({ body }) => body.messages.length)).toEqual([1, 4]);
  });

  it("keeps Anthropic's own fields for Anthropic, and names them as left out for another", async () => {
    const cache_control = { type: "ephemeral" };
    const result = {
      type: "tool_result",
      tool_use_id: "t1",
      content: [{ type: "text", text: "No" }],
      is_error: true,
      cache_control,
    };
    const fields = {
      system: [{ type: "text", text: "Be brief.", cache_control }],
      messages: [
        ...user([{ type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } }]),
        {
          role: "assistant",
          content: [
            { type: "redacted_thinking", data: "x" },
            { type: "tool_use", id: "t1", name: "send", input: {} },
          ],
        },
        ...user([result, { type: "text", text: "Well?" }]),
      ],
      tools: [{ name: "send", input_schema: schema, cache_control }],
      tool_choice: { type: "any", disable_parallel_tool_use: true },
      output_config: { effort: "low", format: { type: "json_schema", schema } },
      ...{ thinking: { type: "adaptive" }, speed: "fast", stop_sequences: ["END"] },
    };
    const server = await pinScript(api, "m", { text: "Hello" }, UPSTREAMS.anthropic);
    const { body } = await ask(fields);
    expect((await server.last()).body).toEqual({ ...fields, model: "upstream", max_tokens: 9, stream: true });
    expect(body).toMatchObject({ stop_reason: "end_turn", usage: { input_tokens: 20, cache_read_input_tokens: 10 } });
    expect(body.left_out).toBeUndefined();
    await pinScript(api, "m", { text: "Hello" }, UPSTREAMS.openai);
    expect((await ask(fields)).body.left_out).toEqual(["cache_control", "is_error", "speed", "thinking"]);
  });

  it("gives no tool call whose arguments cannot be read", async () => {
    const tool_calls = [{ id: "a", function: { name: "send", arguments: "{oops" } }];
    await pinScript(api, "m", events({ choices: [{ delta: { tool_calls }, finish_reason: "tool_calls" }] }));
    for (const stream of [false, true]) {
      const conversation = CONVERSATIONS["/v1/messages"](api, "Hi", { "X-Assay-Tag": "unreadable" });
      await expect(conversation.ask(stream)).rejects.toThrow(/not a JSON object/);
    }
    expect((await api.get("/v1/logs?tag=unreadable")).body.data).toEqual([]);
  });
});

describe("/v1/embeddings", () => {
  it.each(["openai", "gemini"])("embeds on %s, redacted and metered, and logs nothing", async (provider) => {
    const workspace = await newWorkspace({ logging: true });
    const server = await pinScript(workspace, "m", {}, { provider, price: { input: 1, output: 0 } });
    const { embeddings } = openaiClient(workspace);
    for (const format of [{}, { encoding_format: "float" }]) {
      const { data } = await embeddings.create({
        model: "m",
        input: ["a@example.com", "b@example.com", "Hi"],
        ...format,
      });
      expect(data.map(({ embedding }) => [...embedding])).toEqual([
        [9, 0.5],
        [9, 0.5],
        [2, 0.5],
      ]);
    }
    expect(JSON.stringify((await server.last()).body).match(/EMAIL_\d|@/g)).toEqual(["EMAIL_1", "EMAIL_1"]);
    expect((await workspace.get("/v1/usage")).body.production).toMatchObject({
      calls: 2,
      input_tokens: 60,
      cost_usd: 60e-6,
    });
    expect((await workspace.get("/v1/logs")).body.data).toEqual([]);
  });

  it.each([
    [{ input: [[1, 2]] }, {}, {}, /check_embedding_ctx_length/],
    [{ model: "auto" }, {}, {}, /Name a model/],
    [{}, { provider: "anthropic" }, {}, /makes no embeddings/],
    [{}, {}, { "x-assay-project": "prj_eu" }, /residency_violation/],
  ])("refuses before anything is sent (%#)", async (fields, settings, headers, message) => {
    const server = await pinScript(api, "m", {}, settings);
    expectError(await api.post("/v1/embeddings", { model: "m", input: "Hi", ...fields }, headers), 400, message);
    expect(await server.requests()).toEqual([]);
  });

  it("sends neither metadata nor store, and names a value that the pin overrides", async () => {
    const server = await pinScript(api, "m", {}, { params: { dimensions: 2 } });
    const leftOut = async (fields) =>
      (await api.post("/v1/embeddings", { model: "m", input: "Hi", ...fields })).headers.get("x-assay-left-out");
    expect(await leftOut({ dimensions: 256, metadata: { a: "b" }, store: true })).toBe("dimensions, metadata");
    expect((await server.last()).body).toEqual({ model: "upstream", input: ["Hi"], dimensions: 2 });
    expect(await leftOut({ dimensions: 2 })).toBeNull();
  });

  it.each([
    [[1, 1], 502],
    [[0, 2], 502],
    [[undefined, 1], 200],
    [[undefined, undefined], 200],
  ])("answers vectors with the indexes %j with %i", async (indexes, status) => {
    await pinScript(api, "m", failing(200, { data: indexes.map((index) => ({ index, embedding: [1] })) }));
    expect((await api.post("/v1/embeddings", { model: "m", input: ["a", "b"] })).status).toBe(status);
  });

  it("fails when a vector is missing", async () => {
    await pinScript(api, "m", failing(200, { data: [{ index: 0, embedding: [1] }] }));
    expectError(await api.post("/v1/embeddings", { model: "m", input: ["a", "b"] }), 502, /cannot be read/);
  });
});
