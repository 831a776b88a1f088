import { ucs2length as countCodePoints } from "@cfworker/json-schema";
import type { FinalAnswer } from "../answers/final-answer.ts";
import { nfc, parseJson } from "../answers/values.ts";
import { InputError } from "../input.ts";
import type { Assertion } from "../run/spec.ts";
import { compilePattern } from "./patterns.ts";
import { compileJsonSchema } from "./schema-compiler.ts";

export const MAX_ASSERTIONS = 10;
const MAX_TEXT_LENGTH = 2000;

type Check = (answer: FinalAnswer) => boolean;

function textValue(value: unknown): string {
  if (typeof value !== "string" || value === "") throw new InputError("Give a string that is not empty as its value.");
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

/** Refuses a bad assertion now, and returns a function that never throws and gives one result for each, in order. */
export function compileAssertions(assertions: Assertion[]): (answer: FinalAnswer) => boolean[] {
  if (assertions.length > MAX_ASSERTIONS) {
    throw new InputError(`A run takes up to ${MAX_ASSERTIONS} assertions. Remove or merge some.`, "assertions");
  }
  const checks = assertions.map(({ type, value }, index) => {
    try {
      return COMPILERS[type](value);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      throw new InputError(`assertions[${index}] (${type}) is invalid. ${error.message}`, `assertions[${index}].value`);
    }
  });
  return (answer) => checks.map((check) => check(answer));
}
