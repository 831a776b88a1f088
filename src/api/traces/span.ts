// A span as the conventions read it, and the ways in which its attributes hold lists and objects.
import { isJsonObject, parseJson, parseJsonExactly } from "../../core/answers/values.ts";
import { InputError, sanitizeJson, tooDeep } from "../../core/input.ts";
import { LONG_INTEGER, measureSize } from "../../core/json-text.ts";
import { MAX_JSON_DEPTH, MAX_JSON_VALUES } from "../../core/limits.ts";
import { ApiError } from "../../platform/errors.ts";

export type Attributes = Map<string, unknown>;
export type Fields = Record<string, unknown>;

export interface Span {
  traceId: string;
  spanId: string;
  /** Unix time in nanoseconds. */
  start: string | number | undefined;
  service: unknown;
  attributes: Attributes;
  events: { name: string; attributes: Attributes }[];
  hasFailed: boolean;
  /** Whether the sender's limits cost the span any. */
  lostAttributes: boolean;
  lostEvents: boolean;
}

export const SEND_FEWER =
  "Send fewer spans at once, with OTEL_BSP_MAX_EXPORT_BATCH_SIZE or a collector's send_batch_max_size.";

/** Bounds an export's memory. Its own fields and the JSON in its attributes draw on one allowance. */
export class ValueBudget {
  #left = MAX_JSON_VALUES;

  get isSpent(): boolean {
    return this.#left < 0;
  }

  spend(values: number): void {
    this.#left -= values;
    if (!this.isSpent) return;
    throw new ApiError(
      "too_large",
      `The export holds over ${MAX_JSON_VALUES.toLocaleString("en")} values. ${SEND_FEWER}`,
    );
  }

  /** Undefined if the text is not JSON. */
  parseText(text: string): unknown {
    const { isTooDeep, values } = measureSize(text);
    if (isTooDeep) throw tooDeep(MAX_JSON_DEPTH);
    this.spend(values);
    return sanitizeJson(parseJson(text), MAX_JSON_DEPTH);
  }

  /** As `parseText`, for an attribute's value. One that is not text is already structured. */
  parse(held: unknown): unknown {
    if (typeof held !== "string") return held;
    const value = this.parseText(held);
    // A double would round a long id in a tool's arguments.
    return LONG_INTEGER.test(held) ? sanitizeJson(parseJsonExactly(held), MAX_JSON_DEPTH + 1) : value;
  }

  /** As `parse`, for an attribute that has to be JSON if it is there. */
  parseAttribute(attributes: Attributes, name: string): unknown {
    const value = this.parse(attributes.get(name));
    if (value === undefined && attributes.has(name)) throw cutShort(name);
    return value;
  }
}

export function cutShort(name: string): InputError {
  return new InputError(
    `${name} is not valid JSON. If it was cut short, raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT or leave it unset.`,
  );
}

/** The items of a flattened list, in order: `PREFIX.0.role` is the first item's `role`. */
export function flatList(attributes: Attributes, prefix: string): Attributes[] {
  const start = `${prefix}.`;
  const items = new Map<number, Attributes>();
  for (const [key, value] of attributes) {
    if (!key.startsWith(start)) continue;
    const dot = key.indexOf(".", start.length);
    const index = dot < 0 ? Number.NaN : Number(key.slice(start.length, dot));
    if (Number.isInteger(index)) items.set(index, (items.get(index) ?? new Map()).set(key.slice(dot + 1), value));
  }
  return [...items].sort(([a], [b]) => a - b).map(([, item]) => item);
}

export const fieldsOf = (value: unknown): Fields => (isJsonObject(value) ? value : {});

/** A list's items, or a lone value as a list of one. */
export const itemsOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : value == null ? [] : [value]);
