import { canonicalDecimal, isJsonObject, nfc, parseJsonExactly } from "./values.ts";

/** Past 2^53, reading the dataset may have rounded the number, and then it is not known what was expected. */
function mayHaveBeenRounded(expected: number): boolean {
  return Math.abs(expected) > Number.MAX_SAFE_INTEGER && Number(expected.toPrecision(15)) !== expected;
}

/** A dataset keeps an integer past 2^53 as a string of its digits, which an answer may write as a number. */
function isLongInteger(expected: unknown): expected is string {
  return typeof expected === "string" && /^-?[1-9]\d*$/.test(expected) && !Number.isSafeInteger(Number(expected));
}

function valueMatches(actual: unknown, expected: unknown): boolean {
  if (isLongInteger(expected) && (typeof actual === "number" || JSON.isRawJSON(actual))) {
    return canonicalDecimal(JSON.stringify(actual)) === canonicalDecimal(expected);
  }
  if (typeof expected === "string") return typeof actual === "string" && nfc(actual) === nfc(expected);
  if (typeof expected === "number") return actual === expected && !mayHaveBeenRounded(expected);
  if (Array.isArray(expected)) {
    if (!Array.isArray(actual) || actual.length !== expected.length) return false;
    return expected.every((item, index) => valueMatches(actual[index], item));
  }
  if (!isJsonObject(expected)) return actual === expected;
  if (!isJsonObject(actual)) return false;
  return Object.keys(expected).every((key) => Object.hasOwn(actual, key) && valueMatches(actual[key], expected[key]));
}

function withoutCodeFence(text: string): string {
  return /^```[a-z]*(?![a-z])(.*)```$/is.exec(text)?.[1] ?? text;
}

function isListOfAlternatives(expected: unknown): expected is unknown[] {
  return Array.isArray(expected) && expected.every((item) => typeof item !== "object");
}

/** The `exact_match` metric for one case. */
export function exactMatch(answer: string, expected: unknown): boolean {
  const text = answer.trim();
  switch (typeof expected) {
    case "string":
      return valueMatches(text, expected.trim());
    case "number":
      return canonicalDecimal(text) === canonicalDecimal(String(expected)) && !mayHaveBeenRounded(expected);
    case "boolean":
      return text.toLowerCase() === String(expected);
    case "object":
      if (isListOfAlternatives(expected) && expected.some((each) => exactMatch(text, each))) return true;
      return valueMatches(parseJsonExactly(withoutCodeFence(text)), expected);
    default:
      return false;
  }
}
