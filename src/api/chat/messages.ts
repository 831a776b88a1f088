import type { MiddlewareHandler } from "hono";
import { z } from "zod";
import { isJsonObject, parseJson } from "../../core/answers/values.ts";
import type { Completion } from "../../gateway/complete.ts";
import type { ProductionCall } from "../../gateway/production.ts";
import { ProviderError } from "../../gateway/provider-error.ts";
import type { Params } from "../../gateway/request.ts";
import { inWrittenOrder } from "../../gateway/signed-thinking.ts";
import type { AppEnv } from "../http/route.ts";
import { type Codec, type Failure, notices } from "./codec.ts";
import { decodeMessages, MessagesBody } from "./messages-request.ts";
import { type Part, PartStream, pack, partsOf } from "./parts.ts";

const ModelMessage = z
  .looseObject({
    id: z.string(),
    type: z.literal("message"),
    model: z.string().describe("The pin that served the call."),
    content: z.array(z.looseObject({ type: z.string() })),
    stop_reason: z.string(),
    usage: z.looseObject({ input_tokens: z.int(), output_tokens: z.int() }),
  })
  .meta({ id: "ModelMessage" });

/** Anthropic's Messages API. */
export const messages: Codec<MessagesBody> = {
  route: {
    path: "/v1/messages",
    summary: "Call a model, as with Anthropic's API",
    keyHeader: "x-api-key",
    query: z.strictObject({ beta: z.string().optional().describe("Ignored. The SDK's `beta.messages` sends it.") }),
    body: MessagesBody,
    response: ModelMessage,
  },

  decode: decodeMessages,

  encode({ call }, completion) {
    const blocks = partsOf(completion.reply.message).map((part) =>
      toBlock(part, part.kind === "call" ? inputOf(part, completion) : {}),
    );
    const content = completion.reply.message.thinking_blocks ? inWrittenOrder(blocks) : blocks;
    return { ...opening(call), content, ...ending(completion), usage: usageOf(completion), ...notices(call) };
  },

  stream({ call }, write) {
    const send = (type: string, fields: object = {}) => write(JSON.stringify({ type, ...fields }), type);
    const stream = new PartStream({
      begin(part, index) {
        const { after_calls, ...block } = toBlock(part, {});
        const emptied = { text: { text: "" }, thinking: { thinking: "", signature: "" } }[String(block.type)];
        send("content_block_start", { index, content_block: { ...block, ...emptied } });
      },
      extend(part, index, piece) {
        const [type, field] = DELTAS[part.kind];
        send("content_block_delta", { index, delta: { type, [field]: piece } });
      },
      finish(part, index) {
        const { signature } = toBlock(part, {});
        if (signature) send("content_block_delta", { index, delta: { type: "signature_delta", signature } });
        send("content_block_stop", { index });
      },
    });

    send("message_start", { message: opening(call) });
    return {
      delta: (delta) => stream.push(delta),
      end(completion) {
        for (const part of stream.parts) if (part.kind === "call") inputOf(part, completion);
        const delta = ending(completion);
        stream.end();
        send("message_delta", { delta, usage: usageOf(completion), ...notices(call) });
        send("message_stop");
      },
      fail: (failure) => write(JSON.stringify(errorBody(failure)), "error"),
    };
  },
};

const DELTAS = {
  text: ["text_delta", "text"],
  refusal: ["text_delta", "text"],
  reasoning: ["thinking_delta", "thinking"],
  call: ["input_json_delta", "partial_json"],
} as const;

function toBlock(part: Part, input: Params): Params {
  if (part.kind === "call") return { type: "tool_use", id: part.id, name: part.name, input };
  if (part.kind !== "reasoning") return { type: "text", text: part.text };
  const { thinking_blocks: [own] = [], reasoning_content, ...others } = part.kept;
  if (own && Object.keys(others).length === 0) return own;
  return part.text
    ? { type: "thinking", thinking: part.text, signature: pack(part.kept) }
    : { type: "redacted_thinking", data: pack(part.kept) };
}

/** This format has no way to show arguments that are not an object, and a client must not run the tool without them. */
function inputOf({ text }: Part, { reply, served_by }: Completion): Params {
  const input = parseJson(text);
  if (isJsonObject(input)) return input;
  if (reply.finish_reason === "length") return {};
  throw new ProviderError("malformed_reply", served_by, {
    note: "a call's arguments are not a JSON object",
    remedy: "Retry",
  });
}

/** The counts come with the last event, since most providers give them only then. */
function opening({ requestId, model }: ProductionCall) {
  const unfinished = { stop_reason: null, stop_sequence: null, usage: { input_tokens: 0, output_tokens: 0 } };
  return { id: requestId, type: "message", role: "assistant", model, content: [], ...unfinished };
}

const STOP_REASONS = new Map<string | null, string>([
  ["stop", "end_turn"],
  ["tool_calls", "tool_use"],
  ["length", "max_tokens"],
  ["content_filter", "refusal"],
  ["pause_turn", "pause_turn"],
  ["compaction", "compaction"],
]);

/** Clients act on the stop reason, so a reply that has none of Anthropic's, or lacks the call that it names, is a failure. */
function ending({ reply: { message, finish_reason }, extras, served_by }: Completion) {
  if (extras?.stopSequence) return { stop_reason: "stop_sequence", stop_sequence: extras.stopSequence };
  const stop_reason = message.refusal ? "refusal" : STOP_REASONS.get(finish_reason);
  if (stop_reason && (stop_reason !== "tool_use" || message.tool_calls)) return { stop_reason, stop_sequence: null };
  const note = stop_reason
    ? "it stopped for a tool call, and made none"
    : `it ended with ${finish_reason?.slice(0, 50)}`;
  throw new ProviderError("malformed_reply", served_by, { note, remedy: "Retry" });
}

/** Anthropic counts cached input apart from the rest. */
function usageOf({ usage, extras }: Completion) {
  const { read = 0, written = 0 } = extras?.tokenDetails ?? {};
  return {
    input_tokens: Math.max(0, (usage?.input_tokens ?? 0) - read - written),
    cache_creation_input_tokens: written,
    cache_read_input_tokens: read,
    output_tokens: usage?.output_tokens ?? 0,
  };
}

const ERROR_TYPES: Record<number, string> = {
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  504: "timeout_error",
};

function errorBody({ status, ...error }: Failure) {
  const type = ERROR_TYPES[status] ?? (status < 500 ? "invalid_request_error" : "api_error");
  // The SDK's tool runner asks for a thread by default, and on this code sends whole conversations instead.
  const details = error.param === "thread" ? { error_code: "thread_unsupported_request", unsupported: [] } : undefined;
  return { type: "error", error: { type, ...error, details }, request_id: error.request_id };
}

/** Gives every reply under the path Anthropic's `request-id`, and every error its form. Assay's own fields stay. */
export const inAnthropicsForm: MiddlewareHandler<AppEnv> = async (http, next) => {
  await next();
  const { status, headers, body } = http.res;
  if (status >= 400 && body) {
    const { error } = await http.res.json<{ error: Omit<Failure, "status"> }>();
    http.res = Response.json(errorBody({ ...error, status }), { status, headers });
  }
  http.res.headers.set("request-id", http.get("requestId"));
};
