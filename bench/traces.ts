// Ingesting spans against importing the same logs. The target is at most twice as long.
import { gzipSync } from "node:zlib";
import { exportOf, said, span, toProtobuf } from "../test/support/traces.ts";
import { medianMs, printTable } from "./support/measure.ts";
import { startRig } from "./support/rig.ts";

/** What an exporter sends at most, by default. */
const BATCH = 512;
const ROUNDS = 7;
const MODEL = "support-model";

function newCall(index: number) {
  const words = (label: string, count: number) =>
    `${label} ${index}: ${'Order "88213" left the depot.\n'.repeat(count)}`;
  const messages = [
    { role: "system", content: words("Rules", 30) },
    { role: "user", content: words("Question", 5) },
    { role: "assistant", content: words("Reply", 10) },
    { role: "user", content: words("Follow-up", 5) },
  ];
  return { messages, response: words("Answer", 15) };
}
type Call = ReturnType<typeof newCall>;
const calls = Array.from({ length: BATCH }, (_, index) => newCall(index));

const genAi = ({ messages, response }: Call) => ({
  "gen_ai.operation.name": "chat",
  "gen_ai.provider.name": "openai",
  "gen_ai.request.model": MODEL,
  "gen_ai.request.temperature": 0.5,
  "gen_ai.response.finish_reasons": ["stop"],
  "gen_ai.usage.input_tokens": 400,
  "gen_ai.usage.output_tokens": 120,
  "gen_ai.input.messages": JSON.stringify(messages.map(({ role, content }) => said(role, content))),
  "gen_ai.output.messages": JSON.stringify([{ ...said("assistant", response), finish_reason: "stop" }]),
});

/** OpenInference sends each text twice. */
const openInference = ({ messages, response }: Call) => ({
  "openinference.span.kind": "LLM",
  "llm.model_name": MODEL,
  "llm.invocation_parameters": JSON.stringify({ model: MODEL, temperature: 0.5 }),
  "llm.finish_reason": "stop",
  "llm.token_count.prompt": 400,
  "llm.token_count.completion": 120,
  "input.mime_type": "application/json",
  "input.value": JSON.stringify({ model: MODEL, temperature: 0.5, messages }),
  "output.mime_type": "application/json",
  "output.value": JSON.stringify({ choices: [{ message: { role: "assistant", content: response } }] }),
  ...Object.fromEntries(
    messages.flatMap((message, index) =>
      Object.entries(message).map(([name, value]) => [`llm.input_messages.${index}.message.${name}`, value]),
    ),
  ),
  "llm.output_messages.0.message.role": "assistant",
  "llm.output_messages.0.message.content": response,
});

function importBody(): string {
  const rows = calls.map((call) => {
    const { traceId, spanId, startTimeUnixNano } = span({});
    const about = { request_id: `${traceId}-${spanId}`, conversation_id: traceId, created_at: startTimeUnixNano };
    const usage = { input_tokens: 400, output_tokens: 120 };
    return { ...about, ...call, model: MODEL, params: { temperature: 0.5 }, finish_reason: "stop", usage };
  });
  return JSON.stringify({ tag: "shop", rows });
}

const PROTOBUF = { "content-type": "application/x-protobuf" };
const ways = [
  { name: "import", path: "/v1/logs/import", headers: {}, make: importBody },
  ...Object.entries({ GenAI: genAi, OpenInference: openInference }).flatMap(([convention, attributesOf]) => {
    const traces = () => exportOf(calls.map((call) => span(attributesOf(call))));
    return [
      { name: "protobuf", headers: PROTOBUF, make: () => toProtobuf(traces()) },
      {
        name: "gzipped protobuf",
        headers: { ...PROTOBUF, "content-encoding": "gzip" },
        make: () => gzipSync(toProtobuf(traces())),
      },
      { name: "JSON", headers: {}, make: () => JSON.stringify(traces()) },
    ].map((way) => ({ ...way, name: `${convention}, ${way.name}`, path: "/v1/traces" }));
  }),
];

await using rig = await startRig();
await rig.api.patch("/v1/workspace", { body: { request_logging: true } });
const sends = ways.map(({ path, headers, make }) => {
  // Each has new ids, and is made before the timing starts. One more warms the code up.
  const bodies = Array.from({ length: ROUNDS + 1 }, () => make());
  return async () => {
    const response = await fetch(rig.server.url + path, {
      method: "POST",
      headers: { authorization: `Bearer ${rig.server.adminKey}`, ...headers },
      body: bodies.pop(),
    });
    const reply = await response.text();
    if (!response.ok || reply.includes("Span ")) throw new Error(reply);
  };
});
for (const send of sends) await send();
const times = await medianMs(sends, ROUNDS);
printTable(
  `${BATCH} calls of 2 KB in one request`,
  ways.map(({ name }, index) => ({ way: name, ms: times[index], "× import": Number(times[index]) / Number(times[0]) })),
);
