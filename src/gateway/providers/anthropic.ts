import Anthropic, { type ClientOptions } from "@anthropic-ai/sdk";
import type {
  Message as AnthropicMessage,
  Tool as AnthropicTool,
  Base64ImageSource,
  ContentBlock,
  ContentBlockParam,
  MessageCreateParamsStreaming,
  MessageDeltaUsage,
  RawContentBlockDeltaEvent,
  RawMessageStreamEvent,
  TextBlockParam,
  ToolResultBlockParam,
} from "@anthropic-ai/sdk/resources/messages";
import { isJsonObject } from "../../core/answers/values.ts";
import { Message, type Tool } from "../../core/chat.ts";
import { InputError } from "../../core/input.ts";
import { MAX_CALL_SECONDS } from "../../core/limits.ts";
import type { ModelPin } from "../../core/run/model-pin.ts";
import type { Exchange } from "../exchange.ts";
import type { Outgoing } from "../outgoing.ts";
import { inWrittenOrder, ThinkingPlaces } from "../signed-thinking.ts";
import { type Adapter, clientCache, NO_KEY } from "./adapter.ts";
import {
  argumentsOf,
  instructionText,
  isInstruction,
  joinTurns,
  type Piece,
  piecesOf,
  splitParams,
} from "./translate.ts";

/** Every option that the SDK would otherwise read from the environment is given. */
const CLIENT_OPTIONS = {
  // The SDK takes one `fetch` for each client, so each call's exchange rides in its fetch options.
  fetch: (url: RequestInfo | URL, init?: RequestInit) => (init as { exchange: Exchange }).exchange.fetch(url, init),
  maxRetries: 0,
  logLevel: "off",
  webhookKey: null,
  openTelemetry: false,
} as const;

class Client extends Anthropic {
  constructor(baseUrl: string | null, apiKey?: string) {
    // The SDK adds /v1 itself.
    const baseURL = baseUrl?.replace(/\/v1$/, "") ?? null;
    super({ ...CLIENT_OPTIONS, baseURL, apiKey: apiKey ?? NO_KEY });
    // Set afterwards, because the constructor adds ANTHROPIC_CUSTOM_HEADERS to them.
    const options: ClientOptions = Reflect.get(this as object, "_options");
    // The SDK sends the key as a bearer token, but other servers of this format read only x-api-key.
    options.defaultHeaders = apiKey ? { "x-api-key": apiKey } : { authorization: null };
  }
}

const clientFor = clientCache((baseUrl, apiKey) => new Client(baseUrl, apiKey));

export const adapter: Adapter = {
  send(exchange, request) {
    // Without a timeout the SDK refuses a call that is not streamed and may be long. The exchange keeps the time.
    const options = { fetchOptions: { exchange } as object, timeout: MAX_CALL_SECONDS * 1000 };
    return clientFor(exchange).messages.create(anthropicRequest(exchange.pin, request), options).asResponse();
  },

  reader(exchange, reply) {
    const open = new Map<number, { block: ContentBlock; call?: number; hasStreamed?: boolean }>();
    const places = new ThinkingPlaces();
    const tokens = { fresh: 0, written: 0, read: 0 };

    /** Counts are cumulative, and a later event may leave out those that have not changed. */
    function count(usage: MessageDeltaUsage | undefined): void {
      if (!usage) return;
      tokens.fresh = usage.input_tokens ?? tokens.fresh;
      tokens.written = usage.cache_creation_input_tokens ?? tokens.written;
      tokens.read = usage.cache_read_input_tokens ?? tokens.read;
      const { fresh, written, read } = tokens;
      const reasoning = usage.output_tokens_details?.thinking_tokens;
      reply.count(fresh + written + read, usage.output_tokens, { written, read, reasoning });
    }

    function startBlock(index: number, block: ContentBlock): void {
      if (block.type === "text") reply.text("content", block.text);
      if (block.type === "thinking") reply.text("reasoning_content", block.thinking);
      const call = block.type === "tool_use" ? reply.toolCall(block.id, block.name) : undefined;
      open.set(index, { block: places.note(block), call });
    }

    function extendBlock({ index, delta }: RawContentBlockDeltaEvent): void {
      const state = open.get(index);
      if (!state) throw new Error("A delta arrived for no block.");
      if (delta.type === "text_delta") reply.text("content", delta.text);
      const { block, call } = state;
      if (delta.type === "input_json_delta") {
        state.hasStreamed ||= delta.partial_json !== "";
        reply.toolArguments(call ?? -1, delta.partial_json);
      }
      if (block.type !== "thinking") return;
      if (delta.type === "signature_delta") block.signature = delta.signature;
      if (delta.type === "thinking_delta") {
        reply.text("reasoning_content", delta.thinking);
        block.thinking += delta.thinking;
      }
    }

    function stopBlock(index: number): void {
      const { block, call = -1, hasStreamed } = open.get(index) ?? {};
      open.delete(index);
      if (block?.type === "thinking" || block?.type === "redacted_thinking") reply.items("thinking_blocks", [block]);
      if (block?.type !== "tool_use" || hasStreamed) return;
      if (Object.keys(block.input ?? {}).length > 0) reply.toolArguments(call, block.input);
    }

    function finish({ stop_reason, stop_sequence }: Pick<AnthropicMessage, "stop_reason" | "stop_sequence">): void {
      for (const index of [...open.keys()]) stopBlock(index);
      if (typeof stop_sequence === "string") reply.stopSequence = stop_sequence;
      reply.finish(stop_reason);
    }

    return (event: RawMessageStreamEvent | AnthropicMessage) => {
      switch (event.type) {
        case "message":
          reply.name(event.model);
          for (const [index, block] of event.content.entries()) startBlock(index, block);
          count(event.usage);
          return finish(event);
        case "message_start":
          reply.name(event.message.model);
          return count(event.message.usage);
        case "content_block_start":
          return startBlock(event.index, event.content_block);
        case "content_block_delta":
          return extendBlock(event);
        case "content_block_stop":
          return stopBlock(event.index);
        case "message_delta":
          count(event.usage);
          return finish(event.delta);
        case "message_stop":
          return exchange.end();
      }
    };
  },
};

const TOOL_MODES = { auto: "auto", none: "none", required: "any" } as const;

/** Anthropic has no JSON mode without a schema. */
const JSON_INSTRUCTION = "Reply with one JSON object and nothing else.";

function anthropicRequest(pin: ModelPin, request: Outgoing): MessageCreateParamsStreaming {
  const { stop, toolChoice = "auto", forcedTool, format, rest } = splitParams(request.params);
  const { parallel_tool_calls, reasoning_effort, output_config, system, ...others } = rest;
  // Anthropic has no effort below low, but thinking can be turned off.
  const effort = reasoning_effort === "none" ? undefined : reasoning_effort === "minimal" ? "low" : reasoning_effort;

  const turns = request.messages.filter((message) => !isInstruction(message)).map(toTurn);
  const body: Record<string, unknown> = {
    thinking: reasoning_effort === "none" ? { type: "disabled" } : undefined,
    ...others,
    model: pin.upstream_model,
    max_tokens: request.maxTokens ?? request.defaultMaxTokens,
    system: systemOf([...asInstructions(system), ...request.messages], format?.type === "json_object"),
    messages: joinTurns(turns).map(([role, content]) => ({ role, content })),
    stream: pin.stream !== false,
  };
  if (stop) body.stop_sequences = stop;
  if (request.tools) {
    const mode = typeof toolChoice === "string" ? { type: TOOL_MODES[toolChoice] } : toolChoice;
    const serial = parallel_tool_calls === false && toolChoice !== "none" && { disable_parallel_tool_use: true };
    body.tools = request.tools.map(toTool);
    body.tool_choice = { ...(forcedTool ? { type: "tool", name: forcedTool } : mode), ...serial };
  }
  const schema = format?.json_schema?.schema;
  if (output_config || effort || schema) {
    const jsonFormat = schema ? { type: "json_schema", schema } : undefined;
    body.output_config = { effort, format: jsonFormat, ...(output_config as object) };
  }
  return { ...body, ...request.unset } as unknown as MessageCreateParamsStreaming;
}

/** A pin or a Chat Completions caller may give Anthropic's own `system`. */
function asInstructions(system: unknown): Message[] {
  if (system === undefined) return [];
  const message = Message.safeParse({ role: "system", content: system }).data;
  if (!message) throw new InputError("system must be text or a list of text blocks");
  return [message];
}

/** One text, unless a part of it is marked for the cache. */
function systemOf(messages: Message[], wantsJson: boolean): string | ContentBlockParam[] | undefined {
  const pieces = messages.filter(isInstruction).flatMap(piecesOf);
  if (wantsJson) pieces.push({ kind: "text", text: JSON_INSTRUCTION });
  if (pieces.some(({ cache_control }) => cache_control)) return pieces.map(toMarkedBlock);
  return instructionText(pieces) || undefined;
}

function toTurn(message: Message): ["user" | "assistant", ContentBlockParam[]] {
  const blocks = piecesOf(message).map(toMarkedBlock);
  if (message.role === "tool") {
    const content = blocks as ToolResultBlockParam["content"];
    const { is_error, cache_control } = message as Partial<ToolResultBlockParam>;
    return [
      "user",
      [{ type: "tool_result", tool_use_id: callId(message.tool_call_id), content, is_error, cache_control }],
    ];
  }
  if (message.role !== "assistant") return ["user", blocks];
  // A model that thought before calling a tool must be shown its signed thinking again.
  const thinking = Array.isArray(message.thinking_blocks) ? message.thinking_blocks.filter(isJsonObject) : [];
  const calls = (message.tool_calls ?? []).map(
    (call): ContentBlockParam => ({
      type: "tool_use",
      id: callId(call.id),
      name: call.function.name,
      input: argumentsOf(call),
    }),
  );
  return ["assistant", inWrittenOrder([...thinking, ...blocks, ...calls]) as ContentBlockParam[]];
}

/** A conversation may hold ids that another provider issued, with characters that Anthropic refuses. */
function callId(id: string | undefined): string {
  return id?.replaceAll(/[^\w-]/g, "_") || "call";
}

function toMarkedBlock(piece: Piece & { cache_control?: unknown }): ContentBlockParam {
  return { ...toBlock(piece), cache_control: piece.cache_control } as ContentBlockParam;
}

function toBlock(piece: Piece): ContentBlockParam {
  if (piece.kind === "text") return { type: "text", text: piece.text } satisfies TextBlockParam;
  if (piece.kind === "link")
    return { type: piece.isFile ? "document" : "image", source: { type: "url", url: piece.url } };
  const { mediaType, data } = piece;
  if (mediaType.startsWith("text/")) {
    const text = Buffer.from(data, "base64").toString();
    return { type: "document", source: { type: "text", media_type: "text/plain", data: text } };
  }
  return mediaType === "application/pdf"
    ? { type: "document", source: { type: "base64", media_type: mediaType, data } }
    : { type: "image", source: { type: "base64", media_type: mediaType as Base64ImageSource["media_type"], data } };
}

function toTool({ function: { name, description, parameters, strict }, cache_control }: Tool): AnthropicTool {
  const input_schema = { ...parameters, type: "object" as const };
  return { name, description, input_schema, strict: strict === true || undefined, cache_control } as AnthropicTool;
}
