import { contentParts, type Message, type Tool } from "../core/chat.ts";
import type { ModelPin } from "../core/run/model-pin.ts";
import { type Api, CALLERS_CHOICE, type ChatRequest, LIMIT_NAMES, limitIn, type Params } from "./request.ts";

/** A request as one pin takes it, still in OpenAI's chat format. */
export interface Outgoing {
  messages: Message[];
  tools: Tool[] | undefined;
  /** The pin's and the caller's, without the output limit. */
  params: Params;
  /** The lowest limit that was set. A pin's is a ceiling, so that a run meets the truncation that production would. */
  maxTokens: number | undefined;
  /** The limit to send if none was set. */
  defaultMaxTokens: number | undefined;
  /** Undefined for each field that the pin sets to null. Spread over a body, it removes what Assay would add. */
  unset: Record<string, undefined>;
  leftOut: string[];
}

const HINTS = ["user", "safety_identifier", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"];
const CHAT_ONLY = ["logit_bias", "logprobs", "top_logprobs", "modalities", "prediction", "web_search_options"];
const PENALTIES = ["frequency_penalty", "presence_penalty"];
const OPEN_MODELS = ["min_p", "typical_p", "repetition_penalty", "repeat_penalty", "chat_template_kwargs"];
const ANTHROPIC_ONLY = ["thinking", "output_config", "cache_control"];
const OPENAI_ONLY = [...HINTS, ...CHAT_ONLY, "verbosity", "reasoning", "stream_options"];
const NOT_OPENAI = [...OPEN_MODELS, ...ANTHROPIC_ONLY, "top_k"];
const NOT_RESPONSES = [...CHAT_ONLY, "seed", "stop", "stream_options"];

/**
 * The known parameters that each API does not take. An unknown one is sent, for the provider to take or to refuse.
 * Anthropic's API has refused all sampling parameters since its version 2026-10-21.
 */
const NOT_TAKEN = {
  openai: new Set([...NOT_OPENAI, "reasoning"]),
  openai_responses: new Set([...NOT_OPENAI, ...NOT_RESPONSES, ...PENALTIES]),
  openai_compatible: new Set<string>(),
  openai_compatible_responses: new Set(NOT_RESPONSES),
  anthropic: new Set([...OPENAI_ONLY, ...OPEN_MODELS, ...PENALTIES, "temperature", "top_p", "top_k", "seed"]),
  gemini: new Set([...OPENAI_ONLY, ...OPEN_MODELS, ...ANTHROPIC_ONLY, "parallel_tool_calls"]),
};

export function apiOf({ provider, api }: ModelPin): Api {
  if (provider === "anthropic") return "messages";
  return provider === "gemini" ? "gemini" : (api ?? "chat");
}

/** `defaultMaxTokens` stands in for the request's own, which a model may have refused. */
export function outgoingFor(pin: ModelPin, request: ChatRequest, defaultMaxTokens: number | undefined): Outgoing {
  const leftOut = new Set<string>();
  const given = request.params ?? {};
  const merged = { ...given, ...pin.params };
  for (const name in given) if (CALLERS_CHOICE.has(name) && pin.params[name] !== null) merged[name] = given[name];

  const params = Object.entries(merged).filter(([name, value]) => {
    if (LIMIT_NAMES.includes(name) || name === "store") return false;
    if (value !== null && isTaken(pin, request, name, value)) return true;
    // Gemini makes parallel calls anyway.
    const wanted = value ?? given[name] ?? null;
    if (wanted !== null && !(name === "parallel_tool_calls" && wanted === true)) leftOut.add(name);
    return false;
  });

  const [pinned, asked] = [limitIn(pin.params), limitIn(given, request.max_tokens)];
  const isUnlimited = pinned === undefined && LIMIT_NAMES.some((name) => pin.params[name] === null);
  if (isUnlimited && asked !== undefined) leftOut.add("max_tokens");
  const nulled = Object.keys(pin.params).filter((name) => pin.params[name] === null);
  return {
    ...fitPrompt(pin, request, leftOut),
    params: Object.fromEntries(params),
    maxTokens: isUnlimited ? undefined : limitIn(pin.params, asked),
    defaultMaxTokens: isUnlimited ? undefined : defaultMaxTokens,
    unset: Object.fromEntries(nulled.map((name) => [name, undefined])),
    leftOut: [...leftOut].sort(),
  };
}

function isTaken(pin: ModelPin, { native }: ChatRequest, name: string, value: unknown): boolean {
  const api = apiOf(pin);
  const isPinned = Object.hasOwn(pin.params, name);
  if (!isPinned && native && native.api !== api && native.names.has(name)) return false;
  // Any server may stand behind a base_url, and the admin knows which.
  if (isPinned && api === "chat") return true;
  if (name === "service_tier" && api === "messages") return value === "auto" || value === "standard_only";
  const row = api === "responses" ? `${pin.provider}_responses` : pin.provider;
  return !NOT_TAKEN[row as keyof typeof NOT_TAKEN].has(name);
}

/** Removes the fields of messages, parts and tools that this pin's API has no place for. */
function fitPrompt(pin: ModelPin, { messages, tools }: ChatRequest, leftOut: Set<string>) {
  const api = apiOf(pin);
  const unfit = [
    // OpenRouter and other compatible servers pass Anthropic's cache marks on.
    ...(api === "messages" || (api === "chat" && pin.provider === "openai_compatible") ? [] : ["cache_control"]),
    ...(api === "chat" || api === "responses" ? ["is_error"] : []),
    ...(api === "responses" ? [] : ["phase"]),
    ...(api === "chat" ? [] : ["name"]),
  ];
  function trim<T extends Params>(holder: T): T {
    const found = unfit.filter((name) => name in holder);
    if (found.length === 0) return holder;
    const copy = { ...holder };
    for (const name of found) {
      // A tool's result is matched to its call by id.
      if (holder[name] && !(name === "name" && holder.role === "tool")) leftOut.add(name);
      delete copy[name];
    }
    return copy;
  }
  if (api === "gemini" && tools?.some((tool) => tool.function.strict === true)) leftOut.add("strict");
  return {
    messages: messages.map((message) =>
      trim(Array.isArray(message.content) ? { ...message, content: contentParts(message).map(trim) } : message),
    ),
    tools: tools?.length ? tools.map(trim) : undefined,
  };
}
