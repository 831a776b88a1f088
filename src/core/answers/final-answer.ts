import type { Message, Reply, ToolCall } from "../chat.ts";
import { contentParts, isReasoningPart, messageText, normalizeFinishReason, refusalText } from "../chat.ts";
import { withoutReasoning } from "./reasoning.ts";
import { isJsonObject, parseJsonExactly } from "./values.ts";

/** What judges, assertions and metrics read. */
export interface FinalAnswer {
  /** The reply without its reasoning, followed by its tool calls. */
  text: string;
  /** The tools that the model called. Empty if it was offered none. */
  toolNames: string[];
  /** A token limit cut the reply off, or its reasoning never reached an answer. */
  truncated: boolean;
  /** The provider reported a normal end, and the reply is neither truncated nor a refusal. */
  completed: boolean;
}

const REASONING_FIELDS = ["reasoning_content", "reasoning", "thinking"];

function hasSeparateReasoning(message: Message): boolean {
  return REASONING_FIELDS.some((field) => message[field]) || contentParts(message).some(isReasoningPart);
}

function finishOf({ message, finish_reason }: Reply, stored: boolean): string {
  const finish = normalizeFinishReason(finish_reason || (stored ? "stop" : "unknown"));
  return finish !== "length" && refusalText(message) ? "content_filter" : finish;
}

export function finalAnswer(reply: Reply, context: { hasTools: boolean; stored: boolean }): FinalAnswer {
  const finish = finishOf(reply, context.stored);
  const written = messageText(reply.message);
  const prose = withoutReasoning(written, finish === "length");
  const made = callsOf(reply.message);
  // Only a log can hold real calls as text. From a live model the notation is prose.
  const mayHoldCalls = context.stored && context.hasTools && made.length === 0;
  const { text, calls } = mayHoldCalls ? splitRenderedCalls(prose) : { text: prose, calls: made };

  const reasoned = prose.length < written.length || hasSeparateReasoning(reply.message);
  const onlyReasoned = reasoned && calls.length === 0 && text.trim() === "";
  const truncated = finish === "length" || (onlyReasoned && finish !== "content_filter");
  return {
    text: renderWithCalls(text, calls).toWellFormed(),
    toolNames: context.hasTools ? calls.map((call) => call.name) : [],
    truncated,
    completed: !truncated && (finish === "stop" || finish === "tool_calls"),
  };
}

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
