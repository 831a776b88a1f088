import { z } from "zod";
import type { Message, Tool } from "../core/chat.ts";
import type { Redactor } from "../core/privacy/redactor.ts";

export type Params = Record<string, unknown>;

/** The wire formats that providers speak. */
export type Api = "chat" | "responses" | "messages" | "gemini";

/** The one form of a request, which is OpenAI's chat format. Callers' APIs and providers' are translated at the edges. */
export interface ChatRequest {
  messages: Message[];
  tools?: Tool[];
  /** A limit that someone chose. A pin can only lower it. */
  max_tokens?: number;
  /** The limit if neither the request nor the pin has one. It is lowered for a model that refuses it. */
  defaultMaxTokens?: number;
  /** Under that default, how long the text may grow, leaving its reasoning aside. */
  defaultMaxChars?: number;
  /** The caller's other fields, under OpenAI's names. */
  params?: Params;
  /** Assay's own, which give way to the pin's, and are dropped for a model that refuses the request. */
  optionalParams?: Params;
  /** Those of `params` that belong to the caller's API. They go only to a provider that speaks it. */
  native?: { api: Api; names: ReadonlySet<string> };
  /** Fails the call if the provider read only part of the prompt. Runs set it. */
  requireWholePrompt?: boolean;
}

/** The `tool_choice` that forces one tool. */
export const NamedTool = z.strictObject({
  type: z.literal("function"),
  function: z.strictObject({ name: z.string() }),
});

/** A pin's values for these are defaults. Any other parameter of a pin is the admin's decision, and binds callers. */
export const CALLERS_CHOICE = new Set([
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

export const LIMIT_NAMES = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

/** The lowest output limit among `params`, by any of its names, and `others`. */
export function limitIn(params: Params, ...others: unknown[]): number | undefined {
  const given = [...LIMIT_NAMES.map((name) => params[name]), ...others].filter((limit) => typeof limit === "number");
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
  const max_tokens = limitIn(params);
  return { ...(max_tokens && { max_tokens }), ...Object.fromEntries(kept) };
}

/**
 * A logged prompt as a run may send it. Signed and encrypted reasoning is bound to the model, the account and the system
 * prompt that it was made under, and providers refuse it under any other.
 */
export function withoutSignedReasoning(messages: Message[]): Message[] {
  return messages.map(({ thinking_blocks, reasoning_details, ...message }) => message);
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
