// Usage: node --require SETUP traced.cjs CALLS. An application that makes the calls in the JSON list CALLS with
// OpenAI's client, in one trace.
const { trace } = require("@opentelemetry/api");
const { OpenAI, RateLimitError } = require("openai");

trace.getTracer("application").startActiveSpan("conversation", async (span) => {
  for (const { base_url, body } of JSON.parse(process.argv[2])) {
    const client = new OpenAI({ baseURL: base_url, apiKey: "none", maxRetries: 0 });
    try {
      const reply = await (body.input ? client.responses : client.chat.completions).create(body);
      if (body.stream) await Array.fromAsync(reply);
    } catch (error) {
      if (!(error instanceof RateLimitError)) throw error;
    }
  }
  span.end();
});
