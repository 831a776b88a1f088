// OpenTelemetry's GenAI conventions. Content has had four forms, and instrumentations of each are in use:
//
// - `gen_ai.input.messages` and `gen_ai.output.messages`, the current one
// - an event for each message, such as `gen_ai.user.message`, and a `gen_ai.choice`
// - `gen_ai.prompt` and `gen_ai.completion`, as JSON or plain text
// - the same flattened, as in `gen_ai.prompt.0.content`
import { InputError } from "../../core/input.ts";
import { given } from "../chat/codec.ts";
import { isWorkings, type TracedCall } from "./messages.ts";
import { type Attributes, type Fields, fieldsOf, flatList, itemsOf, type Span, type ValueBudget } from "./span.ts";

/** Other operations are dropped without a word, so this also takes spellings such as `Chat` and `chat.completions`. */
const OPERATION = /^\s*(chat|text_completion|generate_content|completion)\b/i;

const REMEDY =
  "The span lacks the prompt or the answer. Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental. If the instrumentation writes content only as log events, copy them to the span, as docs/guides/send-traces.md shows.";

const ANTHROPIC_REMEDY =
  "The span lacks the prompt or the answer. Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content. Stream with messages.stream(), since Anthropic's client may not record the answer of create().";
const AI_SDK_REMEDY =
  "The span is in the AI SDK's older form. From version 7, call registerTelemetry(new OpenTelemetry()), with @ai-sdk/otel.";

/** Two clients trace themselves, and neither reads OpenTelemetry's settings for content. */
function remedyOf(attributes: Attributes): string {
  if (attributes.has("anthropic.message.stop_reason")) return ANTHROPIC_REMEDY;
  return attributes.has("ai.prompt.messages") ? AI_SDK_REMEDY : REMEDY;
}

/** Under OpenAI's names, by the end of `gen_ai.request.*`. */
const PARAMS = Object.entries({
  max_tokens: "max_tokens",
  temperature: "temperature",
  top_p: "top_p",
  top_k: "top_k",
  seed: "seed",
  frequency_penalty: "frequency_penalty",
  presence_penalty: "presence_penalty",
  stop: "stop_sequences",
  reasoning_effort: "reasoning.level",
  previous_response_id: "previous_response.id",
}).map(([name, attribute]) => [name, `gen_ai.request.${attribute}`] as const);

export function isGenAiCall({ attributes }: Span): boolean {
  const operation = attributes.get("gen_ai.operation.name") ?? attributes.get("llm.request.type");
  if (operation === undefined) return attributes.has("gen_ai.request.model");
  return typeof operation === "string" && OPERATION.test(operation);
}

export function readGenAi(span: Span, budget: ValueBudget): TracedCall {
  const { attributes } = span;
  if (attributes.get("anthropic.content.truncated")) {
    throw new InputError("The span's content was cut short. Raise ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES.");
  }
  const events = span.events.flatMap(({ name, attributes }) =>
    name.startsWith("gen_ai.") ? { name, attributes: withBody(attributes, budget) } : [],
  );
  const holderOf = (name: string) => [span, ...events].find((it) => it.attributes.has(name))?.attributes ?? attributes;

  /** The span's own attributes, or else its events. */
  function messages(read: (attributes: Attributes, event?: string) => unknown[]): unknown[] {
    const own = read(attributes);
    if (own.length > 0) return own;
    if (span.lostEvents) throw new InputError("The span lost some of its events. Raise OTEL_SPAN_EVENT_COUNT_LIMIT.");
    return events.flatMap((event) => read(event.attributes, event.name));
  }
  const prompt = messages((holder, event = "") => {
    const role = /^gen_ai\.(system|developer|user|assistant|tool)\.message$/.exec(event)?.[1];
    return role ? [messageOfEvent(holder, role, budget)] : listed(holder, "input.messages", "prompt", budget);
  });
  // A streamed answer may come as an event for each part.
  const answer = messages((holder, event) => {
    if (event !== "gen_ai.choice")
      return firstChoice(listed(holder, "output.messages", "completion", budget), attributes);
    return holder.get("index") ? [] : [choiceOfEvent(holder, budget)];
  });

  const instructions = holderOf("gen_ai.system_instructions").get("gen_ai.system_instructions");
  const definitions = budget.parseAttribute(holderOf("gen_ai.tool.definitions"), "gen_ai.tool.definitions");
  const tokens = (name: string, older: string) =>
    attributes.get(`gen_ai.usage.${name}_tokens`) ?? attributes.get(`gen_ai.usage.${older}_tokens`);
  return {
    instructions: partsIn(instructions, budget),
    prompt,
    answer,
    tools: definitions ? itemsOf(definitions) : flatTools(attributes, budget),
    params: paramsOf(attributes, budget),
    model: attributes.get("gen_ai.request.model") ?? attributes.get("gen_ai.response.model"),
    finishReason:
      fieldsOf(answer.at(-1)).finish_reason ||
      itemsOf(attributes.get("gen_ai.response.finish_reasons"))[0] ||
      attributes.get("anthropic.message.stop_reason"),
    usage: { input_tokens: tokens("input", "prompt"), output_tokens: tokens("output", "completion") },
    remedy: remedyOf(attributes),
  };
}

/** By the conventions each message is a choice. But the items of a Responses API's one answer are listed so too. */
function firstChoice(messages: unknown[], attributes: Attributes): unknown[] {
  if (messages.length < 2 || attributes.get("openai.api.type") === "responses") return messages;
  return [messages.find((message) => !isWorkings(fieldsOf(message))) ?? messages.at(-1)];
}

/** A span's event has no body, so that of a log event is carried as JSON in one attribute. */
function withBody(attributes: Attributes, budget: ValueBudget): Attributes {
  const body = fieldsOf(budget.parseAttribute(attributes, "gen_ai.event.content"));
  return new Map([...attributes, ...Object.entries(body)]);
}

function listed(attributes: Attributes, name: string, older: string, budget: ValueBudget): unknown[] {
  const current = budget.parseAttribute(attributes, `gen_ai.${name}`);
  if (current) return itemsOf(current);
  const flat = flatList(attributes, `gen_ai.${older}`);
  if (flat.length > 0) return flat.map((message) => flatMessage(message, budget));
  const whole = attributes.get(`gen_ai.${older}`);
  if (whole === undefined) return [];
  const isList = typeof whole !== "string" || /^\[\s*\{\s*["'](role|content)["']/.test(whole);
  return isList ? itemsOf(budget.parseAttribute(attributes, `gen_ai.${older}`)) : [{ content: whole }];
}

function flatMessage(message: Attributes, budget: ValueBudget): Fields {
  const tool_calls = flatList(message, "tool_calls").map((call) => ({
    id: call.get("id"),
    name: call.get("name") ?? call.get("function.name"),
    arguments: call.get("arguments") ?? call.get("function.arguments"),
  }));
  const content = message.get("content");
  const isResult = message.get("role") === "tool";
  return { ...Object.fromEntries(message), content: isResult ? content : partsIn(content, budget), tool_calls };
}

/** An attribute that may be a text, or a list of parts as JSON. */
function partsIn(value: unknown, budget: ValueBudget): unknown[] {
  const isParts = typeof value === "string" && /^\[\s*\{/.test(value) && /"type":\s*"(text|image_url)"/.test(value);
  return itemsOf((isParts && budget.parse(value)) || value);
}

function messageOfEvent(event: Attributes, role: string, budget: ValueBudget): Fields {
  return { role, ...Object.fromEntries(event), tool_calls: budget.parseAttribute(event, "tool_calls") };
}

function choiceOfEvent(event: Attributes, budget: ValueBudget): Fields {
  const written = event.get("message");
  const parsed = fieldsOf(budget.parse(written));
  const isMessage = typeof written !== "string" || ["role", "content", "tool_calls"].some((name) => name in parsed);
  const message = isMessage ? parsed : { content: written };
  return {
    tool_calls: budget.parseAttribute(event, "tool_calls"),
    ...message,
    finish_reason: event.get("finish_reason"),
  };
}

function flatTools(attributes: Attributes, budget: ValueBudget): Fields[] {
  return flatList(attributes, "llm.request.functions").map((tool) => ({
    ...Object.fromEntries(tool),
    parameters: budget.parseAttribute(tool, tool.has("input_schema") ? "input_schema" : "parameters"),
  }));
}

function paramsOf(attributes: Attributes, budget: ValueBudget): Fields {
  const params = given(Object.fromEntries(PARAMS.map(([name, attribute]) => [name, attributes.get(attribute)])));
  const schema = budget.parseAttribute(attributes, "gen_ai.request.structured_output_schema");
  if (fieldsOf(schema).type === "object") {
    return { ...params, response_format: { type: "json_schema", json_schema: { name: "output", schema } } };
  }
  // The conventions say only that JSON was asked for. Under this name, a run reports that it could not ask the same.
  return attributes.get("gen_ai.output.type") === "json" ? { ...params, "response_format.type": "json" } : params;
}
