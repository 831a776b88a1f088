import type { SampleFailure } from "../../../core/report/schema.ts";
import type { ShownReport } from "../schema.ts";
import { BODY, COLORS, type Sheet, SMALL, STRONG } from "./sheet.ts";

type Failure = ShownReport["sample_failures"][number];

const MAX_LINES = { prompt: 10, answer: 14, other: 6 };
const QUOTE = { ...BODY, size: 8, quoted: true };

const CONTENT_NOTES: Record<string, string> = {
  included: "They quote the cases, and may hold personal data.",
  not_requested: "Their text is not shown in this copy.",
  logging_disabled: "Their text is not shown, because request logging is off.",
  not_stored: "Their text was not kept, because request logging was off when the run started.",
  erased: "Their text has been erased.",
};

export function writeFailures(sheet: Sheet, { sample_failures, content_reason }: ShownReport): void {
  sheet.section("Sample failures");
  if (sample_failures.length === 0) {
    sheet.paragraph("No answer failed on any metric.");
    return;
  }
  sheet.paragraph(
    `These are examples, not all the failures. A fixed rule picks them: the earliest of each model and metric, with missed thresholds first. ${CONTENT_NOTES[content_reason]}`,
    SMALL,
  );
  const opening = sharedOpening(sample_failures.map(({ prompt }) => prompt ?? ""));
  if (opening) sheet.fact("Each prompt begins", { text: opening.trimEnd(), style: QUOTE, maxLines: MAX_LINES.answer });
  const shortened = sample_failures.map((failure) => ({ ...failure, prompt: failure.prompt?.slice(opening.length) }));
  for (const sameCase of Map.groupBy(shortened, ({ index }) => index).values()) writeCase(sheet, sameCase);
}

/** The whole lines with which all the prompts begin: a template's instructions, which would crowd out each case. */
function sharedOpening(prompts: string[]): string {
  const [first = "", ...others] = new Set(prompts);
  let length = 0;
  while (others.length > 0 && length < first.length && others.every((other) => other[length] === first[length]))
    length++;
  return first.slice(0, length).replace(/(?<=^|\n)[^\n]*$/, "");
}

/** The models of a suite all get the same prompt, so a case is shown once, with each answer that failed. */
function writeCase(sheet: Sheet, failures: Failure[]): void {
  const quote = (label: string, text: string | null | undefined, maxLines = MAX_LINES.other) => {
    if (typeof text === "string") sheet.fact(label, { text: text || "(empty)", style: QUOTE, maxLines });
  };
  const [{ source_id, prompt, expected, rubric }] = failures as [Failure];
  sheet.space(5);
  sheet.reserve(prompt ? 90 : 40);
  sheet.row([{ text: `Case ${source_id}`, style: STRONG }], { fill: COLORS.wash, padding: 3 });
  sheet.space(2);
  quote("Prompt", prompt, MAX_LINES.prompt);
  quote("Expected", expected);
  quote("Rubric", rubric);
  for (const [model, ofModel] of Map.groupBy(failures, (failure) => failure.model)) {
    const [{ served_by, answer }] = ofModel as [Failure];
    const name = served_by && served_by !== model ? `${model} (answered by ${served_by})` : model;
    sheet.reserve(prompt ? 50 : 0);
    const text = `${name}: ${ofModel.map(outcomeOf).join("; ")}`;
    sheet.row([{ text, style: { ...STRONG, size: 8, color: COLORS.fail } }], { padding: 2 });
    quote("Answer", answer, MAX_LINES.answer);
    for (const reason of new Set(ofModel.map((failure) => failure.reason))) quote("Reason given", reason);
  }
}

function outcomeOf({ outcome, metric, error }: SampleFailure): string {
  if (outcome === "failed") return `failed ${metric}`;
  return outcome === "truncated"
    ? `cut off, which counts against ${metric}`
    : `unscored on ${metric} (${error ?? "no verdict"})`;
}
