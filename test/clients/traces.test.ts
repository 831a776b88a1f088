// Real instrumentations and exporters, set up as docs/guides/send-traces.md says.
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { blocks } from "../node/docs-support.ts";
import { scratchFolder, startProcess, testServer } from "../node/support.ts";
import { startWireServer } from "../support/wire-server.ts";
import { TRACED } from "./install.ts";

const GUIDE = "guides/send-traces.md";
const JS_OPENINFERENCE = "@arizeai/openinference-instrumentation-openai";
const JS_OPENTELEMETRY = "@opentelemetry/instrumentation-openai";
const PYTHON_OPENINFERENCE = "openinference.instrumentation.openai";

const GZIP = { OTEL_EXPORTER_OTLP_COMPRESSION: "gzip" };
const JSON_ENCODED = { OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" };

const CITIES = ["Paris", "Oslo"];
const ANSWER = "Sunny in both, at 20 °C.";
const SCRIPT = {
  reasoning: "Look it up.",
  text: "Checking.",
  calls: CITIES.map((city) => ({ name: "get_weather", args: { city } })),
  afterTools: { reasoning: "Say so.", text: ANSWER },
};

const WEATHER = { name: "get_weather", description: "Today's weather.", parameters: { type: "object" } };
const TOOLS = [{ type: "function", function: WEATHER }];
const SYSTEM = { role: "system", content: "Be brief." };
const QUESTION = { role: "user", content: "Weather for kim@example.com?" };
const CALLS = CITIES.map((city, index) => ({
  id: `call_${index}`,
  type: "function",
  function: { name: "get_weather", arguments: JSON.stringify({ city }) },
}));
const RESULTS = CALLS.map(({ id }) => ({ role: "tool", tool_call_id: id, content: '{"degrees": 20}' }));
const ASKED = [SYSTEM, QUESTION];
const LOOKED_UP = [...ASKED, { role: "assistant", content: null, tool_calls: CALLS }, ...RESULTS];
const ITEMS = [
  ...CALLS.map(({ id, function: called }) => ({ type: "function_call", call_id: id, ...called })),
  ...RESULTS.map(({ tool_call_id, content }) => ({
    type: "function_call_output",
    call_id: tool_call_id,
    output: content,
  })),
];

/** Both turns of a tool loop, in both APIs, plain and streamed. */
const BODIES = [false, true].flatMap((stream) => {
  const shared = { model: "gpt", stream, temperature: 0.5 };
  const chat = { ...shared, tools: TOOLS, max_tokens: 321 };
  const tools = [{ type: "function", ...WEATHER }];
  const responses = { ...shared, tools, max_output_tokens: 321, instructions: SYSTEM.content };
  return [
    ...[ASKED, LOOKED_UP].map((messages) => ({ ...chat, messages })),
    ...[[QUESTION], [QUESTION, ...ITEMS]].map((input) => ({ ...responses, input })),
  ];
});

async function startScene() {
  const [server, wire] = await Promise.all([testServer(), startWireServer()]);
  onTestFinished(wire.close);
  await server.call("PATCH", "/v1/workspace", { request_logging: true });
  const { secret } = (await server.call("POST", "/v1/keys", { actor: "application", scopes: ["inference"] })).body;
  async function model(name, script) {
    await fetch(`${wire.url}/${name}`, { method: "PUT", body: JSON.stringify(script) });
    return `${wire.url}/${name}`;
  }
  const [base_url, busy] = [await model("gpt", SCRIPT), await model("busy", { status: 429, chunks: ["{}"] })];
  const calls = [...BODIES.map((body) => ({ base_url, body })), { base_url: busy, body: BODIES[0] }];

  /** Runs the application, under the guide's setup as `edit` changes it. */
  async function trace(language, edit, env = {}) {
    const [command, script] = TRACED[language]();
    const isNode = language === "JavaScript";
    const setup = join(scratchFolder(), isNode ? "tracing.cjs" : "tracing.py");
    writeFileSync(setup, edit(blocks(GUIDE, isNode ? "js" : "python")[0]));
    const args = [command, ...(isNode ? ["--require", setup, script] : [script, setup]), JSON.stringify(calls)];
    return run(args, { NODE_PATH: join(dirname(script), "node_modules"), ...env });
  }

  /** Runs a command with the guide's variables. */
  async function run(args, env) {
    const { code, stdout, stderr } = await startProcess(
      "bash",
      ["-c", `${blocks(GUIDE, "sh")[0]}\n"$@"`, "bash", ...args],
      {
        env: { ASSAY_URL: server.url, ASSAY_API_KEY: secret, ...env },
      },
    ).ended;
    expect(code, stderr).toBe(0);
    const logs = (await server.call("GET", "/v1/logs?tag=support")).body.data.reverse();
    return { logs, printed: stdout + stderr };
  }
  return { call: server.call, model, trace, run };
}

test.for([
  ["JavaScript", JS_OPENINFERENCE, {}],
  ["JavaScript", JS_OPENINFERENCE, { ...JSON_ENCODED, ...GZIP }],
  ["JavaScript", JS_OPENTELEMETRY, GZIP],
  ["JavaScript", JS_OPENTELEMETRY, JSON_ENCODED],
  ["Python", PYTHON_OPENINFERENCE, GZIP],
  ["Python", "opentelemetry.instrumentation.genai.openai", {}],
  ["Python", "opentelemetry.instrumentation.openai", { OTEL_EXPORTER_OTLP_COMPRESSION: "deflate" }],
])("%s, traced by %s with %j, gives logs that a run replays", async ([language, instrumentation, env]) => {
  const { call, model, trace } = await startScene();
  const shown = language === "JavaScript" ? JS_OPENINFERENCE : PYTHON_OPENINFERENCE;
  const { logs, printed } = await trace(language, (setup) => setup.replace(shown, instrumentation), env);
  expect(logs, printed).toHaveLength(BODIES.length);
  // One instrumentation gives a new call the id of its item in the Responses API.
  const tool_calls = CALLS.map((call) => ({ ...call, id: expect.stringMatching(/^(call|fc)_\d$/) }));
  for (const [index, log] of logs.entries()) {
    const isAnswer = index % 2 === 1;
    const about = JSON.stringify(BODIES[index]);
    expect.soft(log.messages, about).toEqual(isAnswer ? LOOKED_UP : ASKED);
    expect
      .soft(log.response, about)
      .toEqual(
        isAnswer ? { role: "assistant", content: ANSWER } : { role: "assistant", content: "Checking.", tool_calls },
      );
    expect.soft(log, about).toMatchObject({
      model: "gpt",
      conversation_id: logs[0].id.slice(0, 32),
      params: { max_tokens: 321, temperature: 0.5 },
      usage: { input_tokens: 30, output_tokens: 12 },
    });
    // This one records no tools, which the log then says.
    if (instrumentation === JS_OPENTELEMETRY) expect.soft(log.params.assay, about).toEqual({ not_kept: ["tools"] });
    else expect.soft(log.tools, about).toEqual(TOOLS);
  }

  const base_url = await model("next", { text: "Rain." });
  await call("PUT", "/v1/models/next", { provider: "anthropic", upstream_model: "upstream", base_url });
  for (const [baseline_model, passed] of [
    ["__stored__", 0],
    ["next", 1],
  ]) {
    const assertions = [{ type: "contains", value: "Rain" }];
    const { body: run } = await call("POST", "/v1/evals?wait=30", {
      baseline_model,
      assertions,
      sample_filters: { tag: "support" },
    });
    expect(run.status, JSON.stringify(run)).toBe("DONE");
    expect(run.results.per_model[0].scores.assertions).toMatchObject({ passed, failed: 1 - passed });
  }
  // The trace is one conversation, so it gives one sample.
  const replayed = await (await fetch(base_url)).json();
  expect(replayed).toMatchObject([{ body: { max_tokens: 321 } }]);
  expect(JSON.stringify(replayed)).toMatch(/Be brief.*Weather for \[EMAIL_1\]|Weather for \[EMAIL_1\].*Be brief/);
});

test.for([
  ["log events that are not copied", (setup) => setup.replace("[copyToSpan]", "[]")],
  ["content that is turned off", (setup) => setup.replace("captureMessageContent: true", "")],
])("JavaScript's exporter prints the remedy for %s", async ([, edit]) => {
  const { trace } = await startScene();
  const { logs, printed } = await trace(
    "JavaScript",
    (setup) => edit(setup.replace(JS_OPENINFERENCE, JS_OPENTELEMETRY)),
    {
      OTEL_LOG_LEVEL: "warn",
    },
  );
  expect(logs).toEqual([]);
  expect(printed).toMatch(/Partial Success.*"rejectedSpans":"?8.*copy them to the span/);
});

test.for([
  ["ai", TOOLS],
  ["@anthropic-ai/sdk", null],
])("%s traces itself, and its truncated answer is logged as one", async ([client, tools]) => {
  const { model, run } = await startScene();
  const url = await model("claude", { reasoning: "Hm.", text: "Sunny in", finish: "max_tokens" });
  const env = { ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE: "content", OTEL_LOG_LEVEL: "warn" };
  const { logs, printed } = await run([...TRACED.selfTraced(), client, url], env);
  expect(logs, printed).toMatchObject([
    {
      messages: [{ role: "user", content: "Weather?" }],
      response: { content: "Sunny in" },
      finish_reason: "length",
      params: { max_tokens: 321 },
      tools,
    },
  ]);
});
