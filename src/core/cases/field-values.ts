// One function for each field of a case, from what a file holds to what is stored.

import { z } from "zod";
import { isJsonObject, parseJson } from "../answers/values.ts";
import { Message, Tool } from "../chat.ts";
import { InputError, parseNullAsAbsent, quoted } from "../input.ts";
import { limitPassed, parseKeepingDigits, parseStrictly } from "../json-text.ts";
import { MAX_CASE_ASSERTIONS, MAX_CASE_ID_LENGTH } from "../limits.ts";
import { Assertion, checkAssertions } from "../scorers/assertions.ts";
import { type Case, type Output, StructuredOutput } from "./schema.ts";

/** `Message` lets unknown keys through, so a misspelled `content` would otherwise be an empty message. */
const WholeMessage = Message.refine(
  (message) =>
    message.content != null || (message.role === "assistant" && ("content" in message || message.tool_calls)),
  "has no content",
);
const Conversation = z.array(WholeMessage).min(1, "is an empty list");
const Answer = WholeMessage.refine(({ role }) => role === "assistant", "must have the role assistant");
const Tools = z.array(Tool);
const Assertions = z.array(Assertion).max(MAX_CASE_ASSERTIONS, `has over ${MAX_CASE_ASSERTIONS}`);
const WholeOutput = StructuredOutput.safeExtend({
  answer: z.union([z.string(), Answer]).optional(),
  steps: z.array(WholeMessage).optional(),
});

export const MESSAGES_IN_CELL = /^\s*\[\s*\{\s*["'](role|content)["']\s*:/;

export const VERDICTS = new Map<string, Case["label"]>([
  ...["pass", "passed", "yes", "y", "true", "1", "1.0"].map((word) => [word, "pass"] as const),
  ...["fail", "failed", "no", "n", "false", "0", "0.0"].map((word) => [word, "fail"] as const),
]);

export const isFilled = (value: unknown) => value != null && (typeof value !== "string" || value.trim() !== "");
/** What a cell holds if it is JSON, for telling its shape. */
export const jsonIn = (cell: string) => (limitPassed(cell) ? undefined : parseJson(cell));
const isScalar = (value: unknown) => typeof value !== "object";
const shown = (value: unknown) => quoted(isScalar(value) ? String(value) : JSON.stringify(value));

/** Gives back the value itself, so that its keys keep their order. */
function checked<S extends z.ZodType>(schema: S, value: unknown, field: string, shape: string): z.infer<S> {
  const issue = parseNullAsAbsent(schema, value).error?.issues[0];
  if (!issue) return value as z.infer<S>;
  throw new InputError(
    `${z.core.toDotPath([...field.split("."), ...issue.path])}: ${issue.message}. Write it as ${shape}.`,
  );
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
    return isCell && MESSAGES_IN_CELL.test(value) ? readInput(parseStrictly(value), false) : value;
  }
  if (Array.isArray(value)) return checked(Conversation, value, "input", '[{"role": "user", "content": "…"}]');
  if (value !== null && !isScalar(value)) return value as Record<string, unknown>;
  throw new InputError(`input is ${value}. It must be a string, a list of messages or an object of variables.`);
}

/** A cell is text, unless it is a JSON list of strings, which are the right answers as they are in JSONL. */
export function readExpectedCell(cell: unknown): unknown {
  const list = typeof cell === "string" && /^\s*\[\s*"/.test(cell) ? jsonIn(cell) : undefined;
  return Array.isArray(list) && list.every((item) => typeof item === "string") ? list : cell;
}

export function readRubric(value: unknown): string {
  if (typeof value === "string") return value;
  throw new InputError(`rubric must be text, not ${shown(value)}.`);
}

export function readTools(value: unknown): Tool[] {
  const tools = typeof value === "string" ? parseStrictly(value) : value;
  return checked(Tools, tools, "tools", '[{"type": "function", "function": {"name": "…"}}]');
}

export function readLabel(value: unknown): Case["label"] {
  const verdict = isScalar(value) ? VERDICTS.get(String(value).trim().toLowerCase()) : undefined;
  if (verdict) return verdict;
  throw new InputError(
    `label is ${shown(value)}, not pass or fail. If it is the right answer, send columns {"expected": "label"}.`,
  );
}

const OUTPUT_SHAPE = 'text, {"role": "assistant", "content": "…"} or {"answer": "…", "context": ["…"]}';
const OUTPUT_KEYS: string[] = StructuredOutput.keyof().options;

export function readOutput(value: unknown, field: string): Output {
  if (isScalar(value)) return String(value);
  const isStructured = isJsonObject(value) && !("role" in value) && OUTPUT_KEYS.some((key) => key in value);
  if (!isStructured) return checked(Answer, value, field, OUTPUT_SHAPE);
  if (value.answer !== undefined && isScalar(value.answer)) value.answer = String(value.answer);
  if (value.error === "") delete value.error;
  return checked(WholeOutput, value, field, OUTPUT_SHAPE);
}

/**
 * What a cell under an output stands for. Models often answer in JSON such as `{"answer": 4}`, so a cell is a
 * structured output only if it has no other keys and says more than its answer or error. Otherwise it is "unsure".
 */
export function outputInCell(cell: string): "text" | "structured" | "unsure" {
  const value = /^\s*\{/.test(cell) ? jsonIn(cell) : undefined;
  if (!isJsonObject(value) || !("answer" in value || "error" in value)) return "text";
  const { answer, error, steps, ...details } = value;
  const hasMessages = (list: unknown) => [list].flat().some((step) => isJsonObject(step) && "role" in step);
  const saysMore = Object.keys(details).length > 0 || hasMessages(steps) || hasMessages(answer);
  return saysMore && Object.keys(details).every((key) => OUTPUT_KEYS.includes(key)) ? "structured" : "unsure";
}

/** For `outputs` and `metadata`, which are objects, or JSON in a cell. */
export function readEntries(value: unknown, field: string): [string, unknown][] {
  const record = typeof value === "string" && /^\s*\{/.test(value) ? parseKeepingDigits(value) : value;
  if (isJsonObject(record)) return Object.entries(record);
  throw new InputError(
    `${field} is ${shown(value)}, not an object such as {"name": "…"}. If it is something else, send columns {"${field}": null}.`,
  );
}

export function readAssertions(value: unknown): Assertion[] {
  const list = typeof value === "string" ? parseStrictly(value) : value;
  const assertions = checked(Assertions, list, "assertions", '[{"type": "contains", "value": "…"}]');
  checkAssertions(assertions);
  return assertions;
}

/** Whether a value is meant as the field, even if it has mistakes. If not, it can be a variable of the same name. */
export function hasShapeOf(field: "outputs" | "metadata" | "assertions", given: unknown): boolean {
  const value = typeof given === "string" ? jsonIn(given) : given;
  if (field === "metadata") return isJsonObject(value);
  if (field === "outputs") {
    const outputs = isJsonObject(value) ? Object.values(value).filter((it) => it !== null) : [];
    const isRich = (it: unknown) => isJsonObject(it) && ("role" in it || "answer" in it || "error" in it);
    return outputs.some(isRich) || (outputs.length > 0 && outputs.every((it) => typeof it === "string"));
  }
  if (value === undefined) return /^[\s[]*\{\s*["']type["']\s*:/.test(String(given));
  const isAssertion = (it: Record<string, unknown>) =>
    Assertion.shape.type.safeParse(it.type).success ||
    ("type" in it && Object.keys(it).every((key) => key in Assertion.shape));
  return [value].flat().filter(isJsonObject).some(isAssertion);
}
