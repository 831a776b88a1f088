// Which spans become logs. A span is made into a row of an import, and is held to that row's rules.
import type { z } from "zod";
import { ImportRow } from "../../content/schema.ts";
import { isJsonObject } from "../../core/answers/values.ts";
import { type Message, normalizeFinishReason } from "../../core/chat.ts";
import { InputError, parseNullAsAbsent, validateBody } from "../../core/input.ts";
import { MAX_IMPORT_LOGS } from "../../core/limits.ts";
import { loggedParams } from "../../gateway/replay.ts";
import type { ChatRequest } from "../../gateway/request.ts";
import { ApiError } from "../../platform/errors.ts";
import { type Codec, given, type SharedBody } from "../chat/codec.ts";
import { decodeMessages, MessagesBody } from "../chat/messages-request.ts";
import { decodeResponses, ResponsesBody } from "../chat/responses-request.ts";
import { isGenAiCall, readGenAi } from "./gen-ai.ts";
import { answerOf, promptOf, type TracedCall, toolOf } from "./messages.ts";
import { isOpenInferenceCall, readOpenInference } from "./open-inference.ts";
import { type Fields, fieldsOf, SEND_FEWER, type Span, type ValueBudget } from "./span.ts";

/** A model call that cannot be a log, and why, with the remedy. */
export interface Rejection {
  spanId: string;
  reason: string;
}

export function rowsOfSpans(spans: Span[], tag: string | null, budget: ValueBudget) {
  // A call that failed has no answer. The gateway logs none either.
  const calls = spans.filter((span) => !span.hasFailed && (isOpenInferenceCall(span) ?? isGenAiCall(span)));
  if (calls.length > MAX_IMPORT_LOGS) {
    throw new ApiError("too_large", `The export holds over ${MAX_IMPORT_LOGS} model calls. ${SEND_FEWER}`);
  }
  const rows: ImportRow[] = [];
  const rejections: Rejection[] = [];
  for (const span of calls) {
    try {
      rows.push(validateBody(ImportRow, rowOf(span, tag, budget)));
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      rejections.push({ spanId: span.spanId.slice(0, 16), reason: error.message });
    }
  }
  return { rows, rejections };
}

/** Neither id may be all zeros. */
const IDS = /^(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}$/;

/** Parameters that stand for a part of the prompt which only the provider has. */
const STORED_STATE = ["previous_response_id", "conversation", "prompt"];

function rowOf(span: Span, tag: string | null, budget: ValueBudget): Fields {
  const { traceId, spanId, attributes } = span;
  const request_id = `${traceId}-${spanId}`;
  if (!IDS.test(request_id)) throw new InputError("A span needs a traceId of 32 hex digits and a spanId of 16.");
  if (span.lostAttributes) {
    throw new InputError(
      "The span lost some of its attributes. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, such as to 10000.",
    );
  }
  const call = readCall(span, budget);
  const messages = promptOf(call);
  const response = answerOf(call);
  if (!response || !hasContent(messages)) throw new InputError(call.remedy);
  const state = STORED_STATE.find((name) => call.params[name]);
  if (state)
    throw new InputError(`The call used ${state}, so the span lacks part of its prompt. Send the whole conversation.`);

  const tools = call.tools.flatMap((definition) => toolOf(definition) ?? []);
  const usesTools = [...messages, response].some(({ tool_calls }) => tool_calls);
  const lacksTools = tools.length < call.tools.length || (tools.length === 0 && usesTools);
  // A log names the parameters that it does not keep, and a run reports them.
  const params = loggedParams(requestOf({ ...call.params, ...(lacksTools && { tools: true }) }));
  const { finishReason, metadata } = call;
  return {
    request_id,
    conversation_id: attributes.get("gen_ai.conversation.id") || attributes.get("session.id") || traceId,
    created_at: span.start,
    tag: tag ?? span.service,
    model: call.model || undefined,
    messages,
    response,
    tools,
    params,
    metadata: isJsonObject(metadata) ? metadata : undefined,
    finish_reason: typeof finishReason === "string" && finishReason ? normalizeFinishReason(finishReason) : undefined,
    usage: call.usage,
  };
}

/** Some instrumentations give a span OpenInference's kind, and its content by GenAI's conventions. */
function readCall(span: Span, budget: ValueBudget): TracedCall {
  const call = isOpenInferenceCall(span) ? readOpenInference(span, budget) : undefined;
  return call && (call.prompt.length > 0 || !isGenAiCall(span)) ? call : readGenAi(span, budget);
}

/** With content turned off, an instrumentation may still record roles, tools' names and the system prompt. */
function hasContent(messages: Message[]): boolean {
  const asked = messages.filter(({ role }) => role === "user");
  return (asked.length > 0 ? asked : messages).some(({ content }) => content);
}

const RESPONSES_ONLY = ["instructions", "max_output_tokens", "text", "include", "truncation"];
const ANTHROPIC_ONLY = ["system", "stop_sequences", "output_config", "output_format"];
const ANTHROPIC_CHOICES = new Set<unknown>(["auto", "any", "none", "tool"]);

/** OpenInference records parameters as they were sent, in whichever API that was. The gateway's codecs translate them. */
function requestOf({ model, messages, input, stream, stream_options, metadata, ...params }: Fields): ChatRequest {
  // The codecs refuse what the gateway cannot serve, but this call has been served.
  const { instructions, system, background, tools, container, mcp_servers, ...settings } = params;
  const choice = fieldsOf(params.tool_choice);
  const has = (names: string[]) => names.some((name) => params[name] != null);
  const decoded = <Body extends SharedBody>(schema: z.ZodType<Body>, decode: Codec<Body>["decode"]) => {
    const body = parseNullAsAbsent(schema, { ...settings, model: "traced" }).data;
    return body && decode(body, new Headers());
  };
  const isAnthropics = has(ANTHROPIC_ONLY) || ANTHROPIC_CHOICES.has(choice.type);
  const isResponses = has(RESPONSES_ONLY) || !!(fieldsOf(params.reasoning).effort || choice.name);
  const request = (isAnthropics && decoded(MessagesBody, decodeMessages)) ||
    (isResponses && decoded(ResponsesBody, decodeResponses)) || { messages: [], params: settings };
  return { ...request, params: { ...request.params, ...given({ tools, container, mcp_servers }) } };
}
