// A file's columns as the upload form shows them, and what the user's choices about them mean to the API.

import type { Case, DatasetUpload } from "../../client/index.ts";
import { parseJson } from "../../core/answers/values.ts";
import { findLayout, HEAD_LENGTH, rowsFrom } from "../../core/cases/table-layout.ts";
import { asText } from "../ui/format.ts";

const FIELD_NAMES: Record<keyof Case, string> = {
  input: "question",
  output: "answer",
  expected: "expected answer",
  metadata: "metadata",
  label: "label",
  rubric: "rubric",
  id: "id",
  outputs: "named answers",
  tools: "tools",
  assertions: "assertions",
};

const isField = (name: string): name is keyof Case => Object.hasOwn(FIELD_NAMES, name);

export const fieldNames = (fields: string[]) =>
  fields.map((each) => (isField(each) ? FIELD_NAMES[each] : each)).join(", ");

/** A field of a case, `slice` for one value of its metadata, or nothing. */
export type Use = keyof Case | "slice" | "";

export interface Column {
  name: string;
  /** Its first value. */
  example: string;
  use: Use;
}

export interface Preview {
  columns: Column[];
  /** Null for JSON. */
  table: { hasHeader: boolean; isDoubtful: boolean } | null;
}

/** The field that the server takes a column for, unless it is told otherwise. */
export function fieldOf(name: string): keyof Case | undefined {
  const folded = name.trim().toLowerCase();
  return isField(folded) ? folded : undefined;
}

/** Looks at the start of a file. It gives no columns where it finds none, and the server then says what is wrong. */
export async function previewOf(file: Blob, filename: string, hasHeader?: boolean): Promise<Preview> {
  const head = (await file.slice(0, HEAD_LENGTH).text()).replace(/\r\n?/g, "\n");
  if (/^\s*(\[\s*)?\{/.test(head) || /\.(jsonl?|ndjson)$/i.test(filename))
    return { columns: withUses(Object.entries(firstObject(head))), table: null };
  // Only a row that ends with a line feed is read, and the head may end within one.
  const text = file.size > HEAD_LENGTH ? head : `${head}\n`;
  const layout = findLayout(text, filename, { fieldOf });
  if (!layout) return { columns: [], table: null };
  const table = { hasHeader: hasHeader ?? !layout.seemsCase, isDoubtful: layout.seemsCase };
  const rows = rowsFrom(text, table.hasHeader ? layout.end : layout.start, layout.delimiter);
  const entries = layout.header.map((name, position): [string, unknown] => [
    table.hasHeader ? name : `column_${position + 1}`,
    rows.map(({ cells }) => cells[position]).find((cell) => cell?.trim()) ?? "",
  ]);
  return { columns: withUses(entries.filter(([name]) => name)), table };
}

/** As many as the API takes in a list of columns. A wider table is read by its own names. */
const MOST_COLUMNS = 100;
const MOST_BRACES = 1000;

function firstObject(head: string): object {
  const start = head.indexOf("{");
  for (const { index } of head.matchAll(/\}/g).take(MOST_BRACES)) {
    const value = parseJson(head.slice(start, index + 1));
    if (value) return value;
  }
  return {};
}

/** Only names that leave no doubt. A column called `answer` holds the expected answer as often as a model's. */
const GUESSES: [keyof Case, RegExp][] = [
  ["input", /^(question|prompt|query|column_1)$/i],
  ["expected", /^(expected.?(answer|output)|ground.?truth)$/i],
];

function withUses(entries: [name: string, value: unknown][]): Column[] {
  if (entries.length > MOST_COLUMNS) return [];
  const columns = entries.map(([name, value]): Column => ({ name, example: asText(value), use: fieldOf(name) ?? "" }));
  for (const [field, pattern] of GUESSES) {
    const guess = columns.find(({ name }) => pattern.test(name));
    if (guess && !columns.some(({ use }) => use === field)) guess.use = field;
  }
  return columns;
}

/** Several columns may hold answers or slices. Any other use is taken from the column that had it. */
export function withUse(columns: Column[], position: number, use: Use): Column[] {
  const isShared = use === "output" || use === "slice";
  return columns.map((column, at) =>
    at === position ? { ...column, use } : !isShared && column.use === use ? { ...column, use: "" } : column,
  );
}

/** Says only what differs from the way that the server would read the file. */
export function choicesOf({ columns, table }: Preview): DatasetUpload["columns"] {
  const namesFor = (use: Use) => columns.filter((column) => column.use === use).map(({ name }) => name);
  const [answers, slices] = [namesFor("output"), namesFor("slice")];
  const choices: Record<string, string | string[] | null | true> = {};
  for (const field of Object.keys(FIELD_NAMES).filter(isField)) {
    const [chosen = null] = field === "output" && answers.length > 1 ? [] : namesFor(field);
    const byName = columns.find(({ name }) => fieldOf(name) === field)?.name ?? null;
    if (chosen !== byName) choices[field] = chosen;
  }
  if (answers.length > 1) choices.outputs = answers;
  if (slices.length > 0) choices.metadata = slices;
  if (table && !table.hasHeader) choices.header = columns.map(({ name }) => name);
  else if (table?.isDoubtful) choices.header = true;
  return choices;
}
