import { ucs2length as countCodePoints } from "@cfworker/json-schema";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { nfc, parseJson } from "../answers/values.ts";
import { containsJson } from "../assertions/embedded-json.ts";
import { compilePattern } from "../assertions/patterns.ts";
import { compileJsonSchema } from "../assertions/schema-compiler.ts";
import { assertionTemplate } from "../assertions/templated.ts";
import { explained, InputError } from "../input.ts";
import type { Sample } from "../run/sample.ts";
import { type Finding, type ScoringInput, type ScriptEngine, scorerKind } from "./kind.ts";

const TEXT = [
  "contains",
  "not_contains",
  "contains_any",
  "contains_all",
  "equals",
  "starts_with",
  "regex_match",
] as const;
const TEXT_TYPES: readonly string[] = TEXT;

export const Assertion = z
  .strictObject({
    type: z
      .enum([
        ...TEXT,
        "json_valid",
        "json_schema",
        "contains_json",
        "min_length",
        "max_length",
        "max_latency_ms",
        "completed",
        "tool_called",
        "no_tool_call",
        "javascript",
      ])
      .describe("What is checked. docs/reference/scores.md explains each type."),
    value: z.unknown().optional().describe("The text, list, pattern, schema, number or script that the type takes."),
    not: z.boolean().optional().describe("Passes where it would otherwise fail. An error still fails."),
    ignore_case: z.boolean().optional().describe("For the types that compare text, and patterns."),
  })
  .meta({ id: "Assertion" });
export type Assertion = z.infer<typeof Assertion>;

export const MAX_ASSERTIONS = 10;
const MAX_TEXT_LENGTH = 2000;
const MAX_LIST_LENGTH = 100;
const MAX_SCRIPT_LENGTH = 20_000;

/** Says whether an assertion holds, leaving its `not` aside. */
type Check = (input: ScoringInput) => Finding | Promise<Finding>;
type Compiler = (assertion: Assertion) => Check;

function textValue(value: unknown, maxLength = MAX_TEXT_LENGTH): string {
  // YAML reads `value: 72` as a number.
  if (typeof value === "number" && Number.isSafeInteger(value)) return String(value);
  if (typeof value !== "string" || value === "")
    throw new InputError("Give a string that is not empty as its value. In YAML, put it in quotes.");
  if (value.length > maxLength) {
    throw new InputError(`Its value is longer than ${maxLength} characters. Shorten it.`);
  }
  return value;
}

function wholeValue(value: unknown, unit: string): number {
  const number = typeof value === "string" && /^\d+$/.test(value.trim()) ? Number(value) : value;
  if (typeof number === "number" && Number.isSafeInteger(number) && number >= 0) return number;
  throw new InputError(`Give a whole number of ${unit}, 0 or more, as its value.`);
}

/** A value that was ignored would let its author believe that it is checked. */
function withoutValue(check: Check): Compiler {
  return ({ value }) => {
    if ((value ?? "") === "") return check;
    throw new InputError("It takes no value. Remove the value, or choose another type.");
  };
}

function listValue(value: unknown): string[] {
  if (Array.isArray(value) && value.length > 0 && value.length <= MAX_LIST_LENGTH)
    return value.map((item) => textValue(item));
  throw new InputError(`Give a list of 1 to ${MAX_LIST_LENGTH} strings as its value, such as ["yes", "sure"].`);
}

/** A check of the answer's text against some texts, all in the same normal form. */
function comparing(read: (value: unknown) => string[], holds: (text: string, wanted: string[]) => boolean): Compiler {
  return ({ value, ignore_case }) => {
    const normal = ignore_case ? (text: string) => nfc(text.toLowerCase()) : nfc;
    const wanted = read(value).map(normal);
    return ({ final }) => holds(normal(final.text), wanted);
  };
}

const one = (value: unknown) => [textValue(value)];
const holdsAny = (text: string, wanted: string[]) => wanted.some((part) => text.includes(part));

/** The answer is trimmed, so a value that kept such a space could never match. */
function trimmed(trim: (text: string) => string): (value: unknown) => string[] {
  return (value) => one(trim(textValue(value)));
}

const COMPILERS: Record<Assertion["type"], Compiler> = {
  contains: comparing(one, holdsAny),
  not_contains: comparing(one, (text, wanted) => !holdsAny(text, wanted)),
  contains_any: comparing(listValue, holdsAny),
  contains_all: comparing(listValue, (text, wanted) => wanted.every((part) => text.includes(part))),
  equals: comparing(
    trimmed((value) => value.trim()),
    (text, [wanted]) => text.trim() === wanted,
  ),
  starts_with: comparing(
    trimmed((value) => value.trimStart()),
    (text, wanted) => wanted.every((start) => text.trim().startsWith(start)),
  ),
  regex_match({ value, ignore_case }) {
    const pattern = compilePattern(textValue(value), ignore_case);
    return ({ final }) => pattern.test(final.text);
  },
  json_valid: withoutValue(({ final }) => parseJson(final.text) !== undefined),
  json_schema({ value, not }) {
    const accepts = compileJsonSchema(value, { ifUnknown: Boolean(not) });
    return ({ final }) => accepts(final.text);
  },
  contains_json({ value, not }) {
    const accepts = (value ?? "") === "" ? undefined : compileJsonSchema(value, { ifUnknown: Boolean(not) });
    return ({ final }) => containsJson(final.text, accepts);
  },
  min_length({ value }) {
    const min = wholeValue(value, "characters");
    return ({ final }) => countCodePoints(final.text) >= min;
  },
  max_length({ value }) {
    const max = wholeValue(value, "characters");
    return ({ final }) => countCodePoints(final.text) <= max;
  },
  max_latency_ms({ value }) {
    const max = wholeValue(value, "milliseconds");
    return ({ latency_ms }) => (latency_ms === null ? { cause: "The answer has no latency_ms." } : latency_ms <= max);
  },
  completed: withoutValue(({ final }) => final.completed),
  tool_called({ value }) {
    const name = textValue(value);
    return ({ final }) => final.toolNames.includes(name);
  },
  no_tool_call: withoutValue(({ final }) => final.toolNames.length === 0),
  javascript({ value }) {
    const source = textValue(value, MAX_SCRIPT_LENGTH);
    return ({ final, sample: { vars = {}, expected }, runScript }) =>
      runScript(source, { output: final.text, vars, expected });
  },
};

function compile(assertion: Assertion): Check {
  if (assertion.ignore_case && !TEXT_TYPES.includes(assertion.type)) {
    throw new InputError(`ignore_case goes only with ${TEXT_TYPES.join(", ")}. Remove it.`, "ignore_case");
  }
  return COMPILERS[assertion.type](assertion);
}

/** Cases often share an assertion, and a schema is costly to compile. */
const compiled = new LRUCache<string, Check>({ maxSize: 1_000_000, sizeCalculation: (_, key) => 500 + key.length });
const compiledByObject = new WeakMap<Assertion, Check>();

/** Refuses a bad assertion now, and gives a function that never throws. `param` names it in the refusal. */
export function compileAssertion(assertion: Assertion, param = "assertion"): Check {
  const known = compiledByObject.get(assertion);
  if (known) return known;
  try {
    const key = JSON.stringify(assertion);
    const check = compiled.get(key) ?? compile(assertion);
    compiled.set(key, check);
    compiledByObject.set(assertion, check);
    return check;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const field = error.param === "ignore_case" ? error.param : "value";
    throw new InputError(`${param} (${assertion.type}) is invalid. ${error.message}`, `${param}.${field}`);
  }
}

/** Refuses any bad assertion. One whose value is a template is checked later, for each case. */
export function checkAssertions(assertions: Assertion[], templated = true): void {
  assertions.forEach((assertion, index) => {
    const param = `assertions[${index}]`;
    const isTemplate =
      templated && explained(`The value of ${param}`, `${param}.value`, () => assertionTemplate(assertion));
    if (!isTemplate) compileAssertion(assertion, param);
  });
}

export const isScript = ({ type }: Assertion) => type === "javascript";

const parsedScripts = new LRUCache<string, true>({ maxSize: 1_000_000, sizeCalculation: (_, key) => 100 + key.length });

/** Refuses a script that does not parse. It is apart from `checkAssertions` because it needs the engine. */
export async function checkScripts(assertions: Assertion[], engine: ScriptEngine): Promise<void> {
  for (const [index, assertion] of assertions.entries()) {
    const source = String(assertion.value);
    if (!isScript(assertion) || parsedScripts.has(source)) continue;
    const finding = await engine(source);
    if (typeof finding !== "boolean") {
      throw new InputError(
        `assertions[${index}] (javascript) is invalid (${finding.cause}). Give an expression or a function's body.`,
        `assertions[${index}].value`,
      );
    }
    parsedScripts.set(source, true);
  }
}

const AssertionsScorer = z.object({ kind: z.literal("assertions"), assertions: z.array(Assertion) });

/** The run's assertions as they apply to this sample, then its own. */
export function assertionsOf({ assertions }: z.infer<typeof AssertionsScorer>, sample: Sample): Assertion[] {
  return sample.assertions?.flatMap((own, position) => own ?? assertions[position] ?? []) ?? assertions;
}

/** An answer passes if it meets every assertion of the run and of its case. */
export const assertionsScorer = scorerKind(AssertionsScorer, {
  lowerIsBetter: false,
  needs: ({ assertions }) => (assertions.length === 0 ? "assertions" : undefined),
  applies: (scorer, sample) => assertionsOf(scorer, sample).length > 0,
  async score(scorer, input) {
    const assertions: boolean[] = [];
    const causes: string[] = [];
    for (const assertion of assertionsOf(scorer, input.sample)) {
      const finding = await compileAssertion(assertion)(input);
      // A check that could not be made proves nothing, with `not` or without.
      if (typeof finding !== "boolean")
        causes.push(`assertions[${assertions.length}] (${assertion.type}): ${finding.cause}`);
      assertions.push(finding === !assertion.not);
    }
    return { value: assertions.every(Boolean), assertions, reason: causes.join("\n") || undefined };
  },
});
