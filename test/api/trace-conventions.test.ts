// How a span is read, in each convention's forms.
import * as fc from "fast-check";
import { beforeAll, describe, expect, it } from "vitest";
import { newWorkspace } from "../support/api.ts";
import { chat, exportOf, said, span } from "../support/traces.ts";

let api: Awaited<ReturnType<typeof newWorkspace>>;
beforeAll(async () => {
  api = await newWorkspace({ logging: true });
});

/** The span's log, or why it was rejected. */
async function read(attributes, fields?) {
  const sent = span(attributes, fields);
  const { status, body, text } = await api.post("/v1/traces", exportOf([sent]));
  expect(status, text).toBe(200);
  const log = await api.get(`/v1/logs/${sent.traceId}-${sent.spanId}`);
  if (body.partialSuccess) expect(log.status).toBe(404);
  return body.partialSuccess?.errorMessage ?? log.body;
}

const json = JSON.stringify;
const flatten = (prefix, value) =>
  typeof value === "object" && value !== null
    ? Object.assign({}, ...Object.entries(value).map(([key, member]) => flatten(`${prefix}.${key}`, member)))
    : { [prefix]: value };

const FIND = { name: "find", description: "Finds an order.", parameters: { type: "object" } };
const CALL = { id: "c1", type: "function", function: { name: "find", arguments: '{"order":7}' } };
const MESSAGES = [
  { role: "system", content: "Be brief." },
  { role: "user", content: "Where is 7?" },
  { role: "assistant", content: null, tool_calls: [CALL] },
  { role: "tool", tool_call_id: "c1", content: '{"at":"depot"}' },
];
const ANSWER = { role: "assistant", content: "At the" };

const GEN_AI = { "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt" };
const CURRENT = {
  "gen_ai.system_instructions": [{ type: "text", content: "Be brief." }],
  "gen_ai.input.messages": [
    said("user", "Where is 7?"),
    { role: "assistant", parts: [{ type: "tool_call", id: "c1", name: "find", arguments: { order: 7 } }] },
    { role: "user", parts: [{ type: "tool_call_response", id: "c1", response: { at: "depot" } }] },
  ],
  "gen_ai.output.messages": [{ ...said("assistant", "At the"), finish_reason: "max_tokens" }, said("assistant", "Or")],
};
const asJson = (attributes) =>
  Object.fromEntries(Object.entries(attributes).map(([name, value]) => [name, json(value)]));
const CUT = { "gen_ai.response.finish_reasons": ["length"] };

const openInference = (messages = MESSAGES, extra = {}) => ({
  "openinference.span.kind": "LLM",
  "llm.model_name": "gpt",
  ...flatten(
    "llm.input_messages",
    messages.map((message) => ({
      message: { ...message, tool_calls: message.tool_calls?.map((tool_call) => ({ tool_call })) },
    })),
  ),
  ...flatten("llm.output_messages.0.message", ANSWER),
  ...extra,
});
const invoked = (params) => openInference(MESSAGES, { "llm.invocation_parameters": json(params) });

it.for([
  ["GenAI's messages as JSON", { ...GEN_AI, ...asJson(CURRENT) }],
  ["GenAI's messages as values", { ...GEN_AI, ...CURRENT }],
  ["an operation in another spelling", { ...GEN_AI, ...CURRENT, "gen_ai.operation.name": "Chat.completions" }],
  ["GenAI's messages under OpenInference's kind", { ...GEN_AI, ...CURRENT, "openinference.span.kind": "LLM" }],
  ["GenAI's event of details", GEN_AI, [["gen_ai.client.inference.operation.details", asJson(CURRENT)]]],
  [
    "an event for each message",
    GEN_AI,
    [
      ...MESSAGES.map(({ role, content, tool_calls, tool_call_id: id }) => [
        `gen_ai.${role}.message`,
        { content, id, tool_calls: json(tool_calls) },
      ]),
      ["gen_ai.choice", { index: 1, message: "Or" }],
      ["gen_ai.choice", { index: 0, message: "At the", finish_reason: "length" }],
    ],
  ],
  [
    "events with their bodies as JSON",
    GEN_AI,
    [
      ...MESSAGES.map((message) => [`gen_ai.${message.role}.message`, { "gen_ai.event.content": json(message) }]),
      ["gen_ai.choice", { "gen_ai.event.content": json({ message: ANSWER, finish_reason: "length" }) }],
    ],
  ],
  [
    "events of the prompt and the completion",
    { "gen_ai.request.model": "gpt", ...CUT },
    [
      ["gen_ai.content.prompt", { "gen_ai.prompt": json(MESSAGES) }],
      ["gen_ai.content.completion", { "gen_ai.completion": "At the" }],
    ],
  ],
  [
    "a flattened prompt and completion",
    {
      ...{ "llm.request.type": "chat", "gen_ai.response.model": "gpt" },
      ...flatten(
        "gen_ai.prompt",
        MESSAGES.with(2, { role: "assistant", tool_calls: [{ id: "c1", ...CALL.function }] }),
      ),
      ...flatten("gen_ai.completion", [
        { role: "thinking", content: "Hm." },
        { ...ANSWER, finish_reason: "length" },
      ]),
    },
  ],
  [
    "Anthropic's client, which has its own name for the finish reason",
    {
      ...{ ...GEN_AI, ...CURRENT, "anthropic.message.stop_reason": "max_tokens" },
      "gen_ai.output.messages": [said("assistant", "At the")],
    },
  ],
  [
    "an answer among the provider's markers and its own tool's call",
    {
      ...{ ...GEN_AI, ...CURRENT, ...CUT },
      "gen_ai.output.messages": [
        {
          role: "assistant",
          parts: [
            { type: "custom", kind: "anthropic.message_start" },
            { type: "anthropic_redacted_thinking" },
            { type: "tool_call", id: "s1", name: "web_search", arguments: {} },
            { type: "tool_call_response", id: "s1", response: [] },
            { type: "text", content: "At the" },
          ],
        },
      ],
    },
  ],
  ["OpenInference's messages", openInference(MESSAGES, { "llm.finish_reason": "length" })],
  [
    "OpenInference's, with the finish reason only in the reply",
    openInference(MESSAGES, {
      "output.mime_type": "application/json",
      "output.value": json({ incomplete_details: { reason: "max_output_tokens" } }),
    }),
  ],
])("reads the same call from %s", async ([, attributes, events]) => {
  const { messages, response, finish_reason, model } = await read(attributes, { events });
  expect([messages, response, finish_reason, model]).toEqual([MESSAGES, ANSWER, "length", "gpt"]);
});

it("orders flattened messages by number, however they arrive", async () => {
  const messages = Array.from({ length: 12 }, (_, index) => ({ role: "user", content: `${index}` }));
  expect((await read(Object.fromEntries(Object.entries(openInference(messages)).reverse()))).messages).toEqual(
    messages,
  );
});

it.for([
  { "gen_ai.tool.definitions": json([{ type: "function", ...FIND }]) },
  { "gen_ai.tool.definitions": json([{ ...FIND, parameters: undefined, inputSchema: FIND.parameters }]) },
  flatten("llm.request.functions.0", { ...FIND, parameters: json(FIND.parameters) }),
  openInference(MESSAGES, {
    "llm.tools.0.tool.json_schema": json({ ...FIND, parameters: undefined, input_schema: FIND.parameters }),
  }),
  invoked({ tools: [{ type: "function", function: FIND }] }),
])("reads tools, form %#", async (attributes) => {
  const { tools, params } = await read({ ...chat(), ...attributes });
  expect([tools, params]).toEqual([[{ type: "function", function: FIND }], {}]);
});

it("leaves out reasoning that is listed as a message, and joins the items of one answer", async () => {
  const items = [
    { role: "assistant", parts: [{ type: "reasoning", content: "Hm." }] },
    said("assistant", "A"),
    said("assistant", "B"),
  ];
  const attributes = { ...chat(), "gen_ai.output.messages": json(items) };
  expect((await read(attributes)).response.content).toBe("A");
  const { response } = await read({ ...attributes, "openai.api.type": "responses" });
  expect(response.content.map(({ text }) => text)).toEqual(["A", "B"]);
});

it("reads a call to Anthropic, with its system prompt among the parameters", async () => {
  const turns = [MESSAGES[1], MESSAGES[2], { ...MESSAGES[3], role: "user" }];
  const params = json({ max_tokens: 9, system: "Be brief.", container: "c" });
  expect((await read(openInference(turns, { "llm.invocation_parameters": params }))).messages).toEqual(MESSAGES);
  const words = { "llm.input_messages.3.message.contents.1.message_content.text": "And 8?" };
  const { messages } = await read(openInference([MESSAGES[0], ...turns], words));
  expect(messages).toEqual([...MESSAGES, { role: "user", content: "And 8?" }]);
});

const FORCED = { type: "function", function: { name: "find" } };

it.for([
  [
    { max_completion_tokens: 9, user: "u1", stream: true, tool_choice: FORCED },
    { max_tokens: 9, tool_choice: FORCED },
  ],
  [
    {
      reasoning: { effort: "low" },
      text: { format: { type: "json_object" } },
      tool_choice: { type: "function", name: "find" },
    },
    { reasoning_effort: "low", response_format: { type: "json_object" }, tool_choice: FORCED },
  ],
  [
    { max_tokens: 9, stop_sequences: ["."], tool_choice: { type: "tool", name: "find" } },
    { max_tokens: 9, stop: ["."], tool_choice: FORCED },
  ],
  [{ tools: [FIND, { type: "web_search" }], extra: "secret" }, { assay: { not_kept: ["extra", "tools"] } }],
])("keeps the parameters %j as the gateway would", async ([sent, kept]) => {
  expect((await read(invoked({ tools: [FIND], ...sent }))).params).toEqual(kept);
});

it("says that it lacks the tools or the format that a call must have had", async () => {
  const { params } = await read({ ...GEN_AI, ...CURRENT, "gen_ai.output.type": "json" });
  expect(params).toEqual({ assay: { not_kept: ["response_format.type", "tools"] } });
});

it("keeps images, a long id's digits, an empty answer and metadata", async () => {
  const parts = [
    { type: "blob", modality: "image", mime_type: "image/png", content: "AAAA" },
    { type: "uri", modality: "image", uri: "https://example.com/a.png" },
  ];
  const call =
    '{"role": "assistant", "parts": [{"type": "tool_call", "name": "f", "arguments": {"id": 12345678901234567891}}]}';
  const { messages, response } = await read({
    ...GEN_AI,
    "gen_ai.input.messages": `[${json({ role: "user", parts })}, ${call}]`,
    "gen_ai.output.messages": json([{ role: "assistant", parts: [], finish_reason: "length" }]),
  });
  expect(messages[0].content.map(({ image_url }) => image_url.url)).toEqual([
    "data:image/png;base64,AAAA",
    parts[1].uri,
  ]);
  expect(messages[1].tool_calls[0].function.arguments).toBe('{"id":12345678901234567891}');
  expect(response).toEqual({ role: "assistant", content: "" });
  expect((await read(openInference(MESSAGES, { metadata: '{"plan": "pro"}' }))).metadata).toEqual({ plan: "pro" });
});

describe("a call that would be logged wrongly is rejected", () => {
  const input = (...messages) => ({ ...chat(), "gen_ai.input.messages": json(messages) });
  const events = [
    ["gen_ai.user.message", { content: "Hi" }],
    ["gen_ai.choice", { message: "Hello" }],
  ];

  it.for([
    [
      "no answer",
      { ...input(said("user", "Hi"), said("assistant", "Yes?")), "gen_ai.output.messages": undefined },
      /lacks/,
    ],
    ["only roles", input(said("system", "Be brief."), said("user", undefined)), /lacks/],
    ["only a system prompt", { ...chat(), ...CURRENT, "gen_ai.input.messages": undefined }, /lacks/],
    ["hidden text", openInference([{ role: "user", content: "__REDACTED__" }]), /OPENINFERENCE_HIDE/],
    ["JSON cut short", { ...chat(), "gen_ai.input.messages": '[{"role": "us' }, /VALUE_LENGTH_LIMIT/],
    [
      "text cut short",
      openInference(MESSAGES, { "input.mime_type": "application/json", "input.value": '{"mo' }),
      /VALUE_LENGTH/,
    ],
    [
      "lost attributes",
      { ...openInference(), "openinference.span.kind": undefined },
      /ATTRIBUTE_COUNT/,
      { droppedAttributesCount: 1 },
    ],
    ["lost events", GEN_AI, /EVENT_COUNT_LIMIT/, { events, droppedEventsCount: 1 }],
    ["content that Anthropic's client cut", { ...chat(), "anthropic.content.truncated": true }, /MAX_CONTENT_BYTES/],
    ["Anthropic's client without content", { ...GEN_AI, "anthropic.message.stop_reason": "end_turn" }, /CONTENT_MODE/],
    ["the AI SDK's older form", { ...GEN_AI, "ai.prompt.messages": "[]" }, /registerTelemetry/],
    [
      "one result of two",
      openInference(MESSAGES.with(2, { ...MESSAGES[2], tool_calls: [{ ...CALL, id: "c0" }, CALL] })),
      /left out/,
    ],
    [
      "a document that is only in the request",
      openInference(MESSAGES, { "input.value": json({ messages: [{ content: [{ type: "document", source: {} }] }] }) }),
      /left out/,
    ],
    ["a compacted prompt", input({ parts: [{ type: "custom", kind: "openai.compaction" }] }), /not text, an image/],
    ["a stored conversation", invoked({ previous_response_id: "resp_1" }), /previous_response_id/],
    ["a stored file", input({ role: "user", parts: [{ type: "file", file_id: "f" }] }), /not text, an image/],
    ["an unknown role", input(said("critic", "Hi")), /messages\[0\].role/],
    ["ids in base64", chat(), /32 hex digits/, { traceId: "W47-95gDgQPSabYzgT_GDA==" }],
  ])("for %s", async ([, attributes, remedy, fields]) => {
    expect(await read(attributes, fields)).toMatch(remedy);
  });
});

it("stores or rejects a span whatever its attributes hold, and never fails", async () => {
  const words = fc.constantFrom(
    "user",
    "tool",
    "assistant",
    "text",
    "tool_call",
    "tool_call_response",
    "blob",
    "image",
  );
  const keys = fc.constantFrom(
    ..."role parts content type id name arguments function tool_calls response message".split(" "),
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      words,
      fc.jsonValue({ maxDepth: 0 }),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(keys, tie("value"), { maxKeys: 4 }),
    ),
  }));
  const bases = [
    { ...GEN_AI, ...CURRENT, "gen_ai.tool.definitions": [FIND], "gen_ai.request.max_tokens": 9 },
    invoked({}),
  ];
  const damaged = (base) =>
    fc
      .tuple(fc.constantFrom(...Object.keys(base)), value, fc.boolean())
      .map(([name, held, isText]) => span({ ...base, [name]: isText ? json(held) : held }));
  const spans = await fc.sample(fc.oneof(...bases.map(damaged)), { seed: 1, numRuns: 1000 });
  const { status, text } = await api.post("/v1/traces", exportOf(spans));
  expect(status, text).toBe(200);
});
