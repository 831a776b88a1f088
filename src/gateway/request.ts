import { z } from "zod";
import { isJsonObject } from "../core/answers/values.ts";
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
  ...["top_a", "guided_choice", "guided_regex", "guided_json", "guided_grammar", "structured_outputs"],
  ...["truncation", "thinkingConfig", "safetySettings", "generationConfig"],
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
  return messages.map(({ thinking_blocks, reasoning_details, extra_content, ...message }) =>
    message.tool_calls
      ? { ...message, tool_calls: message.tool_calls.map(({ extra_content, ...call }) => call) }
      : message,
  );
}

/** Their values are a number or one of `SETTING_WORDS`. A seed may look like a card's number. */
const SETTINGS = new Set([
  ...CALLERS_CHOICE,
  ...ALSO_REPLAYED,
  ...LIMIT_NAMES,
  ...["n", "logprobs", "top_logprobs", "max_tool_calls", "service_tier", "truncation", "speed", "modalities"],
  ...["prompt_cache_retention", "dimensions", "encoding_format"],
  ...["type", "effort", "summary", "budget_tokens", "display", "strict", "ttl", "mode", "include_usage"],
]);
const SETTING_WORDS = new Set<unknown>([
  ...["none", "minimal", "low", "medium", "high", "xhigh", "max", "auto", "required", "concise", "detailed"],
  ...["default", "flex", "scale", "priority", "standard", "standard_only", "fast", "in_memory", "24h", "5m", "1h"],
  ...["enabled", "disabled", "adaptive", "summarized", "omitted", "ephemeral", "float", "base64"],
  ...["text", "json_object", "json_schema"],
]);
/** Objects that hold settings. */
const SETTING_GROUPS = new Set([
  ...["response_format", "json_schema", "text", "format", "output_config", "reasoning", "thinking"],
  ...["stream_options", "cache_control", "prompt_cache_options"],
]);
/** The other names that providers know. Any name besides these is the caller's own text. */
const TEXT_PARAMS = new Set([
  ...["user", "safety_identifier", "prompt_cache_key", "prediction", "web_search_options", "context_management"],
  ...["system", "metadata", "name", "description", "schema"],
]);

const AllowedTools = z.strictObject({
  type: z.literal("allowed_tools"),
  allowed_tools: z.strictObject({ mode: z.enum(["auto", "required"]), tools: z.array(NamedTool) }),
});
const ToolsByName = z.union([NamedTool, AllowedTools]);

/** Redacts all that a caller wrote: messages, tools, and whatever else the request carries, keys and numbers included. */
export function redactRequest(redactor: Redactor, request: ChatRequest): ChatRequest {
  const redactName = (name: string) =>
    SETTINGS.has(name) || SETTING_GROUPS.has(name) || TEXT_PARAMS.has(name) ? name : redactor.redactText(name);

  function redactGroup(params: Params, group?: string): Params {
    return Object.fromEntries(
      Object.entries(params).map(([name, value]) => [redactName(name), redactParam(name, value, group)]),
    );
  }

  function redactParam(name: string, value: unknown, group?: string): unknown {
    if (SETTINGS.has(name) && name !== "stop" && (typeof value === "number" || SETTING_WORDS.has(value))) return value;
    if (name === "tool_choice" && ToolsByName.safeParse(value).success) return value;
    if (SETTING_GROUPS.has(name) && isJsonObject(value)) return redactGroup(value, name);
    if (group && name === "schema") return redactor.redactSchema(value);
    const redacted = redactor.redactValue(name, value);
    // Providers allow no brackets in a response format's name.
    return group && name === "name" && typeof redacted === "string" ? redacted.replace(/[[\]]/g, "") : redacted;
  }

  const { messages, tools, params, native } = request;
  if (params) redactor.avoid(params);
  return {
    ...request,
    ...redactor.redactPrompt(messages, tools),
    params: params && redactGroup(params),
    native: native && { ...native, names: new Set([...native.names].map(redactName)) },
  };
}
