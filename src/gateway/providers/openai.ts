import type { ChatCompletionChunk } from "openai/resources/chat/completions";
import type { CreateEmbeddingResponse } from "openai/resources/embeddings";
import { type ContentPart, contentParts, type Message, type Tool } from "../../core/chat.ts";
import type { Exchange } from "../exchange.ts";
import { LIST_FIELDS, type ReplyBuilder, TEXT_FIELDS } from "../reply.ts";
import type { Params } from "../request.ts";
import { type Adapter, type EmbeddingRequest, readEmbeddings } from "./adapter.ts";

const OPENAI_URL = "https://api.openai.com/v1";
const HEADERS = { "content-type": "application/json", accept: "application/json", "user-agent": "assay" };

/** Only the types come from OpenAI's SDK. Its client adds nothing to this request, and is slow to load and to call. */
export function post(exchange: Exchange, path: string, body: Params): Promise<Response> {
  const { pin, apiKey } = exchange;
  const headers = apiKey ? { ...HEADERS, authorization: `Bearer ${apiKey}` } : HEADERS;
  return exchange.fetch((pin.base_url ?? OPENAI_URL) + path, { headers, body: JSON.stringify(body) });
}

export async function embed(exchange: Exchange, { inputs, params, isBase64 }: EmbeddingRequest) {
  const { pin } = exchange;
  const encoding_format = isBase64 && pin.params.encoding_format !== null ? "base64" : undefined;
  await post(exchange, "/embeddings", { encoding_format, ...params, model: pin.upstream_model, input: inputs });
  const { data, usage } = await readEmbeddings<Partial<CreateEmbeddingResponse>>(exchange);
  // Some servers leave out an index of 0, and some give none at all.
  const items = (data ?? []).map((item, position) => ({ ...item, index: item.index ?? position }));
  items.sort((a, b) => a.index - b.index);
  if (items.some(({ index }, position) => index !== position)) exchange.fail({ code: "malformed_reply" });
  const vectors = items.map(({ embedding }) => embedding);
  return { vectors, tokens: usage?.prompt_tokens ?? usage?.total_tokens };
}

type CallDelta = Partial<ChatCompletionChunk.Choice.Delta.ToolCall> & { extra_content?: unknown };
type Delta = Params & { tool_calls?: CallDelta[] | null };
type Choice = Omit<ChatCompletionChunk.Choice, "delta"> & { delta?: Delta; message?: Delta };
type Chunk = Pick<ChatCompletionChunk, "usage" | "model"> & { choices?: Choice[]; timings?: { cache_n?: number } };

export const adapter: Adapter = {
  send(exchange, request) {
    const { pin } = exchange;
    const isOpenAI = pin.provider === "openai";
    const stream = pin.stream !== false;
    // Reasoning models refuse max_tokens, while many compatible servers know no other name and refuse `store`.
    const limitName = isOpenAI || "max_completion_tokens" in pin.params ? "max_completion_tokens" : "max_tokens";
    return post(exchange, "/chat/completions", {
      stream_options: stream ? { include_usage: true } : undefined,
      ...request.params,
      model: pin.upstream_model,
      messages: withTextResults(request.messages),
      tools: request.tools,
      [limitName]: request.maxTokens ?? request.defaultMaxTokens,
      store: isOpenAI || "store" in pin.params ? false : undefined,
      stream,
      ...request.unset,
    });
  },

  embed,

  reader(exchange, reply, { tools }) {
    const calls = new CallReader(reply, tools);
    let hasFinished = false;
    return ({ choices, usage, model, timings }: Chunk) => {
      reply.name(model);
      if (usage) {
        const { prompt_tokens_details: input, completion_tokens_details: output } = usage;
        const cache = { read: input?.cached_tokens ?? timings?.cache_n, written: input?.cache_write_tokens };
        reply.count(usage.prompt_tokens, usage.completion_tokens, { ...cache, reasoning: output?.reasoning_tokens });
        reply.usageDetails = { prompt_tokens_details: input, completion_tokens_details: output };
      }
      const choice = choices?.find(({ index }) => !index);
      if (!choice) return;
      const delta = choice.delta ?? choice.message;
      if (delta) readDelta(delta, reply);
      for (const [index, call] of delta?.tool_calls?.entries() ?? []) {
        // A whole message's calls are each whole, whatever their numbers.
        calls.read(choice.delta ? call : { ...call, index });
      }
      // The older form of a call, which some servers still send.
      if (delta?.function_call) calls.read({ index: -1, function: delta.function_call });
      for (const token of choice.logprobs?.content ?? []) {
        reply.logprobs ??= [];
        reply.logprobs.push(token);
      }
      if ((choice.finish_reason as string) === "error") exchange.fail({ code: "unavailable" });
      reply.finish(choice.finish_reason);
      hasFinished ||= Boolean(choice.finish_reason);
      if (hasFinished) calls.announce();
    };
  },
};

const isMedia = ({ type }: ContentPart) => type === "image_url" || type === "file";

/** A tool's message takes only text. Its images and files go in a user's message, after the last result of the turn. */
function withTextResults(messages: Message[]): Message[] {
  if (!messages.some(({ role }) => role === "tool")) return messages;
  let moved: ContentPart[] = [];
  return messages.flatMap((message, index): Message | Message[] => {
    if (message.role !== "tool") return message;
    const parts = contentParts(message);
    let result = message;
    if (parts.some(isMedia)) {
      moved.push({ type: "text", text: `From the result of the call ${message.tool_call_id}:` });
      for (const part of parts) if (isMedia(part)) moved.push(part);
      const texts = parts.filter((part) => !isMedia(part));
      result = { ...message, content: texts.length > 0 ? texts : "The result follows in the user's message." };
    }
    if (moved.length === 0 || messages[index + 1]?.role === "tool") return result;
    const content = moved;
    moved = [];
    return [result, { role: "user", content }];
  });
}

function readDelta(delta: Delta, reply: ReplyBuilder): void {
  for (const field of TEXT_FIELDS) {
    const value = delta[field];
    // Mistral's reasoning models send content as parts.
    if (Array.isArray(value)) for (const part of value) reply.text(field, part.type === "text" ? part.text : "");
    else reply.text(field, value);
  }
  for (const field of LIST_FIELDS) {
    const items = delta[field];
    if (Array.isArray(items)) reply.items(field, items);
  }
}

interface OpenCall {
  id: string | undefined;
  name: string;
  extra_content?: unknown;
  /** Its index in the reply, once it has been announced. */
  index?: number;
  /** It may only be its predecessor's name, sent again. Arguments show that it is a call. */
  isDoubtful?: boolean;
}

/**
 * Assembles streamed tool calls. Some servers give every call the same index or none, some send no ids, and some send a
 * name in pieces or with every piece of the arguments. So a call is announced only when its name has to be whole.
 */
class CallReader {
  readonly #reply: ReplyBuilder;
  readonly #tools: Tool[];
  readonly #open = new Map<number | undefined, OpenCall>();
  #unannounced: OpenCall | undefined;

  constructor(reply: ReplyBuilder, tools: Tool[] = []) {
    this.#reply = reply;
    this.#tools = tools;
  }

  read({ index, id, function: fn, extra_content }: CallDelta): void {
    const { name, arguments: piece } = fn ?? {};
    let call = this.#open.get(index);
    if (!call || (name && this.#beginsAnother(call, id, name, index))) {
      this.announce();
      const isDoubtful = !id && index !== undefined && name === call?.name;
      call = this.#unannounced = { id, name: "", isDoubtful };
      this.#open.set(index, call);
    }
    if (name && name !== call.name) {
      if (call.index !== undefined || typeof name !== "string") throw new Error("A call's name changed.");
      call.name += name;
    }
    call.id ||= id;
    call.extra_content ??= extra_content;
    if (piece === undefined || piece === null || piece === "") return;
    call.isDoubtful = false;
    if (call.index === undefined) this.announce();
    if (call.index === undefined) throw new Error("Arguments arrived for no call.");
    this.#reply.toolArguments(call.index, piece);
  }

  announce(): void {
    const call = this.#unannounced;
    if (!call || call.isDoubtful) return;
    this.#unannounced = undefined;
    call.index = this.#reply.toolCall(call.id, call.name || undefined, call.extra_content);
  }

  #beginsAnother(call: OpenCall, id: string | undefined, name: string, index: number | undefined): boolean {
    if (call.name === "") return false;
    if (id && id !== call.id) return true;
    const hasWholeArguments = call.index !== undefined && this.#reply.hasWholeArguments(call.index);
    if (id) return hasWholeArguments && name !== call.name;
    if (hasWholeArguments) return true;
    if (name === call.name) return index === undefined;
    // Two calls without arguments look like one name in two pieces. The tools on offer tell them apart.
    const names = this.#tools.map((tool) => tool.function.name);
    if (names.some((known) => known.startsWith(call.name + name))) return false;
    return index === undefined || names.includes(call.name);
  }
}
