// Fills an assertion's value from a case's variables.

import { RE2JS } from "re2js";
import { parseJson } from "../answers/values.ts";
import { InputError } from "../input.ts";
import type { Assertion } from "../scorers/assertions.ts";
import { compileText, type Variables } from "../templates.ts";

const NAMES_SOMETHING = /\{[{%]-?\s*[\p{L}_]/u;
const ONE_VALUE = /^\s*\{\{[^{}]*\}\}\s*$/;

function textTemplate(value: unknown, escaped?: (text: string) => string) {
  if (typeof value !== "string") return null;
  try {
    return compileText(value, escaped);
  } catch (error) {
    // Such as `not_contains: "{{"`, which looks for a placeholder that was left in the answer.
    if (error instanceof InputError && !NAMES_SOMETHING.test(value)) return null;
    throw error;
  }
}

function listIn(text: string): unknown[] | undefined {
  const value = /^\s*\[/.test(text) ? parseJson(text) : undefined;
  return Array.isArray(value) && value.every((item) => typeof item !== "object") ? value.map(String) : undefined;
}

/** A list stands for its items, as an `expected` list does. */
function withItems(assertion: Assertion, items: unknown[]): Assertion {
  const { type, not } = assertion;
  if (type === "not_contains") return { ...assertion, type: "contains_any", not: !not, value: items };
  return { ...assertion, type: type === "contains" ? "contains_any" : type, value: items };
}

/** Gives an assertion as it applies to a case's variables. Null if its value is not a template. */
export function assertionTemplate(assertion: Assertion): ((variables: Variables) => Assertion) | null {
  const { type, value, not = false } = assertion;
  if (type === "javascript" || type === "json_schema" || type === "contains_json") return null;
  const isForbidding = not !== (type === "not_contains");
  const printed = (text: string) => {
    // No answer holds a list's JSON, so forbidding it would forbid nothing.
    if (isForbidding && listIn(text))
      throw new InputError("A variable is a list. Make it the whole value of a not_contains, which tests each item.");
    return type === "regex_match" ? RE2JS.quote(text) : text;
  };
  if (Array.isArray(value)) {
    const renders = value.map((item) => textTemplate(item, printed));
    if (!renders.some(Boolean)) return null;
    return (variables) => ({ ...assertion, value: value.map((item, at) => renders[at]?.(variables) ?? item) });
  }
  const takesList = type.includes("contains") && ONE_VALUE.test(String(value));
  const render = textTemplate(value, takesList ? undefined : printed);
  if (!render) return null;
  return (variables) => {
    const text = render(variables);
    const items = takesList ? listIn(text) : undefined;
    return items ? withItems(assertion, items) : { ...assertion, value: text };
  };
}
