// `assay fields`: the reference of the eval file, read from the schema that checks it.
import { Command } from "commander";
import type { z } from "zod";
import { InputError, quoted } from "../../core/input.ts";
import { evalJsonSchema } from "../eval/eval-spec.ts";
import { print } from "../terminal.ts";

type Schema = z.core.JSONSchema.JSONSchema;

export interface Field {
  name: string;
  /** Its type, its bounds, and its default or that it is required. */
  form: string;
  description: string | undefined;
  fields: Field[];
}

export const fieldsCommand = new Command("fields")
  .description("Explain the fields of an eval file.")
  .argument("[path]", "a field that has fields of its own, such as gate or baseline_model.http")
  .action(showFields);

function showFields(path = ""): void {
  let fields = evalFields();
  const steps = path.split(".").filter(Boolean);
  for (const step of steps) {
    const field = fields.find(({ name }) => name === step);
    if (!field) {
      throw new InputError(
        `There is no field ${quoted(step)} here. Give one of ${fields.map(({ name }) => name).join(", ")}.`,
      );
    }
    fields = field.fields.length > 0 ? field.fields : [field];
  }
  for (const { name, form, description = "", fields: inner } of fields) {
    const more = inner.length > 0 ? [`See: assay fields ${[...steps, name].join(".")}`] : [];
    const lines = description.match(/\S.{0,94}(?=\s|$)/g) ?? [];
    print(`${name}: ${form}`, ...[...lines, ...more].map((line) => `    ${line}`));
  }
}

/** The fields of a list's items, or of a map's values, count as its own. */
export function evalFields(): Field[] {
  const root = evalJsonSchema() as Schema;
  const definitions = root.definitions as Record<string, Schema>;

  /** The schemas of which a value must meet one. */
  function choicesOf(schema: Schema): Schema[] {
    if (schema.$ref) return choicesOf(definitions[schema.$ref.split("/").at(-1) as string] as Schema);
    return ((schema.anyOf ?? schema.allOf) as Schema[] | undefined)?.flatMap(choicesOf) ?? [schema];
  }
  const memberOf = ({ items, additionalProperties, properties }: Schema) =>
    (items ?? (properties ? undefined : additionalProperties)) as Schema | undefined;

  function typeOf(schema: Schema): string {
    const types = choicesOf(schema).flatMap((choice) => {
      const { type, minimum, maximum = Infinity, maxItems } = choice;
      if (choice.enum || choice.const !== undefined) return (choice.enum ?? [choice.const]).map(String);
      if (type === "array") return maxItems ? `list of up to ${maxItems}` : "list";
      if (type === "object") return choice.properties ? "object" : "map by name";
      const hasRange = maximum < Number.MAX_SAFE_INTEGER;
      if (hasRange) return minimum === undefined ? `${type} up to ${maximum}` : `${type} from ${minimum} to ${maximum}`;
      return type === "null" ? [] : (type ?? "any");
    });
    return [...new Set(types)].join(" | ");
  }

  function fieldsOf(schema: Schema): Field[] {
    return choicesOf(schema).flatMap((choice) => {
      const member = memberOf(choice);
      if (member) return fieldsOf(member);
      // A field with `not` exists only to be refused with advice.
      const allowed = Object.entries((choice.properties ?? {}) as Record<string, Schema>).filter(
        ([, each]) => !each.not,
      );
      return allowed.map(([name, field]) => {
        const isPlain = ["string", "number", "boolean"].includes(typeof field.default);
        const note = choice.required?.includes(name) ? " (required)" : isPlain ? ` (default: ${field.default})` : "";
        const description = field.description ?? choicesOf(field)[0]?.description;
        return { name, form: typeOf(field) + note, description, fields: fieldsOf(field) };
      });
    });
  }
  return fieldsOf(root);
}
