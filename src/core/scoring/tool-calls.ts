import type { Message, ToolCall } from "../chat/schema.ts";
import { contentParts } from "../chat/text.ts";
import { isJsonObject, parseJsonExactly } from "./answer-json.ts";

type Call = ToolCall["function"];

const NOTATION = /^\[tool call\] ([^\s(]+)\((.*)\)$/s;

/** A message's calls. Imported logs may hold Anthropic's `tool_use` blocks or OpenAI's older `function_call`. */
export function callsOf(message: Message): Call[] {
  const calls = (message.tool_calls ?? []).map((call) => call.function);
  if (calls.length > 0) return calls;
  const blocks = contentParts(message).filter((part) => part.type === "tool_use");
  return [...blocks, message.function_call].filter(isJsonObject).map((call) => ({
    name: String(call.name),
    arguments: typeof call.arguments === "string" ? call.arguments : JSON.stringify(call.input ?? call.arguments ?? {}),
  }));
}

function compactArguments(text: string): string {
  const value = parseJsonExactly(text.trim() || "{}");
  return value === undefined ? text : JSON.stringify(value);
}

/** The text, then each call on a line of its own. */
export function renderWithCalls(text: string, calls: Call[]): string {
  if (calls.length === 0) return text;
  const lines = calls.map((call) =>
    `[tool call] ${call.name}(${compactArguments(call.arguments)})`.replace(/[\r\n]+/g, " "),
  );
  return `${text.trimEnd()}\n${lines.join("\n")}`.trimStart();
}

/** The inverse of `renderWithCalls`. */
export function splitRenderedCalls(rendered: string): { text: string; calls: Call[] } {
  const calls: Call[] = [];
  let text = rendered;
  while (true) {
    const trimmed = text.trimEnd();
    const lineStart = trimmed.lastIndexOf("\n") + 1;
    const [, name, args = ""] = NOTATION.exec(trimmed.slice(lineStart)) ?? [];
    if (name === undefined) return { text, calls: calls.reverse() };
    calls.push({ name, arguments: args });
    text = trimmed.slice(0, lineStart);
  }
}
