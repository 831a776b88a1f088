// A spot check's items as a spreadsheet, and the labels in one that comes back. Its columns are those of a file of
// labelled cases, so a filled sheet can also calibrate a judge.

import { MESSAGES_IN_CELL, outputInCell, VERDICTS } from "../cases/field-values.ts";
import { FileError, type LineFault } from "../cases/rows.ts";
import { readTable } from "../cases/table-rows.ts";
import type { Message } from "../chat.ts";
import { csvLines } from "../csv.ts";
import { quoted } from "../input.ts";
import { MAX_CRITIQUE_LENGTH } from "../limits.ts";
import type { NewSpotLabel, SpotItem } from "../schemas/spot-checks.ts";
import type { SpotVerdict } from "./schema.ts";

const AFTER_ANSWERS = ["label", "critique", "expected", "rubric", "tools", "criterion"];

/** Whether a file of cases, which ignored these columns, is a sheet. Its inputs are then prompts, not variables. */
export const isSheet = (ignored: string[]) => ["item_id", "criterion"].every((name) => ignored.includes(name));

/** Without the byte-order mark, Excel would not read the file as UTF-8. */
export function sheetHeader(isPairwise: boolean): string {
  return `\uFEFF${csvLines([["item_id", "input", ...(isPairwise ? ["answer_a", "answer_b"] : ["output"]), ...AFTER_ANSWERS]])}`;
}

export function sheetRows(items: SpotItem[]): string {
  const rows = items.map((item) => {
    const { item_id, prompt, expected, rubric, tools, criterion } = item;
    const answers =
      item.answer === undefined
        ? [
            outputCell(item.answer_a, item.context_a, item.steps_a),
            outputCell(item.answer_b, item.context_b, item.steps_b),
          ]
        : [outputCell(item.answer, item.context, item.steps)];
    return [item_id, inputCell(prompt), ...answers, "", "", ...[expected, rubric, tools, criterion].map(textOf)];
  });
  return csvLines(rows);
}

const textOf = (value: unknown) => (typeof value === "string" ? value : value == null ? "" : JSON.stringify(value));

function inputCell(prompt: Message[]): string {
  const text = prompt.length === 1 && prompt[0]?.role === "user" ? prompt[0].content : null;
  if (typeof text === "string" && text.trim() !== "" && !MESSAGES_IN_CELL.test(text)) return text;
  return `[${prompt.map(({ role, ...rest }) => JSON.stringify({ role, ...rest })).join(",\n")}]`;
}

function outputCell(answer = "", context?: string[], steps?: Message[]): string {
  const isPlain = !context?.length && !steps?.length && outputInCell(answer) !== "structured";
  return isPlain ? answer : JSON.stringify({ context: context ?? [], steps, answer }, null, 1);
}

export type SheetLabel = NewSpotLabel & { line: number };

const PREFERENCES = new Map<string, SpotVerdict>([
  ["a", "A"],
  ["answer_a", "A"],
  ["b", "B"],
  ["answer_b", "B"],
  ["tie", "tie"],
]);

/** The labels of the sound rows, and what is wrong with the others. A row without a label is neither. */
export async function readSheet(chunks: AsyncIterable<Uint8Array>, filename: string) {
  const rows: { line: number; cells: Record<"item_id" | "label" | "critique", string> }[] = [];
  const faults: LineFault[] = [];
  await readTable(chunks, filename, { required: ["item_id", "label"], optional: ["critique"] }, rows).catch((error) => {
    if (!(error instanceof FileError)) throw error;
    faults.push(...error.details);
    const last = error.details.at(-1);
    if (last && error.isCutShort)
      faults.push({ line: last.line, message: "The rest of the sheet was not read, so no label below is stored." });
  });

  const labels: SheetLabel[] = [];
  for (const { line, cells } of rows) {
    const [item_id, word, critique] = [cells.item_id.trim(), cells.label.trim().toLowerCase(), cells.critique.trim()];
    const verdict = VERDICTS.get(word) ?? PREFERENCES.get(word);
    const refuse = (message: string) => faults.push({ line, message });
    if (word === "") continue;
    if (!verdict) refuse(`The label is ${quoted(cells.label)}. Write pass or fail, or for two answers A, B or tie.`);
    else if (!/^\w{1,64}$/.test(item_id)) refuse("The row has a label, but its item_id is gone. Put it back.");
    else if (critique.length > MAX_CRITIQUE_LENGTH)
      refuse(`The critique is over ${MAX_CRITIQUE_LENGTH} characters. Shorten it.`);
    else labels.push({ line, item_id, verdict, ...(critique && { critique }) });
  }

  // Joined sheets may label one item twice. A label is final, so neither is taken unless they agree.
  const byItem = [...Map.groupBy(labels, ({ item_id }) => item_id).values()];
  const agreed = byItem.flatMap(([first, ...others]) => {
    const rival = others.find(({ verdict }) => verdict !== first?.verdict);
    if (rival)
      faults.push({ line: rival.line, message: `Line ${first?.line} gives this item another label. Keep one.` });
    if (!first || rival) return [];
    const critique = [...new Set([first, ...others].flatMap((each) => each.critique ?? []))].join("\n");
    if (critique.length <= MAX_CRITIQUE_LENGTH) return { ...first, ...(critique && { critique }) };
    const message = `This item's critiques are over ${MAX_CRITIQUE_LENGTH} characters together. Shorten them.`;
    faults.push({ line: first.line, message });
    return [];
  });
  return { labels: agreed, faults };
}
