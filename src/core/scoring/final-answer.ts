import { normalizeFinishReason } from "../chat/finish-reason.ts";
import type { Message, Reply } from "../chat/schema.ts";
import { contentParts, isReasoningPart, messageText, refusalText } from "../chat/text.ts";
import { withoutReasoning } from "./reasoning.ts";
import { callsOf, renderWithCalls, splitRenderedCalls } from "./tool-calls.ts";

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
