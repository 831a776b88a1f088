import type { ContentPart, Message } from "./schema.ts";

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
