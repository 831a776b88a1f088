import { z } from "zod";
import { InputError } from "../input.ts";
import { quoted } from "./faults.ts";
import { Case } from "./schema.ts";

export const CaseField = Case.omit({ outputs: true, metadata: true, assertions: true }).keyof();
export type CaseField = z.infer<typeof CaseField>;

/** For a field, the column or key that holds it. Null says that none does, which frees the field's name. */
export const ColumnChoices = z.partialRecord(CaseField, z.string().trim().min(1).max(200).nullable());
export type ColumnChoices = z.infer<typeof ColumnChoices>;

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
