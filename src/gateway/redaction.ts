import { z } from "zod";
import type { Message } from "../core/chat.ts";
import type { Redactor } from "../core/privacy/redactor.ts";
import { type ChatRequest, NamedTool } from "./request.ts";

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
