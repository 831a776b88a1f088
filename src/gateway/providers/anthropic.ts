import Anthropic, { type ClientOptions } from "@anthropic-ai/sdk";
import type { MessageDeltaUsage, RawMessageStreamEvent, ThinkingBlock } from "@anthropic-ai/sdk/resources/messages";
import { type Adapter, clientCache, NO_KEY, SHARED_CLIENT_OPTIONS, through } from "./adapter.ts";
import { anthropicRequest } from "./anthropic-request.ts";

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
