// Which field each of a file's names stands for, and what its uploader is told about that.
import { distance } from "fastest-levenshtein";
import { InputError, quoted } from "../input.ts";
import { MAX_REPORTED_NAMES } from "../limits.ts";
import type { Warning } from "../run/spec.ts";
import { CaseField, type ColumnChoices } from "./schema.ts";

const fold = (name: string) => name.trim().toLowerCase();

/** Says which field of a case a column or key holds. Names match whatever their case and padding. */
export class Columns {
  readonly chosen: ColumnChoices;
  readonly #fieldByName = new Map<string, CaseField>();

  constructor(chosen: ColumnChoices = {}) {
    this.chosen = chosen;
    for (const field of CaseField.options) {
      const name = chosen[field];
      if (!name) continue;
      const rival = this.fieldOf(name);
      if (rival)
        throw new InputError(`columns gives ${quoted(name)} to both ${rival} and ${field}. Choose one.`, "columns");
      this.#fieldByName.set(fold(name), field);
    }
    for (const field of CaseField.options) {
      if (chosen[field] === undefined && !this.fieldOf(field)) this.#fieldByName.set(field, field);
    }
  }

  fieldOf(name: string): CaseField | undefined {
    return this.#fieldByName.get(fold(name));
  }

  /** Refuses names among which a field's source is unclear, or that would silently drop a check. */
  checkNames(names: string[]): void {
    const sources: Partial<Record<CaseField, string>> = {};
    for (const name of names) {
      const field = this.fieldOf(name);
      if (field && sources[field] !== undefined) {
        throw new InputError(`Both ${quoted(sources[field])} and ${quoted(name)} could be ${field}. Rename one.`);
      }
      if (field) sources[field] = name;
      else if (/^\s*__expected/i.test(name)) {
        throw new InputError(
          `${quoted(name)} holds promptfoo assertions, which Assay does not run. Put plain answers in a column named expected, and other checks in the run's assertions.`,
        );
      }
    }
  }
}

const LINE_WARNINGS = {
  lines_skipped: "A title or a repeated header was skipped",
  long_integers: "An integer too long for a JSON number was kept as a string of its digits",
  json_kept_as_text:
    "An input cell holds a JSON object, which stays text. To make variables of it, give each a column or upload JSONL",
  label_without_output:
    'A label has no output to grade, so calibration cannot use it. If it is the right answer, send columns {"expected": "label"}',
  output_without_label: "An output has no label although others do, so calibration leaves it out",
  input_missing: "A row has no input although others do, so its keys became variables. Check their spelling",
} as const;
type LineWarning = keyof typeof LINE_WARNINGS;

/** What other tools call the fields. */
const SYNONYMS: Partial<Record<CaseField, RegExp>> = {
  expected: /^(expected.+|ideal|reference|target|gold|ground.?truth)$/,
  output: /^(actual.?output|response|completion)$/,
};

/** What reading a file showed that its uploader should know. */
export class Notes {
  /** The fields that some row has a key or column for, and those that some case has a value for. */
  readonly named = new Set<CaseField>();
  readonly fields = new Set<CaseField>();
  readonly variables = new Set<string>();
  readonly ignored = new Set<string>();
  readonly #lines = new Map<LineWarning, { first: number; count: number }>();

  addName(kind: "variables" | "ignored", name: string): void {
    if (this[kind].size < MAX_REPORTED_NAMES)
      this[kind].add(name.length > 200 ? name.slice(0, 200).toWellFormed() : name);
  }

  warn(code: LineWarning, line: number): void {
    const seen = this.#lines.get(code);
    if (seen) seen.count += 1;
    else this.#lines.set(code, { first: line, count: 1 });
  }

  warnings(): Warning[] {
    const warnings: Warning[] = [];
    for (const [code, { first, count }] of this.#lines) {
      if (code === "output_without_label" && !this.fields.has("label")) continue;
      if (code === "input_missing" && !this.named.has("input")) continue;
      const others = count > 1 ? ` and ${count - 1} more` : "";
      warnings.push({ code, message: `${LINE_WARNINGS[code]} (line ${first}${others}).` });
    }
    if (this.ignored.size > 0) {
      const names = [...this.ignored].map(quoted).join(", ");
      warnings.push({ code: "fields_ignored", message: `These are not part of any case: ${names}.` });
    }
    for (const name of new Set([...this.ignored, ...this.variables])) {
      const field = resembledField(name.toLowerCase());
      if (!field) continue;
      const message = `${quoted(name)} was not read as ${field}. If it should be, rename it or send columns {"${field}": ${quoted(name)}}.`;
      warnings.push({ code: "possible_misspelling", message });
    }
    return warnings;
  }
}

function resembledField(name: string): CaseField | undefined {
  if (CaseField.safeParse(name).success) return undefined;
  const isNear = (field: string) => field.length > 2 && name[0] === field[0] && distance(name, field) <= 2;
  return CaseField.options.find((field) => isNear(field) || SYNONYMS[field]?.test(name));
}
