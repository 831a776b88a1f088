import { dereference, type Schema } from "@cfworker/json-schema";
import { InputError } from "../../input-error.ts";
import { isJsonObject } from "../answer-json.ts";
import type { SchemaObject } from "./keywords.ts";

/** How many subschemas may apply to one value once every `$ref` is followed. Each `$ref` can double the number. */
const MAX_EXPANSION = 1000;

export type Lookup = ReturnType<typeof dereference>;

function indexSchema(root: unknown): Lookup {
  try {
    return dereference(root as Schema);
  } catch {
    throw new InputError("The schema has an $id or $ref that is not a URI, or uses one $id twice. Correct it.");
  }
}

/** The subschemas that apply to the same value as the schema itself, leaving `$ref` aside. */
function inPlace(schema: SchemaObject): unknown[] {
  const dependent = [schema.dependentSchemas, schema.dependencies].flatMap((map) => Object.values(map ?? {}));
  return [schema.not, schema.if, schema.then, schema.else, schema.allOf, schema.anyOf, schema.oneOf, dependent].flat();
}

/** Resolves every `$ref`, refusing one that leaves the schema, loops without descending into the answer, or explodes. */
export function resolveReferences(root: unknown, paths: Map<SchemaObject, string>): Lookup {
  const lookup = indexSchema(root);
  const sizes = new Map<SchemaObject, number | "expanding">();

  function target(schema: SchemaObject): unknown {
    if (schema.$ref === undefined) return undefined;
    const found = lookup[String(schema.__absolute_ref__)];
    if (typeof found === "boolean" || (found && paths.has(found))) return found;
    throw new InputError(
      `${paths.get(schema)}/$ref points to "${schema.$ref}", which is not a part of this schema. Nothing is fetched: put it under $defs.`,
    );
  }

  function expandedSize(schema: SchemaObject): number {
    const known = sizes.get(schema);
    if (known === "expanding") {
      throw new InputError(
        `${paths.get(schema)} refers to itself without end. Recurse only under properties or items.`,
      );
    }
    if (known) return known;
    sizes.set(schema, "expanding");
    const parts = [target(schema), ...inPlace(schema)].filter(isJsonObject);
    const size = parts.reduce((sum, part) => sum + expandedSize(part), 1);
    if (size > MAX_EXPANSION) {
      throw new InputError(`${paths.get(schema)} applies over ${MAX_EXPANSION} subschemas to one value. Simplify it.`);
    }
    sizes.set(schema, size);
    return size;
  }

  for (const schema of paths.keys()) expandedSize(schema);
  return lookup;
}
