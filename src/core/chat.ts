import { z } from "zod";

// OpenAI's chat format is the one that Assay stores and passes around; providers translate at the edge.

export const ToolCall = z.looseObject({
  id: z.string().optional(),
  type: z.literal("function").optional(),
  function: z.looseObject({ name: z.string(), arguments: z.string() }),
});
export type ToolCall = z.infer<typeof ToolCall>;

export const ContentPart = z.looseObject({ type: z.string(), text: z.string().optional() });
export type ContentPart = z.infer<typeof ContentPart>;

export const Message = z
  .looseObject({
    role: z.enum(["system", "developer", "user", "assistant", "tool"]),
    content: z.union([z.string(), z.array(ContentPart)]).nullish(),
    tool_calls: z.array(ToolCall).nullish(),
    tool_call_id: z.string().optional(),
  })
  .meta({ id: "Message" });
export type Message = z.infer<typeof Message>;

export const Tool = z
  .looseObject({
    type: z.literal("function"),
    function: z.looseObject({
      name: z.string(),
      description: z.string().optional(),
      parameters: z.record(z.string(), z.unknown()).optional(),
    }),
  })
  .meta({ id: "Tool" });
export type Tool = z.infer<typeof Tool>;

/** What a model said, fresh or stored. Its text may still hold inline reasoning. */
export interface Reply {
  message: Message;
  /** In OpenAI's words where there is one. Null only for a stored reply, which then ended normally. */
  finish_reason: string | null;
}

const REASONING_PARTS = new Set(["thinking", "redacted_thinking", "thought", "reasoning", "reasoning_text"]);

export function isReasoningPart(part: ContentPart): boolean {
  return part.thought === true || REASONING_PARTS.has(part.type);
}

export function contentParts({ content }: Message): ContentPart[] {
  return Array.isArray(content) ? content : [];
}

/** A refusal's words, which OpenAI puts in a field or a part of their own. */
export function refusalText(message: Message): string {
  return [message, ...contentParts(message)]
    .map(({ refusal }) => (typeof refusal === "string" ? refusal : ""))
    .join("");
}

/** The text that a reader of the message sees: no reasoning parts, images or tool calls. Inline tags stay. */
export function messageText(message: Message): string {
  const text =
    typeof message.content === "string"
      ? message.content
      : contentParts(message)
          .map((part) => (isReasoningPart(part) ? "" : (part.text ?? "")))
          .join("");
  return text || refusalText(message);
}

const MAKERS_WORDS = {
  stop: ["stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"],
  tool_calls: ["tool_calls", "tool_call", "tool_use", "function_call"],
  length: [
    "length",
    "max_tokens",
    "max_output_tokens",
    "model_length",
    "model_context_window_exceeded",
    "continuation",
  ],
  content_filter: [
    "content_filter",
    "content_filtered",
    "guardrail_intervened",
    "refusal",
    "safety",
    "image_safety",
    "recitation",
    "blocklist",
    "prohibited_content",
    "spii",
    "language",
    "escalation",
    "model_armor",
    "image_prohibited_content",
    "image_recitation",
  ],
};

const OPENAI_WORD = new Map(
  Object.entries(MAKERS_WORDS).flatMap(([openai, words]) => words.map((word) => [word, openai] as const)),
);

/** Any maker's finish reason as `stop`, `tool_calls`, `length` or `content_filter`. Other words stay as they are. */
export function normalizeFinishReason(reason: string): string {
  // Gemini's OpenAI-compatible endpoint adds a suffix: `content_filter: PROHIBITED_CONTENT`.
  const word = reason.toLowerCase();
  return word.startsWith("content_filter") ? "content_filter" : (OPENAI_WORD.get(word) ?? reason);
}

/** The characters in all of a value's strings. */
export function lengthOf(value: unknown): number {
  if (typeof value === "string") return value.length;
  if (typeof value !== "object" || value === null) return 0;
  return Object.values(value).reduce((sum: number, member) => sum + lengthOf(member), 0);
}

/** A role has a line to itself, so that it does not set the direction of right-to-left text. */
export function promptText(messages: Message[]): string {
  const lines = messages.flatMap((message) => [`[${message.role}]`, messageText(message)]);
  return lines.slice(messages.length === 1 ? 1 : 0).join("\n");
}
