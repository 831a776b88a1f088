// A loopback server that speaks OpenAI's two, Anthropic's and Gemini's wire formats, by the path that it is called on.
//
// A test PUTs a script to /NAME, pins a model to the base URL /NAME, and GETs /NAME for the requests that arrived.
// A script is a reply, `{text, reasoning, calls, finish}`, streamed in the maker's format; `{echo: true}`, which
// replies with the request's body; or raw, `{status, headers, chunks}`. `pauseMs` separates its chunks, and `ending`
// is "hang", "drop" or "repeat" (the last chunk, for ever). `cutAfter` keeps only so many chunks, and a null `status`
// sends no headers. `afterTools` is the script for a request that ends with a tool's result, and `refuse`,
// `{pattern, ...script}`, for one whose body matches.
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

/** Pieces so short that every placeholder is split. */
const pieces = (text = "") => text.match(/.{1,3}/gs) ?? [];
const data = (event) => `data: ${JSON.stringify(event)}\n\n`;

function openaiEvents({ text, reasoning, calls = [], finish = calls.length ? "tool_calls" : "stop" }) {
  const head = { id: "chatcmpl-1", object: "chat.completion.chunk", created: 1, model: "upstream" };
  const deltas = [
    { role: "assistant", content: "", refusal: null },
    ...pieces(reasoning).map((reasoning_content) => ({ reasoning_content })),
    ...pieces(text).map((content) => ({ content })),
    ...calls.flatMap(({ name, args }, index) => [
      { tool_calls: [{ index, id: `call_${index}`, type: "function", function: { name, arguments: "" } }] },
      ...pieces(JSON.stringify(args)).map((piece) => ({ tool_calls: [{ index, function: { arguments: piece } }] })),
    ]),
  ];
  return [
    ...deltas.map((delta) => data({ ...head, choices: [{ index: 0, delta, finish_reason: null }] })),
    data({ ...head, choices: [{ index: 0, delta: {}, finish_reason: finish }] }),
    data({ ...head, choices: [], usage: { prompt_tokens: 30, completion_tokens: 12, total_tokens: 42 } }),
    "data: [DONE]\n\n",
  ];
}

function responsesDocument({ text, reasoning, calls = [], finish }) {
  const summary = [{ type: "summary_text", text: reasoning }];
  const output = [
    reasoning && { type: "reasoning", id: "rs_1", summary, encrypted_content: "signed" },
    text && { type: "message", id: "msg_1", role: "assistant", content: [{ type: "output_text", text }] },
    ...calls.map(({ name, args }, index) => {
      return {
        type: "function_call",
        id: `fc_${index}`,
        call_id: `call_${index}`,
        name,
        arguments: JSON.stringify(args),
      };
    }),
  ].flatMap((item) => (item ? { ...item, status: "completed" } : []));
  const ending = finish ? { status: "incomplete", incomplete_details: { reason: finish } } : { status: "completed" };
  return {
    id: `resp_${crypto.randomUUID()}`,
    object: "response",
    model: "upstream",
    output,
    error: null,
    usage: { input_tokens: 30, output_tokens: 12 },
    ...ending,
  };
}

function responsesEvents(script) {
  const response = responsesDocument(script);
  const itemEvents = (item, output_index) => {
    const [type, text, blank] = {
      reasoning: ["reasoning_summary_text", script.reasoning, { summary: [], encrypted_content: "partial" }],
      message: ["output_text", script.text, { content: [] }],
      function_call: ["function_call_arguments", item.arguments, { arguments: "" }],
    }[item.type];
    return [
      { type: "response.output_item.added", output_index, item: { ...item, ...blank } },
      ...pieces(text).map((delta) => ({ type: `response.${type}.delta`, item_id: item.id, output_index, delta })),
      { type: "response.output_item.done", output_index, item },
    ];
  };
  return [
    { type: "response.created", response: { status: "in_progress", output: [] } },
    ...response.output.flatMap(itemEvents),
    { type: `response.${response.status}`, response },
  ].map((event) => `event: ${event.type}\n${data(event)}`);
}

function anthropicEvents({ text, reasoning, calls = [], finish = calls.length ? "tool_use" : "end_turn" }) {
  const thoughts = pieces(reasoning).map((thinking) => ({ type: "thinking_delta", thinking }));
  const blocks = [
    reasoning && [{ type: "thinking", thinking: "" }, [...thoughts, { type: "signature_delta", signature: "signed" }]],
    text && [{ type: "text", text: "" }, pieces(text).map((piece) => ({ type: "text_delta", text: piece }))],
    ...calls.map(({ name, args }, index) => [
      { type: "tool_use", id: `toolu_${index}`, name, input: {} },
      pieces(JSON.stringify(args)).map((partial_json) => ({ type: "input_json_delta", partial_json })),
    ]),
  ].filter(Boolean);
  const usage = { input_tokens: 20, cache_read_input_tokens: 10, output_tokens: 1 };
  return [
    {
      type: "message_start",
      message: { id: "msg_1", type: "message", role: "assistant", model: "upstream", content: [], usage },
    },
    { type: "ping" },
    ...blocks.flatMap(([content_block, deltas], index) => [
      { type: "content_block_start", index, content_block },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason: finish, stop_sequence: null }, usage: { output_tokens: 12 } },
    { type: "message_stop" },
  ].map((event) => `event: ${event.type}\n${data(event)}`);
}

const geminiCall = (call, index) => ({
  functionCall: { id: `fn_${index}`, ...call },
  thoughtSignature: index === 0 ? "signed" : undefined,
});

function geminiEvents({ text, reasoning, calls = [], finish = "STOP" }) {
  const parts = [
    ...pieces(reasoning).map((piece) => ({ text: piece, thought: true })),
    ...pieces(text).map((piece) => ({ text: piece })),
    ...calls.map(geminiCall),
  ];
  const usageMetadata = { promptTokenCount: 30, candidatesTokenCount: 8, thoughtsTokenCount: 4, totalTokenCount: 42 };
  return [
    ...parts.map((part) => ({ candidates: [{ content: { role: "model", parts: [part] }, index: 0 }] })),
    {
      candidates: [{ content: { role: "model" }, finishReason: finish, index: 0 }],
      usageMetadata,
      modelVersion: "upstream",
    },
  ].map((event) => `data: ${JSON.stringify(event)}\r\n\r\n`);
}

function openaiDocument({ text = null, reasoning, calls }) {
  const tool_calls = calls?.map(({ name, args }, index) => ({
    id: `call_${index}`,
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  }));
  const message = { role: "assistant", content: text, reasoning_content: reasoning, tool_calls };
  const choices = [{ index: 0, message, finish_reason: "stop" }];
  return { model: "upstream", choices, usage: { prompt_tokens: 30, completion_tokens: 12 } };
}

function anthropicDocument({ text, reasoning, calls = [] }) {
  const content = [
    reasoning && { type: "thinking", thinking: reasoning, signature: "signed" },
    text && { type: "text", text },
    ...calls.map(({ name, args }, index) => ({ type: "tool_use", id: `toolu_${index}`, name, input: args })),
  ].filter(Boolean);
  return {
    type: "message",
    model: "upstream",
    content,
    stop_reason: "end_turn",
    usage: { input_tokens: 30, output_tokens: 12 },
  };
}

function geminiDocument({ text, reasoning, calls = [] }) {
  const parts = [{ text: reasoning, thought: true }, { text }, ...calls.map(geminiCall)];
  const usageMetadata = { promptTokenCount: 30, candidatesTokenCount: 12 };
  return { candidates: [{ content: { parts }, finishReason: "STOP" }], usageMetadata, modelVersion: "upstream" };
}

/** A text's vector is its length and a half. */
const openaiVectors = (_, { input }) => ({
  data: input.map((text, index) => ({ index, embedding: [text.length, 0.5] })).reverse(),
  usage: { prompt_tokens: 30 },
});
const geminiVectors = (_, { requests }) => ({
  embeddings: requests.map(({ content }) => ({ values: [content.parts[0].text.length, 0.5] })),
  usageMetadata: { promptTokenCount: 30 },
});

/** A path, its whole reply, and its streamed one. */
const FORMATS = [
  [/^\/chat\/completions$/, openaiDocument, openaiEvents],
  [/^\/responses$/, responsesDocument, responsesEvents],
  [/^\/v1\/messages$/, anthropicDocument, anthropicEvents],
  [/^\/v1(beta)?\/models\/[\w.-]+:(generateContent|streamGenerateContent\?alt=sse)$/, geminiDocument, geminiEvents],
  [/^\/embeddings$/, openaiVectors],
  [/^\/v1(beta)?\/models\/[\w.-]+:batchEmbedContents$/, geminiVectors],
];

function scriptFor(script, body) {
  if (script.refuse && new RegExp(script.refuse.pattern).test(JSON.stringify(body))) return script.refuse;
  const last = JSON.stringify((body.messages ?? body.input ?? body.contents)?.at(-1));
  const hasResult = /"role":"tool"|"tool_result"|"function_call_output"|"functionResponse"/.test(last);
  return (hasResult && script.afterTools) || script;
}

async function play(response, { status = 200, headers, pauseMs, ending }, chunks) {
  if (status !== null) response.writeHead(status, { "content-type": "text/event-stream", ...headers }).flushHeaders();
  const write = (chunk) => new Promise((written) => response.write(chunk, written));
  for (const chunk of chunks) {
    if (pauseMs) await sleep(pauseMs);
    await write(chunk);
  }
  while (ending === "repeat" && !response.destroyed) await write(chunks.at(-1));
  if (ending === "drop") response.destroy();
  else if (ending !== "hang") response.end();
}

export async function startWireServer() {
  const scenes = new Map();
  const server = createServer(async (request, response) => {
    const [, name, path] = /^\/([^/]*)(.*)$/.exec(request.url);
    const text = Buffer.concat(await request.toArray()).toString();
    if (request.method === "PUT") scenes.set(name, { script: JSON.parse(text), requests: [] });
    const { requests, ...scene } = scenes.get(name);
    if (request.method !== "POST") return response.end(JSON.stringify(requests));

    const seen = { path, headers: request.headers, body: JSON.parse(text), closed: false };
    requests.push(seen);
    response.on("close", () => Object.assign(seen, { closed: true }));
    const script = scriptFor(scene.script, seen.body);
    const [, document, events] = FORMATS.find(([pattern]) => pattern.test(path)) ?? [];
    if (!document) return response.writeHead(404).end();
    const reply = script.echo ? { text } : script;
    if (!script.chunks && !seen.body.stream && !path.includes(":stream")) {
      return response.setHeader("content-type", "application/json").end(JSON.stringify(document(reply, seen.body)));
    }
    const chunks = script.chunks ?? events(reply);
    await play(response, script, chunks.slice(0, script.cutAfter));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}
