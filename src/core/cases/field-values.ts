import { z } from "zod";
import { Message, Tool } from "../chat.ts";
import { InputError, parseNullAsAbsent } from "../input.ts";
import { quoted } from "./faults.ts";
import { parseJsonCell } from "./json-text.ts";
import { MAX_CASE_ID_LENGTH } from "./limits.ts";
import type { Case } from "./schema.ts";

// One function for each field of a case, from what a file holds to what is stored.

/** `Message` lets unknown keys through, so a misspelled `content` would otherwise be an empty message. */
const WholeMessage = Message.refine(
  (message) =>
    message.content != null || (message.role === "assistant" && ("content" in message || message.tool_calls)),
  "has no content",
);
const Conversation = z.array(WholeMessage).min(1, "is an empty list");
const Answer = WholeMessage.refine(({ role }) => role === "assistant", "must have the role assistant");
const Tools = z.array(Tool);

const MESSAGES_IN_CELL = /^\s*\[\s*\{\s*["'](role|content)["']\s*:/;

const VERDICTS = new Map<string, Case["label"]>([
  ...["pass", "passed", "yes", "y", "true", "1", "1.0"].map((word) => [word, "pass"] as const),
  ...["fail", "failed", "no", "n", "false", "0", "0.0"].map((word) => [word, "fail"] as const),
]);

const isScalar = (value: unknown) => typeof value !== "object";
const shown = (value: unknown) => quoted(isScalar(value) ? String(value) : JSON.stringify(value));

/** Gives back the value itself, so that its keys keep their order. */
function checked<S extends z.ZodType>(schema: S, value: unknown, field: string, shape: string): z.infer<S> {
  const issue = parseNullAsAbsent(schema, value).error?.issues[0];
  if (!issue) return value as z.infer<S>;
  throw new InputError(`${z.core.toDotPath([field, ...issue.path])}: ${issue.message}. Write it as ${shape}.`);
}

export function readId(value: unknown): string {
  if (typeof value !== "string" && typeof value !== "number") throw new InputError("id must be text or a number.");
  const id = String(value).trim();
  if (id.length > MAX_CASE_ID_LENGTH) throw new InputError(`id is over ${MAX_CASE_ID_LENGTH} characters. Shorten it.`);
  return id;
}

export function readInput(value: unknown, isCell: boolean): Case["input"] {
  if (typeof value === "string") {
    if (isCell && value.trim() === "") throw new InputError("input is empty. Fill it in or remove the row.");
    return isCell && MESSAGES_IN_CELL.test(value) ? readInput(parseJsonCell(value), false) : value;
  }
  if (Array.isArray(value)) return checked(Conversation, value, "input", '[{"role": "user", "content": "…"}]');
  if (value !== null && !isScalar(value)) return value as Record<string, unknown>;
  throw new InputError(`input is ${value}. It must be a string, a list of messages or an object of variables.`);
}

export function readRubric(value: unknown): string {
  if (typeof value === "string") return value;
  throw new InputError(`rubric must be text, not ${shown(value)}.`);
}

export function readTools(value: unknown): Tool[] {
  const tools = typeof value === "string" ? parseJsonCell(value) : value;
  return checked(Tools, tools, "tools", '[{"type": "function", "function": {"name": "…"}}]');
}

export function readOutput(value: unknown): string | Message {
  if (isScalar(value)) return String(value);
  return checked(Answer, value, "output", 'text, or {"role": "assistant", "content": "…"}');
}

export function readLabel(value: unknown): Case["label"] {
  const verdict = isScalar(value) ? VERDICTS.get(String(value).trim().toLowerCase()) : undefined;
  if (verdict) return verdict;
  throw new InputError(
    `label is ${shown(value)}, not pass or fail. If it is the right answer, send columns {"expected": "label"}.`,
  );
}
