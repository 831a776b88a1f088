import { InputError } from "./input-error.ts";

/**
 * Makes parsed JSON safe to store and hash, in place: lone surrogates, which RFC 8785 cannot represent, become
 * U+FFFD. Refuses numbers that overflowed, and nesting that would overflow a recursive reader's stack.
 */
export function sanitizeJson(value: unknown, maxDepth: number, depth = 0): unknown {
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "number" && !Number.isFinite(value)) throw new InputError("A number in the JSON is too large.");
  if (typeof value !== "object" || value === null) return value;
  if (depth >= maxDepth) throw new InputError(`The JSON nests more than ${maxDepth} levels deep. Flatten it.`);
  const members = value as Record<string, unknown>;
  for (const key of Object.keys(members)) {
    if (!key.isWellFormed()) throw new InputError("A key in the JSON is not valid Unicode.");
    members[key] = sanitizeJson(members[key], maxDepth, depth + 1);
  }
  return value;
}
