// OpenInference's conventions, which flatten each message into attributes such as `llm.input_messages.0.message.role`.
import { InputError } from "../../core/input.ts";
import type { TracedCall } from "./messages.ts";
import {
  type Attributes,
  cutShort,
  type Fields,
  fieldsOf,
  flatList,
  itemsOf,
  type Span,
  type ValueBudget,
} from "./span.ts";

const REMEDY =
  "The span lacks the prompt or the answer. Unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS, and read each stream to its end.";

/** Undefined if the span is not OpenInference's. */
export function isOpenInferenceCall({ attributes }: Span): boolean | undefined {
  const kind = attributes.get("openinference.span.kind");
  if (typeof kind === "string") return kind.toUpperCase() === "LLM";
  // A span that has too many attributes may lose its kind.
  return attributes.keys().some((key) => key.startsWith("llm.input_messages.")) || undefined;
}

export function readOpenInference({ attributes }: Span, budget: ValueBudget): TracedCall {
  requireWholeValues(attributes);
  const invocation = budget.parse(attributes.get("llm.invocation_parameters"));
  const { tools: declared, ...params } = fieldsOf(invocation);
  const tools = flatList(attributes, "llm.tools").map((tool) => budget.parseAttribute(tool, "tool.json_schema"));
  const prompt = flatList(attributes, "llm.input_messages").flatMap(promptMessagesOf);
  requireWholePrompt(prompt, attributes);
  const answer = flatList(attributes, "llm.output_messages").map(messageOf);
  const hasSystem = prompt.some(({ role }) => role === "system");
  return {
    instructions: hasSystem ? [] : itemsOf(params.instructions ?? params.system),
    prompt,
    // Without `n`, several messages are the items of one answer.
    answer: typeof params.n === "number" && params.n > 1 ? answer.slice(0, 1) : answer,
    tools: tools.length > 0 ? tools : itemsOf(declared),
    params,
    model: params.model ?? attributes.get("llm.model_name"),
    finishReason: attributes.get("llm.finish_reason") ?? finishReasonOfReply(attributes, budget),
    usage: {
      input_tokens: attributes.get("llm.token_count.prompt"),
      output_tokens: attributes.get("llm.token_count.completion"),
    },
    metadata: budget.parse(attributes.get("metadata")),
    remedy: REMEDY,
  };
}

/** A text that was cut shows no sign of it, but then the JSON of the whole request or reply was cut too. */
function requireWholeValues(attributes: Attributes): void {
  for (const side of ["input", "output"]) {
    const json = isJson(attributes, side) && attributes.get(`${side}.value`);
    if (typeof json === "string" && json.startsWith("{") && !json.trimEnd().endsWith("}"))
      throw cutShort(`${side}.value`);
  }
}

/** Of a call to Anthropic, the instrumentation may record one tool's result a turn, and no document. */
function requireWholePrompt(prompt: Fields[], attributes: Attributes): void {
  const calls = prompt.flatMap(({ tool_calls }) => itemsOf(tool_calls)).length;
  const results = prompt.filter(({ role, tool_call_id }) => role === "tool" || tool_call_id).length;
  const request = attributes.get("input.value");
  const hasDocument = typeof request === "string" && /"type": ?"document", ?"source"/.test(request);
  if (hasDocument || (results > 0 && results < calls)) {
    throw new InputError("The instrumentation left out a document or a tool's result. Import such calls.");
  }
}

const isJson = (attributes: Attributes, side: string) => attributes.get(`${side}.mime_type`) === "application/json";

/** Without it, an answer that met its limit would count as having ended normally. */
function finishReasonOfReply(attributes: Attributes, budget: ValueBudget): unknown {
  if (!isJson(attributes, "output")) return undefined;
  const { choices, stop_reason, incomplete_details } = fieldsOf(budget.parse(attributes.get("output.value")));
  return fieldsOf(itemsOf(choices)[0]).finish_reason ?? stop_reason ?? fieldsOf(incomplete_details).reason;
}

/** In Anthropic's API, one message may hold a tool's result and then the user's own words. */
function promptMessagesOf(message: Attributes): Fields[] {
  const { tool_call_id, ...said } = messageOf(message);
  const result = message.get("message.content");
  const hasBoth = said.role === "user" && tool_call_id && result !== undefined && said.content !== result;
  return hasBoth ? [{ role: "tool", tool_call_id, content: result }, said] : [{ ...said, tool_call_id }];
}

function messageOf(message: Attributes): Fields {
  const parts = flatList(message, "message.contents").flatMap(partOf);
  return {
    role: message.get("message.role"),
    name: message.get("message.name"),
    content: parts.length > 0 ? parts : message.get("message.content"),
    tool_call_id: message.get("message.tool_call_id"),
    tool_calls: flatList(message, "message.tool_calls").map((call) => ({
      id: call.get("tool_call.id"),
      name: call.get("tool_call.function.name"),
      arguments: call.get("tool_call.function.arguments"),
    })),
  };
}

function partOf(part: Attributes): Fields[] {
  const type = part.get("message_content.type") ?? "text";
  const uri = part.get("message_content.image.image.url");
  if (uri) return [{ type: "uri", modality: "image", uri }];
  // Such a part only marks the place of a call that `message.tool_calls` has too.
  return type === "tool_use" ? [] : [{ type, text: part.get("message_content.text") }];
}
