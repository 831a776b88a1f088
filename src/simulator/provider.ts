import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { uniform } from "./marks.ts";
import type { ModelName, Replier, Reply } from "./models.ts";
import { parseModelName, replyByMarks } from "./models.ts";

interface ModelStats {
  calls: number;
  in_flight: number;
  peak: number;
  busy_ms: number;
}

/**
 * Starts a simulated OpenAI-compatible model server on loopback. `stats` counts per model, and `seen` holds the
 * requests to `-record` models; any GET returns both.
 */
export async function startProvider({ port = 0, reply = replyByMarks }: { port?: number; reply?: Replier } = {}) {
  const stats: Record<string, ModelStats> = Object.create(null);
  const seen: ChatRequest[] = [];
  const failedOnce = new Set<string>();

  function complete(request: ChatRequest, response: ServerResponse): void {
    const { model } = request;
    const { options } = parseModelName(model);
    const texts = textsOf(request);
    const key = `${model} ${texts.join("\n")}`;
    stats[model] ??= { calls: 0, in_flight: 0, peak: 0, busy_ms: 0 };
    const counts = stats[model];
    counts.calls++;
    if (options.record) seen.push(request);

    if (options.broke) {
      sendSpentQuota(response);
    } else if (isFlaky(options, key) && !failedOnce.has(key)) {
      failedOnce.add(key);
      sendTransientFault(response, key);
    } else {
      const decided = reply(model, texts);
      const wait = latencyMs(options, key);
      counts.busy_ms += wait;
      counts.peak = Math.max(counts.peak, ++counts.in_flight);
      const finish = () => {
        counts.in_flight--;
        sendReply(response, request, decided);
      };
      if (wait && request.stream) openStream(response);
      if (wait) setTimeout(finish, wait).unref();
      else finish();
    }
  }

  // Idle connections stay open: closing one just as a client reuses it would be a fault that nobody asked for.
  const server = createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
    if (incoming.method === "GET") return sendJson(response, 200, { stats, seen });
    const chunks: Buffer[] = [];
    incoming.on("data", (chunk) => chunks.push(chunk));
    incoming.on("end", () => {
      try {
        complete(JSON.parse(Buffer.concat(chunks).toString()), response);
      } catch (error) {
        sendJson(response, 400, { error: { message: String(error) } });
      }
    });
  });
  await once(server.listen({ port, host: "127.0.0.1", backlog: 4096 }), "listening");

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    stats,
    seen,
    close(): void {
      server.close().closeAllConnections();
    },
  };
}

const SKEW_SIGMA = 0.6;

function latencyMs({ ms = 0, skew }: ModelName["options"], key: string): number {
  if (!skew) return ms;
  const normal = Math.sqrt(-2 * Math.log(uniform(`u ${key}`))) * Math.cos(2 * Math.PI * uniform(`v ${key}`));
  return ms * Math.exp(SKEW_SIGMA * normal);
}

function isFlaky({ flaky }: ModelName["options"], key: string): boolean {
  return flaky !== undefined && uniform(`flaky ${key}`) < flaky / 100;
}

function sendTransientFault(response: ServerResponse, key: string): void {
  const draw = uniform(`fault ${key}`);
  if (draw < 0.4) response.writeHead(429, { "retry-after": "1" }).end("Slow down");
  else if (draw < 0.8) response.writeHead(502).end("<h1>Bad gateway</h1>");
  else response.destroy();
}

function sendSpentQuota(response: ServerResponse): void {
  const error = { type: "insufficient_quota", code: "insufficient_quota", message: "No credit left." };
  sendJson(response, 429, { error });
}

interface ChatRequest {
  model: string;
  messages: { role: string; content?: string | { text?: string }[] | null }[];
  stream?: boolean;
  stream_options?: { include_usage?: boolean };
}

/** A stream's text is cut after five characters, which is inside a leading tag or placeholder. */
const FIRST_PART = /^.{0,5}/su;

function textsOf({ messages }: ChatRequest): string[] {
  return messages.map(({ content }) =>
    Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? ""),
  );
}

function sendJson(response: ServerResponse, status: number, body: unknown): void {
  response.statusCode = status;
  response.setHeader("content-type", "application/json").end(JSON.stringify(body));
}

/** Sends the headers of a stream ahead of its first token, as real providers do. */
function openStream(response: ServerResponse): void {
  response.setHeader("content-type", "text/event-stream").flushHeaders();
}

function sendReply(response: ServerResponse, request: ChatRequest, reply: Reply): void {
  if (!request.stream) {
    const choice = { index: 0, message: { role: "assistant", ...reply.message }, finish_reason: reply.finish_reason };
    sendJson(response, 200, { ...envelope(request, "chat.completion"), choices: [choice], usage: usageOf(request) });
    return;
  }
  if (!response.headersSent) response.setHeader("content-type", "text/event-stream");
  response.end(streamEvents(request, reply));
}

/** The count grows with the prompt, or a long one would look as if the server had cut it. */
function usageOf(request: ChatRequest) {
  const prompt_tokens = Math.max(100, Math.ceil(textsOf(request).join("").length / 4));
  return { prompt_tokens, completion_tokens: 50, total_tokens: prompt_tokens + 50 };
}

function envelope(request: ChatRequest, object: string) {
  const [, model = request.model] = /\[\[as:([a-z]+)\]\]/.exec(JSON.stringify(request.messages.at(-1))) ?? [];
  return { id: "chatcmpl-sim", created: 1, model, object };
}

function streamEvents(request: ChatRequest, { message, finish_reason }: Reply): string {
  const opening = `data: ${JSON.stringify(envelope(request, "chat.completion.chunk")).slice(0, -1)},"choices":`;
  const event = (delta: object, finish_reason: string | null = null) =>
    `${opening}${JSON.stringify([{ index: 0, delta, finish_reason }])}}\n\n`;

  const { content, tool_calls, ...otherFields } = message;
  let events = event({ role: "assistant", ...otherFields });
  if (content) {
    const first = FIRST_PART.exec(content)?.[0] ?? "";
    events += event({ content: first }) + event({ content: content.slice(first.length) });
  }
  if (tool_calls) events += event({ tool_calls: tool_calls.map((call, index) => ({ index, ...call })) });
  events += event({}, finish_reason);
  if (request.stream_options?.include_usage) events += `${opening}[],"usage":${JSON.stringify(usageOf(request))}}\n\n`;
  return `${events}data: [DONE]\n\n`;
}
