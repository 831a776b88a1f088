import type { RunSpec } from "../run/spec.ts";
import type { Gate, GateCheck } from "./schema.ts";
import { figure, intervalName, span } from "./wording.ts";

/** For a pull-request comment or a job summary. */
export function gateMarkdown(run: Pick<RunSpec, "id" | "name">, gate: Gate): string {
  const title = run.name === null ? run.id : `${run.name} (${run.id})`;
  const lines = [`## Assay gate: ${gate.decision}`, "", `Run ${markdownText(title)}`, "", markdownText(gate.reason)];
  if (gate.checks.length > 0) {
    lines.push(
      "",
      `| Check | Model | Required | Actual | ${[...new Set(gate.checks.map(intervalName))].join(" or ")} | Decision |`,
      "|---|---|---|---|---|---|",
    );
    lines.push(...gate.checks.map((check) => `| ${cells(check, gate.checks).map(markdownText).join(" | ")} |`));
  }
  const untold = new Set(gate.checks.filter(({ decision }) => decision !== "pass").map(({ reason }) => reason));
  const notes = [...untold].filter((reason) => !gate.reason.includes(reason));
  if (notes.length > 0) lines.push("", ...notes.map((reason) => `- ${markdownText(reason)}`));
  return `${lines.join("\n")}\n`;
}

/** A test case for each check. All but a pass is a failure, since CI shows a skipped or empty suite as green. */
export function gateJUnit(
  run: Pick<RunSpec, "id" | "name">,
  gate: Pick<Gate, "reason" | "checks"> & { decision: string },
): string {
  const cases =
    gate.checks.length > 0
      ? gate.checks.map((check) => ({ ...check, name: `${checkName(check, gate.checks)} ${requirement(check)}` }))
      : [{ ...gate, model: run.id, name: "gate" }];
  const totals = `tests="${cases.length}" failures="${cases.filter(({ decision }) => decision !== "pass").length}"`;
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites name="Assay gate" ${totals}>`,
    `  <testsuite name="${xmlText(run.name ?? run.id)}" ${totals} errors="0" skipped="0">`,
    ...cases.flatMap(({ model, name, decision, reason }) => [
      `    <testcase classname="${xmlText(model)}" name="${xmlText(name)}">`,
      decision === "pass"
        ? `      <system-out>${xmlText(reason)}</system-out>`
        : `      <failure type="${decision}" message="${xmlText(reason)}">${xmlText(reason)}</failure>`,
      "    </testcase>",
    ]),
    `    <system-out>${xmlText(`Run ${run.id}: ${gate.decision}. ${gate.reason}`)}</system-out>`,
    "  </testsuite>",
    "</testsuites>",
    "",
  ].join("\n");
}

function cells(check: GateCheck, all: GateCheck[]): string[] {
  const { model, actual, ci, decision } = check;
  const threshold = thresholdOf(check);
  const figures = [actual === null ? "none" : figure(actual, threshold), ci ? span(ci, threshold) : "none"];
  return [checkName(check, all), model, requirement(check), ...figures, decision];
}

/** A parameter is followed by the score that it tests, if the gate has more than one. */
function checkName({ check, score, slice }: GateCheck, all: GateCheck[]): string {
  const isAmbiguous = score !== check && all.some((each) => each.score !== null && each.score !== score);
  const details = [isAmbiguous && score, slice && `${slice.key}: ${slice.value}`].filter(Boolean);
  return details.length > 0 ? `${check} (${details.join(", ")})` : check;
}

/** On the scale of `actual`, where a margin is a negative difference. */
function thresholdOf({ bound, required }: GateCheck): number {
  return bound === "margin" ? -required : required;
}

function requirement(check: GateCheck): string {
  return `${{ min: "at least", max: "at most", margin: "above" }[check.bound]} ${thresholdOf(check)}`;
}

const characterReference = (character: string) => `&#${character.charCodeAt(0)};`;

/** Makes text inert in GitHub's Markdown, anywhere but at the start of a line, and leaves plain words readable. */
export function markdownText(text: string): string {
  return (
    text
      .replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, " ")
      // An underscore inside a word is no emphasis. The last two would start a bare link.
      .replace(/[\\`*~|$[\]]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|:(?=\/\/)|(?<=www)\./giu, "\\$&")
      .replace(/[&<>]/g, characterReference)
      // No escape stops a mention or an email link, but a zero-width space does.
      .replaceAll("@", "@&#8203;")
  );
}

/** XML 1.0 cannot carry most control characters, even as references. */
function xmlText(text: string): string {
  return text
    .replace(/[&<>"\t\n\r]/g, characterReference)
    .replace(/[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/gu, "\uFFFD");
}
