// Understands one row as a case.
import { z } from "zod";
import { Message, Tool } from "../chat.ts";
import { InputError, parseNullAsAbsent, quoted } from "../input.ts";
import { parseStrictly } from "../json-text.ts";
import { MAX_CASE_ID_LENGTH } from "../limits.ts";
import type { Columns, Notes } from "./columns.ts";
import type { Row } from "./rows.ts";
import type { Case, CaseField, GivenCase } from "./schema.ts";

const isFilled = (value: unknown) => value != null && (typeof value !== "string" || value.trim() !== "");

/** Understands a row. Throws an `InputError` if that would take a guess. */
export function toCase(row: Row, columns: Columns, notes: Notes): GivenCase {
  const { line, names, values, isCells } = row;
  const given: Partial<Record<CaseField, unknown>> = {};
  const others: [string, unknown][] = [];
  names.forEach((name, position) => {
    const field = columns.fieldOf(name);
    if (field) given[field] = values[position];
    else others.push([name, values[position]]);
  });

  // An empty string is a value in JSON, but an empty cell is the lack of one.
  const isGiven = (value: unknown) => (isCells ? isFilled(value) : value != null);
  const result: GivenCase = { input: inputOf(row, given.input, others, columns, notes) };
  if (isFilled(given.id)) result.id = readId(given.id);
  if (isGiven(given.expected)) result.expected = given.expected;
  if (isFilled(given.rubric)) result.rubric = readRubric(given.rubric);
  const tools = isFilled(given.tools) ? readTools(given.tools) : [];
  if (tools.length > 0) result.tools = tools;
  const label = isFilled(given.label) ? readLabel(given.label) : undefined;
  // An empty cell that someone has graded is an empty answer.
  if (isGiven(given.output) || (label && given.output != null)) result.output = readOutput(given.output);
  if (label) result.label = label;

  if (label && result.output === undefined) notes.warn("label_without_output", line);
  if (!label && result.output !== undefined) notes.warn("output_without_label", line);
  for (const field in given) notes.named.add(field as CaseField);
  for (const field in result) notes.fields.add(field as CaseField);
  return result;
}

function inputOf(
  { line, isCells }: Row,
  given: unknown,
  others: [string, unknown][],
  columns: Columns,
  notes: Notes,
): Case["input"] {
  if (given === undefined) {
    const chosen = columns.chosen.input;
    if (chosen) throw new InputError(`The row has no ${quoted(chosen)}, which columns names as its input.`);
    if (others.length === 0) throw new InputError("The row has no input. Give it one, or the template's variables.");
    notes.warn("input_missing", line);
    for (const [name] of others) notes.addName("variables", name);
    return Object.fromEntries(others);
  }
  const input = readInput(given, isCells);
  for (const [name] of others) notes.addName("ignored", name);
  if (typeof input === "string") {
    if (isCells && /^\s*\{\s*"/.test(input)) notes.warn("json_kept_as_text", line);
  } else if (!Array.isArray(input)) {
    for (const name of Object.keys(input)) notes.addName("variables", name);
  }
  return input;
}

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

function readId(value: unknown): string {
  if (typeof value !== "string" && typeof value !== "number") throw new InputError("id must be text or a number.");
  const id = String(value).trim();
  if (id.length > MAX_CASE_ID_LENGTH) throw new InputError(`id is over ${MAX_CASE_ID_LENGTH} characters. Shorten it.`);
  return id;
}

function readInput(value: unknown, isCell: boolean): Case["input"] {
  if (typeof value === "string") {
    if (isCell && value.trim() === "") throw new InputError("input is empty. Fill it in or remove the row.");
    return isCell && MESSAGES_IN_CELL.test(value) ? readInput(parseStrictly(value), false) : value;
  }
  if (Array.isArray(value)) return checked(Conversation, value, "input", '[{"role": "user", "content": "…"}]');
  if (value !== null && !isScalar(value)) return value as Record<string, unknown>;
  throw new InputError(`input is ${value}. It must be a string, a list of messages or an object of variables.`);
}

function readRubric(value: unknown): string {
  if (typeof value === "string") return value;
  throw new InputError(`rubric must be text, not ${shown(value)}.`);
}

function readTools(value: unknown): Tool[] {
  const tools = typeof value === "string" ? parseStrictly(value) : value;
  return checked(Tools, tools, "tools", '[{"type": "function", "function": {"name": "…"}}]');
}

function readOutput(value: unknown): string | Message {
  if (isScalar(value)) return String(value);
  return checked(Answer, value, "output", 'text, or {"role": "assistant", "content": "…"}');
}

function readLabel(value: unknown): Case["label"] {
  const verdict = isScalar(value) ? VERDICTS.get(String(value).trim().toLowerCase()) : undefined;
  if (verdict) return verdict;
  throw new InputError(
    `label is ${shown(value)}, not pass or fail. If it is the right answer, send columns {"expected": "label"}.`,
  );
}
