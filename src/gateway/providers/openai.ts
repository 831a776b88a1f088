import OpenAI from "openai";
import type { ChatCompletionChunk } from "openai/resources/chat/completions";
import { LIST_FIELDS, type ReplyBuilder, TEXT_FIELDS } from "../reply.ts";
import { type Params, settingsFor } from "../request.ts";
import { type Adapter, clientCache, NO_KEY, SHARED_CLIENT_OPTIONS, through } from "./adapter.ts";

/** Every option that the SDK would otherwise read from the environment is given. */
class Client extends OpenAI {
  #blank: Awaited<ReturnType<OpenAI["buildRequest"]>> | undefined;

  constructor(baseUrl: string | null, apiKey?: string) {
    const unset = { adminAPIKey: null, organization: null, project: null, webhookSecret: null };
    super({ ...SHARED_CLIENT_OPTIONS, ...unset, baseURL: baseUrl, apiKey: apiKey ?? NO_KEY });
    // Set afterwards, because the constructor adds OPENAI_CUSTOM_HEADERS to them.
    this._options.defaultHeaders = apiKey ? undefined : { authorization: null };
  }

  /** Every call of a client has the same address and headers, which are slow to build in this runtime. */
  override async buildRequest({ body, fetchOptions, ...options }: Parameters<OpenAI["buildRequest"]>[0]) {
    this.#blank ??= await super.buildRequest({ ...options, body: {} });
    const { req, url, timeout } = this.#blank;
    return { req: { ...req, ...(fetchOptions as object), body: JSON.stringify(body) }, url, timeout };
  }

  /** The exchange keeps the time, so the SDK needs no timer of its own. */
  override fetchWithTimeout(url: RequestInfo, init: RequestInit | undefined): Promise<Response> {
    return SHARED_CLIENT_OPTIONS.fetch(url, init);
  }
}

const clientFor = clientCache((baseUrl, apiKey) => new Client(baseUrl, apiKey));

type CallDelta = Partial<ChatCompletionChunk.Choice.Delta.ToolCall> & { extra_content?: unknown };
type Delta = Params & { tool_calls?: CallDelta[] | null };
type Choice = Omit<ChatCompletionChunk.Choice, "delta"> & { delta?: Delta; message?: Delta };
type Chunk = Pick<ChatCompletionChunk, "usage" | "model"> & { choices?: Choice[]; timings?: { cache_n?: number } };

export const adapter: Adapter = {
  send(exchange, request) {
    const { pin } = exchange;
    const { params, maxTokens } = settingsFor(pin, request);
    const isOpenAI = pin.provider === "openai";
    // Reasoning models refuse max_tokens, while many compatible servers know no other name and refuse `store`.
    const limitName = isOpenAI || "max_completion_tokens" in pin.params ? "max_completion_tokens" : "max_tokens";
    const body = {
      stream_options: { include_usage: true },
      ...params,
      model: pin.upstream_model,
      messages: request.messages,
      tools: request.tools?.length ? request.tools : undefined,
      [limitName]: maxTokens,
      store: isOpenAI || "store" in params ? false : undefined,
      stream: true,
    };
    // `chat.completions.create` would watch every value being serialised, only to learn whether to stream.
    return clientFor(exchange)
      .post("/chat/completions", { body, ...through(exchange) })
      .asResponse();
  },

  reader(exchange, reply) {
    const readCall = callReader(reply);
    return ({ choices, usage, model, timings }: Chunk) => {
      reply.name(model);
      if (usage) {
        const { prompt_tokens, completion_tokens, prompt_tokens_details, completion_tokens_details } = usage;
        reply.count(prompt_tokens, completion_tokens, prompt_tokens_details?.cached_tokens ?? timings?.cache_n);
        reply.usageDetails = { prompt_tokens_details, completion_tokens_details };
      }
      const choice = choices?.find(({ index }) => !index);
      if (!choice) return;
      const delta = choice.delta ?? choice.message;
      if (delta) readDelta(delta, reply, readCall);
      for (const token of choice.logprobs?.content ?? []) {
        reply.logprobs ??= [];
        reply.logprobs.push(token);
      }
      if ((choice.finish_reason as string) === "error") exchange.fail({ code: "unavailable" });
      reply.finish(choice.finish_reason);
    };
  },
};

function readDelta(delta: Delta, reply: ReplyBuilder, readCall: (call: CallDelta) => void): void {
  for (const field of TEXT_FIELDS) {
    const value = delta[field];
    // Mistral's reasoning models send content as parts.
    if (Array.isArray(value)) for (const part of value) reply.text(field, part.type === "text" && part.text);
    else reply.text(field, value);
  }
  for (const field of LIST_FIELDS) {
    const items = delta[field];
    if (Array.isArray(items)) reply.items(field, items);
  }
  if (delta.tool_calls) for (const call of delta.tool_calls) readCall(call);
}

/** Some servers give every call the same index, or none: a name with a new id, or with no index, begins a new call. */
function callReader(reply: ReplyBuilder): (call: CallDelta) => void {
  let open: Map<number | undefined, { id: string | undefined; index: number }> | undefined;
  return ({ index, id, function: fn, extra_content }) => {
    open ??= new Map();
    let call = open.get(index);
    if (!call || (fn?.name && (id ? id !== call.id : index === undefined))) {
      call = { id, index: reply.toolCall(id, fn?.name, extra_content) };
      open.set(index, call);
    }
    reply.toolArguments(call.index, fn?.arguments);
  };
}
