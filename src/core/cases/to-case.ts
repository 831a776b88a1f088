// Understands one row as a case: which of its values are fields, and which are variables.

import { isJsonObject } from "../answers/values.ts";
import { contentParts, messageText } from "../chat.ts";
import { InputError, quoted } from "../input.ts";
import { parseStrictly } from "../json-text.ts";
import { type Columns, FROM_PROMPTFOO, fold, type GatheredField, type Notes } from "./columns.ts";
import {
  hasShapeOf,
  isFilled,
  jsonIn,
  outputInCell,
  readAssertions,
  readEntries,
  readExpectedCell,
  readId,
  readInput,
  readLabel,
  readOutput,
  readRubric,
  readTools,
} from "./field-values.ts";
import type { Row } from "./rows.ts";
import { type Case, type CaseField, type GivenCase, type Output, structuredOutput } from "./schema.ts";

type Entry = [name: string, value: unknown];

/** A row, and what is known of its file. */
interface Context extends Row {
  columns: Columns;
  notes: Notes;
}

/** Throws an `InputError` if understanding the row would take a guess. */
export function toCase(row: Row, columns: Columns, notes: Notes): GivenCase {
  const { line, isCells } = row;
  const context = { line, isCells, names: row.names, values: row.values, columns, notes };
  const { given, others } = sortValues(context);
  // An empty string is a value in JSON, but an empty cell is the lack of one.
  const isGiven = (value: unknown) => (isCells ? isFilled(value) : value != null);

  const result: GivenCase = { input: inputOf(given.input, others, context) };
  if (isFilled(given.id)) result.id = readId(given.id);
  if (isGiven(given.expected)) result.expected = isCells ? readExpectedCell(given.expected) : given.expected;
  if (isFilled(given.rubric)) result.rubric = readRubric(given.rubric);
  const tools = isFilled(given.tools) ? readTools(given.tools) : [];
  if (tools.length > 0) result.tools = tools;
  const label = isFilled(given.label) ? readLabel(given.label) : undefined;
  // An empty cell that someone has graded is an empty answer.
  if (isGiven(given.output) || (label && given.output != null)) {
    result.output = readOutput(unpackOutput(given.output, context), "output");
  }
  if (label) result.label = label;
  checkLabel(result, context);

  const outputs = entriesOf("outputs", given, isGiven, context);
  if (outputs.length > 0) {
    result.outputs = Object.fromEntries(outputs.map(([name, value]) => [name, readOutput(value, `outputs.${name}`)]));
  }
  const metadata = entriesOf("metadata", given, isGiven, context);
  if (metadata.length > 0) result.metadata = Object.fromEntries(metadata.map(([name, value]) => [name, tidy(value)]));
  const assertions = isFilled(given.assertions) ? readAssertions(given.assertions) : [];
  if (assertions.length > 0) result.assertions = assertions;

  for (const field in given) notes.named.add(field as CaseField);
  for (const field in result) notes.fields.add(field as CaseField);
  return result;
}

/** Parts a row's fields from the rest, which are its variables if it has no input. */
function sortValues(context: Context) {
  const { names, values, columns } = context;
  const fields = names.map((name) => columns.fieldOf(name));
  const hasInput = fields.includes("input");
  const given: Partial<Record<CaseField, unknown>> = {};
  const others: Entry[] = [];
  for (const [position, name] of names.entries()) {
    const [field, value] = [fields[position], values[position]];
    const isField = field !== undefined && (hasInput || !isVariable(field, value, context));
    if (isField) given[field] = value;
    else if (isPromptfooAssert(name, value))
      throw new InputError(`"assert" holds promptfoo assertions. ${FROM_PROMPTFOO}`);
    const use = isField ? field : columns.gathererOf(name);
    // A template may read what a run is sliced by.
    if (use === undefined || (use === "metadata" && !hasInput)) others.push([name, value]);
  }
  return { given, others };
}

/** In a row without an input, three fields' names are also likely names of variables. The value's shape decides. */
function isVariable(field: CaseField, value: unknown, { line, columns, notes }: Context): boolean {
  if (field !== "outputs" && field !== "metadata" && field !== "assertions") return false;
  if (typeof columns.chosen[field] === "string") return false;
  const first = notes.firstUses.get(field);
  if (first?.isField) return false;
  if (!isFilled(value) || /^(\[\]|\{\})$/.test(typeof value === "string" ? value : JSON.stringify(value))) return true;
  const isField = hasShapeOf(field, value);
  if (first && isField) {
    throw new InputError(
      `${field} is the case's field here, but has another shape on line ${first.line}. Mend that line, or send columns {"${field}": null} to make it a variable.`,
    );
  }
  if (!first) notes.firstUses.set(field, { line, isField });
  if (!isField && field !== "metadata") notes.warn("kept_as_variable", line);
  return !isField;
}

function isPromptfooAssert(name: string, value: unknown): boolean {
  if (name !== "assert") return false;
  const list = typeof value === "string" ? jsonIn(value) : value;
  return Array.isArray(list) && list.some((it) => isJsonObject(it) && ("type" in it || "$ref" in it));
}

function inputOf(given: unknown, others: Entry[], { line, isCells, columns, notes }: Context): Case["input"] {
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

function unpackOutput(value: unknown, { line, isCells, notes }: Context): unknown {
  const kind = isCells ? outputInCell(value as string) : "text";
  if (kind === "unsure") notes.warn("output_kept_as_text", line);
  return kind === "structured" ? parseStrictly(value as string) : value;
}

function checkLabel({ output, label }: GivenCase, { line, notes }: Context): void {
  if (output === undefined) {
    if (label) notes.warn("label_without_output", line);
  } else if (!label) {
    notes.warn("output_without_label", line);
  } else if (label === "pass" && isEmpty(output)) {
    throw new InputError(
      "The output is empty but is labelled pass. Fill it in, label it fail, or remove the row if it is a total or a note.",
    );
  }
}

function isEmpty(output: Output): boolean {
  const { answer = "", steps = [] } = structuredOutput(output);
  if (steps.length > 0) return false;
  if (typeof answer === "string") return !isFilled(answer);
  const hasOtherParts = contentParts(answer).some(({ type }) => type !== "text");
  return !isFilled(messageText(answer)) && !answer.tool_calls?.length && !hasOtherParts;
}

/** Values that look the same must fall in the same slice. */
const tidy = (value: unknown) => (typeof value === "string" ? value.trim().normalize() : value);

/** The members of the field's own object, and the values that `columns` lists for it. */
function entriesOf(
  field: GatheredField,
  given: Partial<Record<CaseField, unknown>>,
  isGiven: (value: unknown) => boolean,
  context: Context,
): Entry[] {
  const { names, values, columns, notes } = context;
  const own = isFilled(given[field]) ? readEntries(given[field], field) : [];
  const entries = own.filter(([, value]) => value !== null);
  for (const name of columns.gathered(field)) {
    const position = names.findIndex((it) => fold(it) === fold(name));
    const { input } = given;
    const isVariable = field === "metadata" && isJsonObject(input) && Object.hasOwn(input, name);
    const member = own.find(([key]) => key === name);
    if (position >= 0 || isVariable || member) notes.gathered[field].add(name);
    const found = position >= 0 ? values[position] : isVariable && !member ? input[name] : undefined;
    if (!isGiven(found)) continue;
    const value = field === "outputs" ? unpackOutput(found, context) : found;
    if (member?.[1] != null && JSON.stringify(tidy(member[1])) !== JSON.stringify(tidy(value))) {
      throw new InputError(`${quoted(name)} has one value in ${field} and another beside it. Keep one.`);
    }
    entries.push([name, value]);
  }
  return entries;
}
