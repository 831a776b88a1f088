import { InputError } from "../input.ts";
import type { CaseField } from "./columns.ts";
import { quoted } from "./faults.ts";
import { readId, readInput, readLabel, readOutput, readRubric, readTools } from "./field-values.ts";
import type { Reading, Row } from "./rows.ts";
import type { Case } from "./schema.ts";

/** A case as its file gave it, perhaps without an id. */
export type GivenCase = Omit<Case, "id"> & { id?: string };

const isFilled = (value: unknown) => value != null && (typeof value !== "string" || value.trim() !== "");

/** Understands a row. Throws an `InputError` if that would take a guess. */
export function toCase(row: Row, reading: Reading): GivenCase {
  const { columns, notes } = reading;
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
  const result: GivenCase = { input: inputOf(row, given.input, others, reading) };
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

function inputOf({ line, isCells }: Row, given: unknown, others: [string, unknown][], reading: Reading): Case["input"] {
  const { columns, notes } = reading;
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
