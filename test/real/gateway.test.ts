// The gateway in front of real servers, each with one slot and a short context. The model's words are random, so these
// tests assert only the form of what comes back. Replies are cut to a few tokens, because the servers are slow.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { expect, onTestFinished, test } from "vitest";
import { testServer } from "../node/support.ts";
import { startLlamaServer, startOllama } from "./servers.ts";

const CONTEXT = 320;
const model = "m";
const user = (content) => [{ role: "user", content }];
const PROMPT = "Tell a long story.";

const SERVERS = [
  ["llama.cpp", () => startLlamaServer(["--parallel", "1", "--ctx-size", String(CONTEXT)]), "too_long"],
  ["Ollama", () => startOllama(CONTEXT), "prompt_truncated"],
];

/** For each of the callers' APIs, the text and the output tokens of a reply to a conversation that used a tool. */
function callers({ url, adminKey: apiKey }) {
  const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });
  const anthropic = new Anthropic({ baseURL: url, apiKey, maxRetries: 0 });
  const used = [
    { type: "function_call", call_id: "call_1", name: "topic", arguments: "{}" },
    { type: "function_call_output", call_id: "call_1", output: "Ships" },
  ];
  return {
    async chat() {
      const { choices, usage } = await openai.chat.completions.create({ model, messages: user(PROMPT), max_tokens: 3 });
      return [choices[0].message.content, usage.completion_tokens];
    },
    async responses() {
      const input = [...user("Pick a topic."), ...used, { role: "assistant", content: "Ships." }, ...user(PROMPT)];
      const { output_text, usage } = await openai.responses
        .stream({ model, input, max_output_tokens: 3 })
        .finalResponse();
      return [output_text, usage.output_tokens];
    },
    async messages() {
      const { content, usage } = await anthropic.messages
        .stream({ model, messages: user(PROMPT), max_tokens: 3 })
        .finalMessage();
      return [content[0].text, usage.output_tokens];
    },
  };
}

test.each(SERVERS)(
  "%s answers in each of its APIs, and a prompt past its context is not scored",
  async (_, start, code) => {
    const upstream = await start();
    onTestFinished(upstream.close);
    const server = await testServer();
    const pin = (settings) => server.call("PUT", "/v1/models/m", { ...upstream.pin, ...settings });

    for (const api of [{}, { api: "responses" }, { provider: "anthropic" }]) {
      for (const [caller, ask] of Object.entries(callers(server))) {
        const settings = { ...api, stream: caller !== "messages" };
        await pin(settings);
        const where = `${caller} on ${JSON.stringify(settings)}`;
        expect.soft(await ask().catch(String), where).toEqual([expect.stringMatching(/\w/), 3]);
      }
    }

    // The default output limit is far past the context, and `stop` keeps the answers short all the same.
    await pin({ params: { stop: [" "], temperature: 0 } });
    const inputs = ["Name a colour.", "Name a fruit.", "Name a city.", "The figures held no surprise. ".repeat(100)];
    const form = new FormData();
    form.set("file", new File([inputs.map((input) => JSON.stringify({ input })).join("\n")], "cases.jsonl"));
    const sample_filters = { dataset_id: (await server.call("POST", "/v1/evals/datasets", form)).body.id };
    const assertions = [{ type: "completed" }];
    const { id } = (await server.call("POST", "/v1/evals", { baseline_model: model, assertions, sample_filters })).body;
    const get = async (path = "") => (await server.call("GET", `/v1/evals/${id}${path}`)).body;
    await expect.poll(async () => (await get()).status, { timeout: 600_000, interval: 1000 }).toMatch(/DONE|ERROR/);
    const errors = (await get("/samples")).data.map(({ arms: [arm] }) => arm.error);
    expect(errors.toSorted()).toEqual([null, null, null, code]);
  },
);
