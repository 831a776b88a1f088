// Which field each of a file's names stands for, and what its uploader is told about that.
import { distance } from "fastest-levenshtein";
import { InputError, quoted } from "../input.ts";
import { MAX_REPORTED_NAMES } from "../limits.ts";
import type { Warning } from "../run/spec.ts";
import { CaseField, type ColumnChoices } from "./schema.ts";

export const fold = (name: string) => name.trim().toLowerCase();

/** The fields that `columns` can gather from several columns, each under its own name. */
export const GATHERED_FIELDS = ["outputs", "metadata"] as const;
export type GatheredField = (typeof GATHERED_FIELDS)[number];

export const FROM_PROMPTFOO =
  'Convert the tests with `assay init --from promptfooconfig.yaml`, or give each case `assertions`, such as [{"type": "contains", "value": "Paris"}].';

/** Says which field of a case a column or key holds. Names match whatever their case and padding. */
export class Columns {
  readonly chosen: ColumnChoices;
  readonly #fieldByName = new Map<string, CaseField>();
  readonly #gathererByName = new Map<string, GatheredField>();

  constructor(chosen: ColumnChoices = {}) {
    this.chosen = chosen;
    for (const field of CaseField.options) {
      const name = chosen[field];
      if (typeof name !== "string") continue;
      const rival = this.fieldOf(name);
      if (rival)
        throw new InputError(`columns gives ${quoted(name)} to both ${rival} and ${field}. Choose one.`, "columns");
      this.#fieldByName.set(fold(name), field);
    }
    for (const field of CaseField.options) {
      const choice = chosen[field];
      const keepsItsName = Array.isArray(choice) ? !choice.map(fold).includes(field) : choice === undefined;
      if (keepsItsName && !this.fieldOf(field)) this.#fieldByName.set(field, field);
    }
    // Outputs go last, so that a column in both lists is still kept out of the variables.
    for (const field of GATHERED_FIELDS.toReversed()) {
      for (const name of this.gathered(field)) this.#gathererByName.set(fold(name), field);
    }
  }

  fieldOf(name: string): CaseField | undefined {
    return this.#fieldByName.get(fold(name));
  }

  /** The columns that `columns` lists for a field. */
  gathered(field: GatheredField): string[] {
    const choice = this.chosen[field];
    return Array.isArray(choice) ? choice : [];
  }

  gathererOf(name: string): GatheredField | undefined {
    return this.#gathererByName.size > 0 ? this.#gathererByName.get(fold(name)) : undefined;
  }

  /** Refuses names among which a field's source is unclear, or that would silently drop a check. */
  checkNames(names: string[]): void {
    const sources = new Map<string, string>();
    for (const name of names) {
      const target = this.fieldOf(name) ?? (this.gathererOf(name) && fold(name));
      const rival = target && sources.get(target);
      if (rival) throw new InputError(`Both ${quoted(rival)} and ${quoted(name)} could be ${target}. Rename one.`);
      if (target) sources.set(target, name);
      else if (/^\s*__expected/i.test(name)) {
        throw new InputError(`${quoted(name)} holds promptfoo assertions. ${FROM_PROMPTFOO}`);
      }
    }
  }
}

const LINE_WARNINGS = {
  lines_skipped: "A title or a repeated header was skipped",
  long_integers: "An integer too long for a JSON number was kept as a string of its digits",
  json_kept_as_text:
    "An input cell holds a JSON object, which stays text. To make variables of it, give each a column or upload JSONL",
  output_kept_as_text:
    "An output cell holds JSON that is taken as the answer's own text. If it is {answer, …} or {error}, upload JSONL",
  kept_as_variable:
    'A value under outputs or assertions does not have that field\'s shape, so it is a variable. Send columns {"assertions": "assertions"}, or the same for outputs, to see why',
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
  /** The columns listed in `columns` that some row has. */
  readonly gathered = { outputs: new Set<string>(), metadata: new Set<string>() };
  /** For a name that may be a field or a variable, what the first row with a value made of it. */
  readonly firstUses = new Map<CaseField, { line: number; isField: boolean }>();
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
