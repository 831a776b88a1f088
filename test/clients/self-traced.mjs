// Usage: node self-traced.mjs CLIENT BASE_URL. One streamed call in Anthropic's format, by a client that traces itself.
import { createAnthropic } from "@ai-sdk/anthropic";
import { OpenTelemetry } from "@ai-sdk/otel";
import Anthropic from "@anthropic-ai/sdk";
import { NodeSDK } from "@opentelemetry/sdk-node";
import { jsonSchema, registerTelemetry, streamText } from "ai";

const [client, baseURL] = process.argv.slice(2);
const messages = [{ role: "user", content: "Weather?" }];
const sdk = new NodeSDK({ logRecordProcessors: [], metricReaders: [] });
sdk.start();
process.once("beforeExit", () => sdk.shutdown());

if (client === "ai") {
  registerTelemetry(new OpenTelemetry());
  const model = createAnthropic({ baseURL: `${baseURL}/v1`, apiKey: "none" })("claude");
  const tools = { get_weather: { description: "Today's weather.", inputSchema: jsonSchema({ type: "object" }) } };
  await streamText({ model, messages, tools, maxOutputTokens: 321 }).text;
} else {
  await new Anthropic({ baseURL, apiKey: "none" }).messages
    .stream({ model: "claude", messages, max_tokens: 321 })
    .done();
}
