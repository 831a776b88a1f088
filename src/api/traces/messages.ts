// A traced call's messages and tools, in the form that a log keeps. It reads GenAI's `parts` and OpenAI's `content` and
// `tool_calls`. Each convention first puts its messages into one of those.
import type { ContentPart, Message, ToolCall } from "../../core/chat.ts";
import { InputError } from "../../core/input.ts";
import { contentOf, given } from "../chat/codec.ts";
import { type Fields, fieldsOf, itemsOf } from "./span.ts";

/** What a convention reads of a span. Its values are as the sender wrote them. */
export interface TracedCall {
  /** The system prompt's parts, where it is recorded apart. */
  instructions?: unknown[];
  prompt: unknown[];
  /** The messages that together are the one answer. */
  answer: unknown[];
  tools: unknown[];
  params: Fields;
  model: unknown;
  finishReason: unknown;
  usage: { input_tokens: unknown; output_tokens: unknown };
  metadata?: unknown;
  /** What to do if there is no content. */
  remedy: string;
}

const ROLES = new Map<unknown, string>([
  ["human", "user"],
  ["ai", "assistant"],
  ["model", "assistant"],
  ["function", "tool"],
]);

const TEXT_PARTS = new Set<unknown>(["text", "input_text", "output_text", "refusal"]);
const OPENAI_PARTS = new Set<unknown>(["image_url", "input_audio"]);
/** What the provider did on the way to an answer. A run neither grades it nor sends it again. */
const WORKINGS = new Set<unknown>([
  ...["reasoning", "thinking", "anthropic_redacted_thinking"],
  ...["server_tool_call", "server_tool_call_response"],
]);

/** The AI SDK marks a provider's events with `custom` parts. Only a compaction stands for some of the prompt. */
const isMarker = ({ type, kind }: Fields) => type === "custom" && typeof kind === "string" && !/compaction/.test(kind);

export function isWorkings({ role, parts }: Fields): boolean {
  return (
    WORKINGS.has(role) ||
    (itemsOf(parts).length > 0 && itemsOf(parts).every((part) => WORKINGS.has(fieldsOf(part).type)))
  );
}

/** OpenInference writes this in place of what it is told to hide, and of a large image. */
const HIDDEN = "__REDACTED__";

function textOf(value: unknown): string {
  if (value === HIDDEN) {
    throw new InputError(
      "The instrumentation hid part of the call. Unset OPENINFERENCE_HIDE_*, or raise OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH.",
    );
  }
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function promptOf({ instructions = [], prompt }: TracedCall): Message[] {
  const messages: Message[] = [];
  for (const message of prompt.flatMap((entry) => messagesOf(fieldsOf(entry), "user"))) {
    const last = messages.at(-1);
    // The Responses API lists each call of a turn apart, and a chat model needs them in one message.
    if (last?.role === "assistant" && message.tool_calls && !message.content) {
      last.tool_calls ??= [];
      for (const call of message.tool_calls) last.tool_calls.push(call);
    } else messages.push(message);
  }
  if (messages.length === 0 || instructions.length === 0) return messages;
  const system = messagesOf({ parts: instructions }, "system");
  const isRepeated = messages[0]?.role === "system" && messages[0].content === system[0]?.content;
  return isRepeated ? messages : [...system, ...messages];
}

export function answerOf({ answer }: TracedCall): Message | undefined {
  if (answer.length === 0) return undefined;
  return messagesOf({ parts: answer.flatMap((entry) => partsOf(fieldsOf(entry))) }, "assistant").at(-1);
}

function partsOf({ parts, content, refusal, tool_calls }: Fields): unknown[] {
  const calls = itemsOf(tool_calls).map((call) => {
    const { id, function: called = call } = fieldsOf(call);
    return { ...fieldsOf(called), type: "tool_call", id };
  });
  return [...itemsOf(parts ?? content ?? refusal), ...calls];
}

/** A call whose result is in the same message was run by the provider, so both are among its workings. */
function withoutHostedCalls(parts: unknown[]): unknown[] {
  const idsOf = (type: string) => new Set(parts.map(fieldsOf).flatMap((part) => (part.type === type && part.id) || []));
  const hosted = idsOf("tool_call").intersection(idsOf("tool_call_response"));
  return parts.filter((part) => !hosted.has(fieldsOf(part).id ?? ""));
}

/** One entry may hold several tools' results, and each is a message of its own. */
function messagesOf(entry: Fields, defaultRole: Message["role"]): Message[] {
  const role = (ROLES.get(entry.role) ?? (entry.role || defaultRole)) as Message["role"];
  // In Anthropic's API it is the user who gives a tool's result.
  const isResult = role === "tool" || (role === "user" && !!entry.tool_call_id);
  if (isResult && entry.content != null) return [resultOf(entry.tool_call_id ?? entry.id, entry.content)];
  const results: Message[] = [];
  const content: ContentPart[] = [];
  const calls: ToolCall[] = [];
  for (const item of withoutHostedCalls(partsOf(entry))) {
    const part = typeof item === "string" ? { type: "text", text: item } : fieldsOf(item);
    // Where there are both, `id` is of the Responses API's item, and not the one that a result refers to.
    const id = part.call_id ?? part.id;
    if (part.type === "tool_call") calls.push(callOf(id, part));
    else if (part.type === "tool_call_response") results.push(resultOf(id, part.response ?? part.result ?? ""));
    else if (TEXT_PARTS.has(part.type) || (!part.type && part.text)) {
      const text = part.content ?? part.text ?? part.refusal;
      if (text) content.push({ type: "text", text: textOf(text) });
    } else if (!WORKINGS.has(part.type) && !isMarker(part)) content.push(mediaOf(part));
  }
  if (results.length > 0 && content.length + calls.length === 0) return results;
  const message = given({
    role,
    content: content.length > 0 ? contentOf(content) : calls.length > 0 ? null : "",
    name: entry.name || undefined,
    tool_calls: calls.length > 0 ? calls : undefined,
    tool_call_id: role === "tool" ? (entry.tool_call_id ?? entry.id) : undefined,
  });
  return [...results, message as Message];
}

function callOf(id: unknown, { name, arguments: json }: Fields): ToolCall {
  const call = { id: id || undefined, type: "function", function: { name, arguments: textOf(json ?? {}) } };
  return given(call) as ToolCall;
}

function resultOf(id: unknown, result: unknown): Message {
  const texts = itemsOf(result).map((part) => fieldsOf(part).type === "text" && fieldsOf(part).text);
  const isText = texts.length > 0 && texts.every((text) => typeof text === "string");
  const content = isText ? texts.join("") : textOf(result);
  return given({ role: "tool", tool_call_id: id || undefined, content }) as Message;
}

/** A log without the part would be replayed as another prompt, so a part that cannot be kept refuses the span. */
function mediaOf(part: Fields): ContentPart {
  const { type, modality, mime_type, content, uri } = part;
  if (OPENAI_PARTS.has(type) || (type === "file" && part.file)) return part as ContentPart;
  const data =
    type === "blob" && typeof mime_type === "string" && content && `data:${mime_type};base64,${textOf(content)}`;
  const url = type === "uri" ? uri : data;
  if (url && modality === "image") return { type: "image_url", image_url: { url: textOf(url) } };
  if (data && mime_type === "application/pdf") return { type: "file", file: { filename: "file.pdf", file_data: data } };
  throw new InputError("A message has a part that is not text, an image, a PDF or a tool's call. Import such calls.");
}

/** A function in OpenAI's chat form, from that, the Responses API's, Anthropic's, GenAI's or the AI SDK's. Undefined for a hosted tool. */
export function toolOf(definition: unknown): Fields | undefined {
  const { type, function: declared = definition } = fieldsOf(definition);
  const {
    name,
    description,
    input_schema,
    inputSchema,
    parameters = input_schema ?? inputSchema,
    strict,
  } = fieldsOf(declared);
  if (!name || (type && type !== "function" && !input_schema)) return undefined;
  const optional = {
    description: description || undefined,
    parameters: parameters ?? undefined,
    strict: strict || undefined,
  };
  return { type: "function", function: given({ name, ...optional }) };
}
