import { ucs2length as countCodePoints } from "@cfworker/json-schema";
import { LRUCache } from "lru-cache";
import { RE2JS } from "re2js";
import { z } from "zod";
import type { FinalAnswer } from "../answers/final-answer.ts";
import { nfc, parseJson } from "../answers/values.ts";
import { compilePattern } from "../assertions/patterns.ts";
import { compileJsonSchema } from "../assertions/schema-compiler.ts";
import { InputError } from "../input.ts";
import type { Sample } from "../run/sample.ts";
import type { Variables } from "../templates.ts";
import { compileText } from "../templates.ts";
import { scorerKind } from "./kind.ts";

export const Assertion = z
  .strictObject({
    type: z.enum([
      "contains",
      "not_contains",
      "regex_match",
      "json_valid",
      "json_schema",
      "min_length",
      "max_length",
      "completed",
      "tool_called",
      "no_tool_call",
    ]),
    value: z.unknown().optional(),
  })
  .meta({ id: "Assertion" });
export type Assertion = z.infer<typeof Assertion>;

export const MAX_ASSERTIONS = 10;
const MAX_TEXT_LENGTH = 2000;

type Check = (answer: FinalAnswer) => boolean;

function textValue(value: unknown): string {
  // YAML reads `value: 72` as a number.
  if (typeof value === "number" && Number.isSafeInteger(value)) return String(value);
  if (typeof value !== "string" || value === "")
    throw new InputError("Give a string that is not empty as its value. In YAML, put it in quotes.");
  if (value.length > MAX_TEXT_LENGTH) {
    throw new InputError(`Its value is longer than ${MAX_TEXT_LENGTH} characters. Shorten it.`);
  }
  return value;
}

function lengthValue(value: unknown): number {
  const length = typeof value === "string" && /^\d+$/.test(value.trim()) ? Number(value) : value;
  if (typeof length === "number" && Number.isSafeInteger(length) && length >= 0) return length;
  throw new InputError("Give a whole number of characters, 0 or more, as its value.");
}

/** A value that was ignored would let its author believe that it is checked. */
function withoutValue(check: Check): (value: unknown) => Check {
  return (value) => {
    if ((value ?? "") === "") return check;
    throw new InputError("It takes no value. Remove the value, or choose another type.");
  };
}

function containing(value: unknown, wanted: boolean): Check {
  const needle = nfc(textValue(value));
  return ({ text }) => nfc(text).includes(needle) === wanted;
}

const COMPILERS: Record<Assertion["type"], (value: unknown) => Check> = {
  contains: (value) => containing(value, true),
  not_contains: (value) => containing(value, false),
  regex_match(value) {
    const pattern = compilePattern(textValue(value));
    return ({ text }) => pattern.test(text);
  },
  json_valid: withoutValue(({ text }) => parseJson(text) !== undefined),
  json_schema(value) {
    const accepts = compileJsonSchema(value);
    return ({ text }) => accepts(text);
  },
  min_length(value) {
    const min = lengthValue(value);
    return ({ text }) => countCodePoints(text) >= min;
  },
  max_length(value) {
    const max = lengthValue(value);
    return ({ text }) => countCodePoints(text) <= max;
  },
  completed: withoutValue(({ completed }) => completed),
  tool_called(value) {
    const name = textValue(value);
    return ({ toolNames }) => toolNames.includes(name);
  },
  no_tool_call: withoutValue(({ toolNames }) => toolNames.length === 0),
};

/** Cases often share an assertion, and a schema is costly to compile. */
const compiled = new LRUCache<string, Check>({ maxSize: 1_000_000, sizeCalculation: (_, key) => 500 + key.length });
const compiledByObject = new WeakMap<Assertion, Check>();

/** Refuses a bad assertion now, and gives a function that never throws. `param` names it in the refusal. */
export function compileAssertion(assertion: Assertion, param = "assertion"): Check {
  const known = compiledByObject.get(assertion);
  if (known) return known;
  try {
    const key = JSON.stringify(assertion);
    const check = compiled.get(key) ?? COMPILERS[assertion.type](assertion.value);
    compiled.set(key, check);
    compiledByObject.set(assertion, check);
    return check;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(`${param} (${assertion.type}) is invalid. ${error.message}`, `${param}.value`);
  }
}

/** Gives an assertion as it applies to a case's variables. Null if its value is not a template. */
export function assertionTemplate(assertion: Assertion): ((variables: Variables) => Assertion) | null {
  const { type, value } = assertion;
  if (typeof value !== "string" || type === "json_schema") return null;
  try {
    const render = compileText(value, type === "regex_match" ? RE2JS.quote : undefined);
    return render && ((variables) => ({ ...assertion, value: render(variables) }));
  } catch (error) {
    // Such as `not_contains: "{{"`, which looks for a placeholder that was left in the answer.
    if (error instanceof InputError) return null;
    throw error;
  }
}

/** Refuses any bad assertion. One whose value is a template is checked later, for each case. */
export function checkAssertions(assertions: Assertion[], templated = true): void {
  assertions.forEach((assertion, index) => {
    if (!templated || !assertionTemplate(assertion)) compileAssertion(assertion, `assertions[${index}]`);
  });
}

const AssertionsScorer = z.object({ kind: z.literal("assertions"), assertions: z.array(Assertion) });

/** The run's assertions as they apply to this sample, then its own. */
export function assertionsOf({ assertions }: z.infer<typeof AssertionsScorer>, sample: Sample): Assertion[] {
  return sample.assertions?.flatMap((own, position) => own ?? assertions[position] ?? []) ?? assertions;
}

/** An answer passes if it meets every assertion of the run and of its case. */
export const assertionsScorer = scorerKind(AssertionsScorer, {
  applies: (scorer, sample) => assertionsOf(scorer, sample).length > 0,
  score(scorer, { final, sample }) {
    const assertions = assertionsOf(scorer, sample).map((assertion) => compileAssertion(assertion)(final));
    return { value: assertions.every(Boolean), assertions };
  },
});
