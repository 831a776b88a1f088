import { z } from "zod";
import { InputError } from "../input.ts";
import { MAX_NAME_LENGTH, MAX_PAGE_SIZE, MAX_WAIT_SECONDS } from "../limits.ts";

/** One line of text that names something: a title, a tag, an actor, a reference to an id. */
export const Name = z
  .string()
  .trim()
  .min(1)
  .max(MAX_NAME_LENGTH)
  .regex(/^\P{Cc}*$/u, "Must be one line, without control characters");

export const DEFAULT_PROJECT_ID = "prj_default";
export const ProjectId = Name.default(DEFAULT_PROJECT_ID).describe("The project, whose region and redaction apply.");

export function chosenId(prefix: string) {
  const rule = `Must be ${prefix}_ followed by up to 64 letters, digits, underscores or hyphens`;
  return z
    .string()
    .regex(new RegExp(`^${prefix}_[\\w-]{1,64}$`), rule)
    .optional();
}

/** A PATCH may repeat what a create fixed, so that one body serves both, but never change it. */
export function requireUnchanged<Row>(row: Row, repeated: { [Field in keyof Row & string]?: string }): void {
  for (const [field, value] of Object.entries(repeated)) {
    if (value === undefined || value === row[field as keyof Row]) continue;
    throw new InputError(`${field} never changes. Leave it out, or create a new object with it.`, field);
  }
}

/** A number in a query. Unlike `z.coerce`, it does not take an empty value for 0. */
export function queryNumber<S extends z.ZodType<number>>(schema: S) {
  const decimal = /^-?(\d+\.?\d*|\.\d+)(e-?\d+)?$/i;
  return z.preprocess((value) => (typeof value === "string" && decimal.test(value) ? Number(value) : value), schema);
}

/** In any case, because Python's HTTP clients write `True`. */
export const QueryFlag = z
  .preprocess((value) => String(value).toLowerCase(), z.enum(["true", "false"]))
  .default("false")
  .transform((value) => value === "true");

export const Wait = queryNumber(z.number().min(0).max(MAX_WAIT_SECONDS))
  .default(0)
  .describe("Seconds to hold the reply while work is in progress.");

export const PageQuery = z.strictObject({
  limit: queryNumber(z.int().min(1).max(MAX_PAGE_SIZE)).default(100),
  cursor: z
    .string()
    .regex(/^\d{0,15}$/, "Must be the next_cursor of an earlier page")
    .transform((digits) => (digits === "" ? undefined : Number(digits)))
    .optional(),
});

export const ProjectPageQuery = PageQuery.extend({ project_id: Name.optional() });

export function listOf<S extends z.ZodType>(item: S) {
  return z.object({ object: z.literal("list"), data: z.array(item), next_cursor: z.string().nullable() });
}

/** The fields that every object has. */
export function resource<Kind extends string>(kind: Kind) {
  return z.object({ id: z.string(), object: z.literal(kind), created_at: z.string() });
}

export const Deleted = z.object({ id: z.string(), deleted: z.literal(true) }).meta({ id: "Deleted" });

export const AGE = /^(\d{1,5})([mhdw])$/;
const UNIT_MS: Record<string, number> = { m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

const TIME_RULE = "Must be a time such as 2026-03-01T09:00:00Z, a date, or an age such as 30m, 12h, 7d or 2w";

// Text of none of these forms is refused in the words of the first.
export const TimeOrAge = z.union(
  [z.string().regex(AGE, TIME_RULE), z.iso.datetime({ offset: true }), z.iso.date()],
  TIME_RULE,
);

/** The length of an age such as `12h`. */
export function millisecondsOf(age: string): number {
  const [, count, unit = ""] = AGE.exec(age) ?? [];
  return Number(count) * (UNIT_MS[unit] ?? 0);
}

/** The time in UTC that a `TimeOrAge` stands for now. */
export function instantOf(timeOrAge: string): string {
  return new Date(AGE.test(timeOrAge) ? Date.now() - millisecondsOf(timeOrAge) : timeOrAge).toISOString();
}
