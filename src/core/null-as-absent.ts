import type { z } from "zod";

/**
 * Parses `value`, in which a null that the schema refuses stands for a field left out, as many clients and exports
 * write it. Such fields are deleted in place, except under the top-level names in `strictFields`.
 */
export function parseNullAsAbsent<S extends z.ZodType>(schema: S, value: unknown, strictFields: PropertyKey[] = []) {
  for (;;) {
    const parsed = schema.safeParse(value, { reportInput: true });
    if (parsed.success) return parsed;
    const droppable = refusedNulls(parsed.error.issues, []).filter(
      (path) => !strictFields.includes(path.slice(0, -1)[0] ?? ""),
    );
    if (droppable.filter((path) => dropField(value, path)).length === 0) return parsed;
  }
}

function refusedNulls(issues: z.core.$ZodIssue[], parent: PropertyKey[]): PropertyKey[][] {
  return issues.flatMap((issue) => {
    const path = [...parent, ...issue.path];
    if (issue.input === null) return [path];
    return issue.code === "invalid_union" ? refusedNulls(issue.errors.flat(), path) : [];
  });
}

function dropField(value: unknown, path: PropertyKey[]): boolean {
  const name = path.at(-1);
  const holder = Object(path.slice(0, -1).reduce<unknown>((parent, step) => Object(parent)[step], value));
  return typeof name === "string" && holder[name] === null && Reflect.deleteProperty(holder, name);
}
