import { isDeepStrictEqual } from "node:util";
import { isJsonObject } from "../core/answers/values.ts";
import { contentParts, isReasoningPart, type Message, type Tool } from "../core/chat.ts";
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

export const HINTS = [
  "user",
  "safety_identifier",
  "prompt_cache_key",
  "prompt_cache_options",
  "prompt_cache_retention",
];
const CHAT_ONLY = ["logit_bias", "logprobs", "top_logprobs", "modalities", "prediction", "web_search_options"];
const PENALTIES = ["frequency_penalty", "presence_penalty"];
const OPEN_MODELS = [
  ...["min_p", "typical_p", "top_a", "repetition_penalty", "repeat_penalty", "chat_template_kwargs"],
  ...["guided_choice", "guided_regex", "guided_json", "guided_grammar", "structured_outputs"],
];
const GEMINI_ONLY = ["thinkingConfig", "safetySettings", "generationConfig"];
const SAMPLING = ["temperature", "top_p", "top_k", "seed"];
const ANTHROPIC_ONLY = ["thinking", "output_config", "cache_control"];
const OPENAI_ONLY = [...HINTS, ...CHAT_ONLY, "verbosity", "reasoning", "stream_options"];
const NOT_OPENAI = [...OPEN_MODELS, ...ANTHROPIC_ONLY, ...GEMINI_ONLY, "top_k"];
const NOT_RESPONSES = [...CHAT_ONLY, "seed", "stop", "stream_options", "input"];

/**
 * The known parameters that each API does not take. An unknown one is sent, for the provider to take or to refuse.
 * The Responses API's `input` is made of the messages.
 * Anthropic's API has refused all sampling parameters since its version 2026-10-21.
 */
const NOT_TAKEN = {
  openai: new Set([...NOT_OPENAI, "reasoning"]),
  openai_responses: new Set([...NOT_OPENAI, ...NOT_RESPONSES, ...PENALTIES]),
  openai_compatible: new Set<string>(),
  openai_compatible_responses: new Set(NOT_RESPONSES),
  anthropic: new Set([...OPENAI_ONLY, ...OPEN_MODELS, ...GEMINI_ONLY, ...PENALTIES, ...SAMPLING]),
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
    if (LIMIT_NAMES.includes(name) || name === "store" || name === "n") return false;
    if (isOverridden(given[name], value)) leftOut.add(name);
    if (value !== null && isTaken(pin, request, name, value)) return true;
    // Gemini makes parallel calls anyway.
    const wanted = value ?? given[name] ?? null;
    if (wanted !== null && !(name === "parallel_tool_calls" && wanted === true)) leftOut.add(name);
    return false;
  });

  const [pinned, asked] = [limitIn(pin.params), limitIn(given, request.max_tokens)];
  const isUnlimited = pinned === undefined && LIMIT_NAMES.some((name) => pin.params[name] === null);
  if (isUnlimited && asked !== undefined) leftOut.add("max_tokens");
  const api = apiOf(pin);
  if (api !== "chat") for (const name of untranslated(api, request.messages, merged.response_format)) leftOut.add(name);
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

/** Whether a caller gave a value, and the pin's takes its place. */
export function isOverridden(given: unknown, sent: unknown): boolean {
  return given !== undefined && given !== null && !isDeepStrictEqual(given, sent);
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

/** The fields of a message that every translation reads, or that `fitPrompt` has dealt with. */
const TRANSLATED = new Set([
  "role",
  "content",
  "tool_calls",
  "tool_call_id",
  "cache_control",
  "is_error",
  "phase",
  "name",
]);

/** What the translation into another API than Chat Completions does not read. */
function* untranslated(api: Exclude<Api, "chat">, messages: Message[], format: unknown): Generator<string> {
  const isResponses = api === "responses";
  if (isJsonObject(format)) {
    const { json_schema, ...others } = format;
    for (const name of meaningfulNames(others)) yield `response_format.${name}`;
    if (!isResponses && isJsonObject(json_schema) && json_schema.description) yield "json_schema.description";
  }
  // A provider's own signed reasoning stands for its text.
  const signed = { messages: "thinking_blocks", responses: "reasoning_details", gemini: "" }[api];
  for (const message of messages) {
    const names = meaningfulNames(message);
    const read = names.includes(signed) ? [signed, "reasoning_content", "reasoning"] : [];
    if (isResponses && !message.content) read.push("refusal");
    yield* names.filter((name) => !TRANSLATED.has(name) && !read.includes(name));
    for (const part of contentParts(message)) {
      if (isReasoningPart(part)) yield "reasoning_content";
      if (!isResponses && isJsonObject(part.image_url) && (part.image_url.detail ?? "auto") !== "auto") yield "detail";
    }
  }
}

/** What clients copy from a reply when they send it back. No model reads it. */
const ECHOED = new Set([
  "type",
  "id",
  "status",
  "index",
  "caller",
  "parsed",
  "parsed_arguments",
  "parsed_output",
  "logprobs",
]);

/** The names of the fields that say anything. */
export function meaningfulNames(fields: object): string[] {
  return Object.entries(fields).flatMap(([name, value]) => {
    const isEmpty = !value || ((Array.isArray(value) || isJsonObject(value)) && Object.keys(value).length === 0);
    return isEmpty || ECHOED.has(name) ? [] : name;
  });
}
