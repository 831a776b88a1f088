import type { ServerResponse } from "node:http";

export interface ChatRequest {
  model: string;
  messages: { role: string; content?: string | { text?: string }[] | null }[];
  stream?: boolean;
  stream_options?: { include_usage?: boolean };
}

export interface Reply {
  message: { content?: string | null; tool_calls?: object[]; [field: string]: unknown };
  finish_reason: string | null;
}

/** Decides what a model says. `texts` holds the text of each message. */
export type Replier = (model: string, texts: string[]) => Reply;

const USAGE = { prompt_tokens: 100, completion_tokens: 50, total_tokens: 150 };

/** A stream's text is cut after five characters, which is inside a leading tag or placeholder. */
const FIRST_PART = /^.{0,5}/su;

/** A reply of plain text that ends normally. */
export function say(content: string): Reply {
  return { message: { content }, finish_reason: "stop" };
}

export function textsOf({ messages }: ChatRequest): string[] {
  return messages.map(({ content }) =>
    Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? ""),
  );
}

export function sendJson(response: ServerResponse, status: number, body: unknown): void {
  response.statusCode = status;
  response.setHeader("content-type", "application/json").end(JSON.stringify(body));
}

/** Sends the headers of a stream ahead of its first token, as real providers do. */
export function openStream(response: ServerResponse): void {
  response.setHeader("content-type", "text/event-stream").flushHeaders();
}

export function sendReply(response: ServerResponse, request: ChatRequest, reply: Reply): void {
  if (!request.stream) {
    const choice = { index: 0, message: { role: "assistant", ...reply.message }, finish_reason: reply.finish_reason };
    sendJson(response, 200, { ...envelope(request, "chat.completion"), choices: [choice], usage: USAGE });
    return;
  }
  if (!response.headersSent) response.setHeader("content-type", "text/event-stream");
  response.end(streamEvents(request, reply));
}

function envelope({ model }: ChatRequest, object: string) {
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
  if (request.stream_options?.include_usage) events += `${opening}[],"usage":${JSON.stringify(USAGE)}}\n\n`;
  return `${events}data: [DONE]\n\n`;
}
