import type { z } from "zod";

/** A fault in what a user supplied. Its message names the cause and the remedy, and is shown to them. */
export class InputError extends Error {
  readonly param: string | null;

  constructor(message: string, param: string | null = null) {
    super(message);
    this.param = param;
  }
}

/** The start of a user's text, for a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 60).toWellFormed()}…` : text);
}

export const tooDeep = (maxDepth: number) =>
  new InputError(`The JSON nests more than ${maxDepth} levels deep. Flatten it.`);

/**
 * Makes parsed JSON safe to store and hash, in place: lone surrogates, which RFC 8785 cannot represent, become
 * U+FFFD. Refuses numbers that overflowed, and nesting that would overflow a recursive reader's stack.
 */
export function sanitizeJson(value: unknown, maxDepth: number, depth = 0): unknown {
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "number" && !Number.isFinite(value)) throw new InputError("A number in the JSON is too large.");
  if (typeof value !== "object" || value === null) return value;
  if (depth >= maxDepth) throw tooDeep(maxDepth);
  const members = value as Record<string, unknown>;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(members)) {
    if (typeof key === "string" && !key.isWellFormed()) throw new InputError("A key in the JSON is not valid Unicode.");
    const safe = sanitizeJson(members[key], maxDepth, depth + 1);
    // A number that keeps its digits is a frozen object.
    if (safe !== members[key]) members[key] = safe;
  }
  return value;
}

/**
 * Parses `value`, in which a null that the schema refuses stands for a field left out, as many clients and exports
 * write it. Such fields are deleted in place, except under the top-level names in `strictFields`.
 */
export function parseNullAsAbsent<S extends z.ZodType>(schema: S, value: unknown, strictFields: PropertyKey[] = []) {
  for (;;) {
    const parsed = safeParse(schema, value);
    if (parsed.success) return parsed;
    const droppable = refusedNulls(parsed.error.issues, []).filter(
      (path) => !strictFields.includes(path.slice(0, -1)[0] ?? ""),
    );
    const places = new Map(
      droppable.map((path) => [JSON.stringify(path.map((step) => (typeof step === "number" ? 0 : step))), path]),
    );
    if ([...places.values()].filter((path) => dropNulls(value, path)).length === 0) return parsed;
  }
}

/** Every fault of a value is worth finding up to this size. Past it, the list of faults could fill the memory. */
const MAX_FULLY_CHECKED_VALUES = 5000;

function safeParse<S extends z.ZodType>(schema: S, value: unknown) {
  // Zod's types offer `abortEarly` only through `z.validate`, which does not say what the fault is.
  const options = { reportInput: true, abortEarly: roomLeft(value, MAX_FULLY_CHECKED_VALUES) < 0 };
  try {
    return schema.safeParse(value, options);
  } catch (error) {
    // A failed refinement does not stop a list early, and Zod passes a list's faults on as arguments.
    if (!(error instanceof RangeError)) throw error;
    throw new InputError("A long list has a fault in most of its items. Send a few of them to see what it is.");
  }
}

/** Takes the number of values in `value` from `room`, and stops once that is negative. */
function roomLeft(value: unknown, room: number): number {
  if (typeof value !== "object" || value === null) return room - 1;
  let left = room - 1;
  for (const member of Array.isArray(value) ? value : Object.values(value)) {
    if (left < 0) break;
    left = roomLeft(member, left);
  }
  return left;
}

function refusedNulls(issues: z.core.$ZodIssue[], parent: PropertyKey[]): PropertyKey[][] {
  return issues.flatMap((issue) => {
    const path = [...parent, ...issue.path];
    if (issue.input === null) return [path];
    return issue.code === "invalid_union" ? refusedNulls(issue.errors.flat(), path) : [];
  });
}

/** Deletes the null at `path` from every item of the lists on the way, since a parse may have stopped at the first. */
function dropNulls(value: unknown, [step, ...rest]: PropertyKey[]): boolean {
  if (typeof value !== "object" || value === null || step === undefined) return false;
  if (Array.isArray(value)) return value.filter((item) => dropNulls(item, rest)).length > 0;
  const member: unknown = Object.getOwnPropertyDescriptor(value, step)?.value;
  return rest.length > 0 ? dropNulls(member, rest) : member === null && Reflect.deleteProperty(value, step);
}

type Noun = "field" | "query parameter";

/** Parses `value`, or throws an `InputError` that names the first fault. An unknown name goes first: it is the likely typo. */
export function validate<S extends z.ZodType>(schema: S, value: unknown, noun: Noun = "field"): z.output<S> {
  const parsed = safeParse(schema, value);
  if (parsed.success) return parsed.data;
  throw explain(parsed.error.issues, [], noun);
}

/** NaN is written as null, so a null in these would turn a client's slip into a check that is never made. */
const THRESHOLD_FIELDS: PropertyKey[] = ["gate", "promote_if"];

/** As `validate`, but where null has no meaning of its own it stands for a field left out. */
export function validateBody<S extends z.ZodType>(schema: S, body: unknown): z.output<S> {
  const parsed = parseNullAsAbsent(schema, body, THRESHOLD_FIELDS);
  if (parsed.success) return parsed.data;
  throw explain(parsed.error.issues, [], "field");
}

function explain(issues: z.core.$ZodIssue[], parent: PropertyKey[], noun: Noun): InputError {
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0];
  if (!issue) return new InputError("The request is not valid.");
  const path = [...parent, ...issue.path];
  if (issue.code === "unrecognized_keys") {
    const param = pathText([...path, issue.keys[0] ?? ""]);
    return new InputError(`Unknown ${noun} ${param}. Check its spelling against /docs.`, param);
  }
  const param = pathText(path);
  if (issue.input === undefined) return new InputError(`The ${noun} ${param} is required.`, param);
  if (issue.input === null) return new InputError(`${param} is null. Give it a value, or leave it out.`, param);
  if (issue.code === "invalid_union") {
    // The branch of the value's own type has the useful complaint.
    const near = issue.errors.find((branch) => !branch.some((it) => it.code === "invalid_type" && !it.path.length));
    if (near) return explain(near, path, noun);
  }
  return new InputError(`${param || "The body"}: ${issue.message}`, param || null);
}

function pathText(path: PropertyKey[]): string {
  const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${String(step)}`));
  return steps.join("").replace(/^\./, "");
}

/** Puts `subject` before the message of an `InputError` that `act` throws. */
export function explained<T>(subject: string, param: string | null, act: () => T): T {
  try {
    return act();
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(`${subject}. ${error.message}`, error.param ?? param);
  }
}
