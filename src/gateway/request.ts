import { z } from "zod";
import type { Message, Tool } from "../core/chat.ts";
import type { Redactor } from "../core/privacy/redactor.ts";
import type { ModelPin } from "../core/run/model-pin.ts";

export type Params = Record<string, unknown>;

export interface ChatRequest {
  messages: Message[];
  tools?: Tool[];
  max_tokens?: number;
  /** The caller's other fields, under OpenAI's names. */
  params?: Params;
  /** Fails the call if the provider read only part of the prompt. Runs set it. */
  requireWholePrompt?: boolean;
}

/** The `tool_choice` that forces one tool. */
export const NamedTool = z.strictObject({
  type: z.literal("function"),
  function: z.strictObject({ name: z.string() }),
});

/** A pin's values for these are defaults. Any other parameter of a pin is the admin's decision, and binds callers. */
const CALLERS_CHOICE = new Set([
  "temperature",
  "top_p",
  "top_k",
  "seed",
  "stop",
  "frequency_penalty",
  "presence_penalty",
  "reasoning_effort",
  "verbosity",
  "response_format",
  "tool_choice",
  "parallel_tool_calls",
]);

/** The parameters of one call: the pin's and the caller's, with the output limit apart, as each provider names it. */
export function settingsFor(pin: ModelPin, request: ChatRequest): { params: Params; maxTokens: number | undefined } {
  const { max_tokens, max_completion_tokens, ...params } = { ...request.params, ...pin.params };
  for (const name in request.params) if (CALLERS_CHOICE.has(name)) params[name] = request.params[name];
  return { params, maxTokens: lowestLimit(max_tokens, max_completion_tokens, request.max_tokens) };
}

/** A pin's output limit is a ceiling, so that an eval meets the truncation that production would. */
export function lowestLimit(...limits: unknown[]): number | undefined {
  const given = limits.filter((limit) => typeof limit === "number");
  return given.length > 0 ? Math.min(...given) : undefined;
}

/** Beside the caller's choices, these shape an answer too. They are listed so that nothing about an end user is kept. */
const ALSO_REPLAYED = new Set([
  "logit_bias",
  "min_p",
  "typical_p",
  "repetition_penalty",
  "repeat_penalty",
  "reasoning",
  "thinking",
  "output_config",
  "chat_template_kwargs",
]);

/** What a log keeps of a caller's parameters, for a run to send again. The output limit is always `max_tokens`. */
export function replayedParams(params: Params): Params {
  const kept = Object.entries(params).filter(
    ([name, value]) => value !== null && (CALLERS_CHOICE.has(name) || ALSO_REPLAYED.has(name)),
  );
  const max_tokens = lowestLimit(params.max_tokens, params.max_completion_tokens, params.max_output_tokens);
  return { ...(max_tokens && { max_tokens }), ...Object.fromEntries(kept) };
}

const NamedFormat = z.object({ json_schema: z.object({ name: z.string() }) });

/** A seed may look like a card's number, and a tool's name is never changed. */
function isVerbatim([name, value]: [string, unknown]): boolean {
  return (
    (name === "seed" && typeof value === "number") || (name === "tool_choice" && NamedTool.safeParse(value).success)
  );
}

/** Redacts all that a caller wrote: messages, tools, and whatever else the request carries, keys and numbers included. */
export function redactRequest(redactor: Redactor, request: ChatRequest): ChatRequest {
  const { text = [], verbatim = [] } = Object.groupBy(Object.entries(request.params ?? {}), (entry) =>
    isVerbatim(entry) ? "verbatim" : "text",
  );
  if (text.length === 0) return { ...request, ...redactor.redactPrompt(request.messages, request.tools) };

  // The other fields go through as a last message, so that they share the prompt's placeholders.
  const carrier: Message = { role: "user", content: JSON.stringify(Object.fromEntries(text)) };
  const { messages, tools } = redactor.redactPrompt([...request.messages, carrier], request.tools);
  const redacted = JSON.parse(String(messages.pop()?.content));
  // Providers allow no brackets in a response format's name.
  const format = NamedFormat.safeParse(redacted.response_format).data;
  if (format) redacted.response_format.json_schema.name = format.json_schema.name.replace(/[[\]]/g, "");
  return { ...request, messages, tools, params: { ...redacted, ...Object.fromEntries(verbatim) } };
}
