// Usage: node loops.mjs MODEL... Each client, plain and streamed, lets each model call a tool, and then asks again with
// the history that the client kept. Only the output limit is set. The address and key come from the environment.
import { createAnthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { ChatAnthropic } from "@langchain/anthropic";
import { ChatOpenAI } from "@langchain/openai";
import * as agents from "@openai/agents";
import * as ai from "ai";
import * as langchain from "langchain";
import OpenAI from "openai";
import { z } from "zod";

const LIMIT = 321;
const NAME = "get_weather";
const description = "The weather in a city.";
const schema = z.object({ city: z.string() });
const user = (content) => ({ role: "user", content });

let cities = [];
function getWeather({ city }) {
  cities.push(city);
  return "Sunny";
}

agents.setTracingDisabled(true);

const { fetch } = globalThis;
globalThis.fetch = (resource, init) => {
  const { hostname } = new URL(resource.url ?? resource);
  if (hostname === "127.0.0.1") return fetch(resource, init);
  console.error(`A client tried to reach ${hostname}.`);
  process.exit(1);
};

// Each takes a model and whether to stream, and gives a function from a history to `[text, longer history]`.

const openaiChat = (model, stream) => async (messages) => {
  const tool = { name: NAME, description, parameters: z.toJSONSchema(schema), parse: JSON.parse, function: getWeather };
  const tools = [{ type: "function", function: tool }];
  const runner = new OpenAI().chat.completions.runTools({ model, messages, tools, stream, max_tokens: LIMIT });
  return [await runner.finalContent(), runner.messages];
};

const openaiResponses = (model, stream) => async (input) => {
  const { responses } = new OpenAI();
  const tools = [{ type: "function", name: NAME, description, parameters: z.toJSONSchema(schema) }];
  for (;;) {
    const request = { model, input, tools, max_output_tokens: LIMIT };
    const { output, output_text } = await (stream
      ? responses.stream(request).finalResponse()
      : responses.create(request));
    input.push(...output);
    const calls = output.filter(({ type }) => type === "function_call");
    if (calls.length === 0) return [output_text, input];
    for (const { call_id, arguments: json } of calls) {
      input.push({ type: "function_call_output", call_id, output: getWeather(JSON.parse(json)) });
    }
  }
};

const anthropicSdk = (model, stream) => async (messages) => {
  const tools = [betaZodTool({ name: NAME, description, inputSchema: schema, run: getWeather })];
  const runner = new Anthropic().beta.messages.toolRunner({ model, messages, tools, stream, max_tokens: LIMIT });
  const { content } = await runner.runUntilDone();
  return [content.map(({ text = "" }) => text).join(""), runner.params.messages];
};

const vercel = (provider) => (model, stream) => async (messages) => {
  const tools = { [NAME]: ai.tool({ description, inputSchema: schema, execute: getWeather }) };
  const request = { model: provider(model), messages, tools, stopWhen: ai.stepCountIs(3), maxOutputTokens: LIMIT };
  const result = stream ? ai.streamText(request) : await ai.generateText(request);
  return [await result.text, [...messages, ...(await result.responseMessages)]];
};

const langchainAgent = (Chat, options) => (model, stream) => async (messages) => {
  const tools = [langchain.tool(getWeather, { name: NAME, description, schema })];
  const agent = langchain.createAgent({ model: new Chat({ model, maxTokens: LIMIT, ...options }), tools });
  // A model with `streaming: true` would download a tokenizer.
  const streamed = stream && (await agent.stream({ messages }, { streamMode: ["messages", "values"] }));
  const result = streamed
    ? (await Array.fromAsync(streamed)).findLast(([mode]) => mode === "values")[1]
    : await agent.invoke({ messages });
  return [result.messages.at(-1).text, result.messages];
};

const openaiAgents = (model, stream) => async (input) => {
  const tools = [agents.tool({ name: NAME, description, parameters: schema, execute: getWeather })];
  const agent = new agents.Agent({ name: "Forecaster", model, tools, modelSettings: { maxTokens: LIMIT } });
  const result = await agents.run(agent, input, { stream });
  if (stream) await Array.fromAsync(result);
  return [result.finalOutput, result.history];
};

const CLIENTS = {
  "openai chat": openaiChat,
  "openai responses": openaiResponses,
  anthropic: anthropicSdk,
  "ai openai": vercel(openai),
  "ai anthropic": vercel(createAnthropic({ baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1` })),
  "langchain openai": langchainAgent(ChatOpenAI),
  "langchain responses": langchainAgent(ChatOpenAI, { useResponsesApi: true }),
  "langchain anthropic": langchainAgent(ChatAnthropic),
  agents: openaiAgents,
};

for (const [client, open] of Object.entries(CLIENTS)) {
  for (const model of process.argv.slice(2)) {
    for (const stream of [false, true]) {
      const loop = `JavaScript, ${client}, ${model}, ${stream ? "streamed" : "plain"}`;
      const ask = open(model, stream);
      cities = [];
      try {
        const [first, history] = await ask([user(`Weather? (${loop})`)]);
        const [second] = await ask([...history, user("And tomorrow?")]);
        console.log(JSON.stringify({ loop, model, cities, answers: [first, second] }));
      } catch (error) {
        console.log(JSON.stringify({ loop, model, error: String(error) }));
      }
    }
  }
}
