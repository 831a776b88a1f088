import Anthropic, { type ClientOptions } from "@anthropic-ai/sdk";
import type {
  Tool as AnthropicTool,
  Base64ImageSource,
  ContentBlockParam,
  MessageCreateParamsStreaming,
  MessageDeltaUsage,
  RawMessageStreamEvent,
  TextBlockParam,
  ThinkingBlock,
  ToolResultBlockParam,
} from "@anthropic-ai/sdk/resources/messages";
import type { Message, Tool } from "../../core/chat.ts";
import { messageText } from "../../core/chat.ts";
import type { ModelPin } from "../../core/run/model-pin.ts";
import { type ChatRequest, settingsFor } from "../request.ts";
import { type Adapter, clientCache, NO_KEY, SHARED_CLIENT_OPTIONS, through } from "./adapter.ts";
import { argumentsOf, isInstruction, joinTurns, type Piece, piecesOf, splitParams } from "./translate.ts";

/** Every option that the SDK would otherwise read from the environment is given. */
class Client extends Anthropic {
  constructor(baseUrl: string | null, apiKey?: string) {
    // The SDK adds /v1 itself.
    const baseURL = baseUrl?.replace(/\/v1$/, "") ?? null;
    super({ ...SHARED_CLIENT_OPTIONS, baseURL, apiKey: apiKey ?? NO_KEY, webhookKey: null, openTelemetry: false });
    // Set afterwards, because the constructor adds ANTHROPIC_CUSTOM_HEADERS to them.
    const options: ClientOptions = Reflect.get(this as object, "_options");
    // The SDK sends the key as a bearer token, but other servers of this format read only x-api-key.
    options.defaultHeaders = apiKey ? { "x-api-key": apiKey } : { authorization: null };
  }
}

const clientFor = clientCache((baseUrl, apiKey) => new Client(baseUrl, apiKey));

export const adapter: Adapter = {
  send(exchange, request) {
    return clientFor(exchange).messages.create(anthropicRequest(exchange.pin, request), through(exchange)).asResponse();
  },

  reader(exchange, reply) {
    const callOfBlock = new Map<number, number>();
    let thinking: ThinkingBlock | undefined;
    const tokens = { fresh: 0, written: 0, read: 0 };

    /** Counts are cumulative, and a later event may leave out those that have not changed. */
    function count(usage: MessageDeltaUsage | undefined): void {
      if (!usage) return;
      tokens.fresh = usage.input_tokens ?? tokens.fresh;
      tokens.written = usage.cache_creation_input_tokens ?? tokens.written;
      tokens.read = usage.cache_read_input_tokens ?? tokens.read;
      reply.count(tokens.fresh + tokens.written + tokens.read, usage.output_tokens);
    }

    return (event: RawMessageStreamEvent) => {
      switch (event.type) {
        case "message_start":
          reply.name(event.message.model);
          return count(event.message.usage);
        case "content_block_start": {
          const block = event.content_block;
          if (block.type === "text") reply.text("content", block.text);
          if (block.type === "tool_use") callOfBlock.set(event.index, reply.toolCall(block.id, block.name));
          if (block.type === "thinking" || block.type === "redacted_thinking") reply.items("thinking_blocks", [block]);
          thinking = block.type === "thinking" ? block : undefined;
          return;
        }
        case "content_block_delta": {
          const { delta, index } = event;
          if (delta.type === "text_delta") reply.text("content", delta.text);
          if (delta.type === "input_json_delta") reply.toolArguments(callOfBlock.get(index) ?? -1, delta.partial_json);
          if (delta.type === "signature_delta" && thinking) thinking.signature = delta.signature;
          if (delta.type === "thinking_delta" && thinking) {
            reply.text("reasoning_content", delta.thinking);
            thinking.thinking += delta.thinking;
          }
          return;
        }
        case "message_delta":
          count(event.usage);
          return reply.finish(event.delta.stop_reason);
        case "message_stop":
          return exchange.end();
      }
    };
  },
};

/** Anthropic requires a limit. Every model of theirs allows this one. */
const DEFAULT_MAX_TOKENS = 4096;

const TOOL_MODES = { auto: "auto", none: "none", required: "any" } as const;

/** Anthropic has no JSON mode without a schema. */
const JSON_INSTRUCTION = "Reply with one JSON object and nothing else.";

function anthropicRequest(pin: ModelPin, request: ChatRequest): MessageCreateParamsStreaming {
  const { params, maxTokens = DEFAULT_MAX_TOKENS } = settingsFor(pin, request);
  const { stop, toolChoice = "auto", forcedTool, format, rest } = splitParams(params);
  const { parallel_tool_calls, reasoning_effort, output_config, ...others } = rest;

  const instructions = request.messages.filter(isInstruction).map(messageText);
  if (format?.type === "json_object") instructions.push(JSON_INSTRUCTION);
  const turns = request.messages.filter((message) => !isInstruction(message)).map(toTurn);
  const body: Record<string, unknown> = {
    ...others,
    model: pin.upstream_model,
    max_tokens: maxTokens,
    system: instructions.join("\n\n") || undefined,
    messages: joinTurns(turns).map(([role, content]) => ({ role, content })),
    stream: true,
  };
  if (stop) body.stop_sequences = stop;
  if (request.tools?.length) {
    const mode = typeof toolChoice === "string" ? { type: TOOL_MODES[toolChoice] } : toolChoice;
    const serial = parallel_tool_calls === false && toolChoice !== "none" && { disable_parallel_tool_use: true };
    body.tools = request.tools.map(toTool);
    body.tool_choice = { ...(forcedTool ? { type: "tool", name: forcedTool } : mode), ...serial };
  }
  const schema = format?.json_schema?.schema;
  if (output_config || reasoning_effort || schema) {
    const jsonFormat = schema ? { type: "json_schema", schema } : undefined;
    body.output_config = { effort: reasoning_effort, format: jsonFormat, ...(output_config as object) };
  }
  return body as unknown as MessageCreateParamsStreaming;
}

function toTurn(message: Message): ["user" | "assistant", ContentBlockParam[]] {
  const blocks = piecesOf(message).map(toBlock);
  if (message.role === "tool") {
    const content = blocks as ToolResultBlockParam["content"];
    return ["user", [{ type: "tool_result", tool_use_id: callId(message.tool_call_id), content }]];
  }
  if (message.role !== "assistant") return ["user", blocks];
  // A model that thought before calling a tool must be shown its signed thinking again.
  const thinking: ContentBlockParam[] = Array.isArray(message.thinking_blocks) ? message.thinking_blocks : [];
  const calls = (message.tool_calls ?? []).map(
    (call): ContentBlockParam => ({
      type: "tool_use",
      id: callId(call.id),
      name: call.function.name,
      input: argumentsOf(call),
    }),
  );
  return ["assistant", [...thinking, ...blocks, ...calls]];
}

/** A conversation may hold ids that another provider issued, with characters that Anthropic refuses. */
function callId(id: string | undefined): string {
  return id?.replaceAll(/[^\w-]/g, "_") || "call";
}

function toBlock(piece: Piece): ContentBlockParam {
  if (piece.kind === "text") return { type: "text", text: piece.text } satisfies TextBlockParam;
  if (piece.kind === "link") return { type: "image", source: { type: "url", url: piece.url } };
  const { mediaType, data } = piece;
  return mediaType === "application/pdf"
    ? { type: "document", source: { type: "base64", media_type: mediaType, data } }
    : { type: "image", source: { type: "base64", media_type: mediaType as Base64ImageSource["media_type"], data } };
}

function toTool({ function: { name, description, parameters, strict } }: Tool): AnthropicTool {
  return { name, description, input_schema: { ...parameters, type: "object" }, strict: strict === true || undefined };
}
