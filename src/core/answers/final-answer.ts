import type { Message, Reply, ToolCall } from "../chat.ts";
import { contentParts, isReasoningPart, messageText, normalizeFinishReason, refusalText } from "../chat.ts";
import { withoutReasoning } from "./reasoning.ts";
import { isJsonObject, parseJsonExactly } from "./values.ts";

/** What judges, assertions and metrics read. */
export interface FinalAnswer {
  /** The reply without its reasoning, followed by its tool calls. */
  text: string;
  /** The tools that were called, in the reply or in the steps before it. */
  toolNames: string[];
  /**
   * Why the text may not be all that the model had to say, so that it proves no pass.
   * - `truncated`: see below. Also an ending that is not known to be normal, such as `pause_turn`.
   * - `filtered`: the provider's content filter stopped it. A model's own refusal in words is a whole answer.
   * - `empty`: it has no text and no call.
   */
  incomplete: "truncated" | "empty" | "filtered" | null;
  /** A token limit cut the reply off, or its reasoning never reached an answer. */
  truncated: boolean;
  /** The provider reported a normal end, and the reply is neither incomplete nor a refusal. */
  completed: boolean;
}

export interface AnswerContext {
  /** Whether the case offers tools. Only then is a stored `[tool call]` line taken for a call. */
  hasTools: boolean;
  stored: boolean;
  /** The messages that an application produced on the way to this reply. */
  steps?: Message[] | undefined;
  /** What the model was sent. An `<answer>` element that it names is part of the answer, not the model's own markup. */
  prompt?: Message[] | undefined;
}

const REASONING_FIELDS = ["reasoning_content", "reasoning", "thinking"];

function hasSeparateReasoning(message: Message): boolean {
  return REASONING_FIELDS.some((field) => message[field]) || contentParts(message).some(isReasoningPart);
}

export function finalAnswer({ message, finish_reason }: Reply, context: AnswerContext): FinalAnswer {
  const finish = finish_reason ? normalizeFinishReason(finish_reason) : context.stored ? "stop" : "unknown";
  const written = messageText(message);
  const wasAskedFor = (tag: string) => (context.prompt ?? []).some((sent) => messageText(sent).includes(tag));
  const prose = withoutReasoning(written, finish === "length", wasAskedFor);
  const made = callsOf(message);
  // Only a log can hold real calls as text. From a live model the notation is prose.
  const mayHoldCalls = context.stored && context.hasTools && made.length === 0;
  const { text, calls } = mayHoldCalls ? splitRenderedCalls(prose) : { text: prose, calls: made };
  const earlierCalls = (context.steps ?? []).filter(({ role }) => role === "assistant").flatMap(callsOf);

  const isEmpty = calls.length === 0 && text.trim() === "";
  const reasoned = prose.length < written.length || hasSeparateReasoning(message);
  const truncated = finish === "length" || (isEmpty && reasoned && finish !== "content_filter");
  const incomplete = truncated ? "truncated" : incompleteBy(finish, isEmpty);
  return {
    text: renderWithCalls(text, calls).toWellFormed(),
    toolNames: [...earlierCalls, ...calls].map((call) => call.name),
    incomplete,
    truncated,
    completed: incomplete === null && !refusalText(message),
  };
}

function incompleteBy(finish: string, isEmpty: boolean): FinalAnswer["incomplete"] {
  if (finish === "content_filter") return "filtered";
  if (isEmpty) return "empty";
  return finish === "stop" || finish === "tool_calls" ? null : "truncated";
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
