// Exports of traces, as OTLP's JSON and as protobuf. test/clients/traces.test.ts has those of the real exporters.
import { randomBytes } from "node:crypto";

interface AnyValue {
  stringValue?: string;
  boolValue?: boolean;
  intValue?: string;
  doubleValue?: number;
  arrayValue?: { values: AnyValue[] };
  kvlistValue?: { values: KeyValue[] };
}
type KeyValue = { key: string; value: AnyValue };
type Span = ReturnType<typeof span> & {
  droppedAttributesCount?: number;
  droppedEventsCount?: number;
  status?: { code: number };
};
type Bytes = string | Uint8Array;

function anyValue(value: unknown): AnyValue {
  if (typeof value === "string") return { stringValue: value };
  if (typeof value === "boolean") return { boolValue: value };
  if (typeof value === "number") return Number.isInteger(value) ? { intValue: String(value) } : { doubleValue: value };
  if (Array.isArray(value)) return { arrayValue: { values: value.map(anyValue) } };
  return !value ? {} : { kvlistValue: { values: keyValues(value) } };
}

const keyValues = (fields: object): KeyValue[] =>
  Object.entries(fields).flatMap(([key, value]) => (value === undefined ? [] : { key, value: anyValue(value) }));

/** `events` are pairs of a name and attributes. */
export function span(attributes: object, { events = [], ...fields }: { events?: [string, object][] } = {}) {
  return {
    traceId: randomBytes(16).toString("hex"),
    spanId: randomBytes(8).toString("hex"),
    startTimeUnixNano: "1709283600250000000",
    attributes: keyValues(attributes),
    events: events.map(([name, attributes]) => ({ name, attributes: keyValues(attributes) })),
    ...fields,
  };
}

export function exportOf(spans: Span[], service = "shop") {
  return {
    resourceSpans: [{ resource: { attributes: keyValues({ "service.name": service }) }, scopeSpans: [{ spans }] }],
  };
}

export const said = (role: string, content: string) => ({ role, parts: [{ type: "text", content }] });

/** The attributes of a call, by the current GenAI conventions. */
export function chat(prompt = "Hi", answer = "Hello") {
  return {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt",
    "gen_ai.input.messages": JSON.stringify([said("user", prompt)]),
    "gen_ai.output.messages": JSON.stringify([{ ...said("assistant", answer), finish_reason: "stop" }]),
  };
}

function varint(number: number | string | boolean) {
  const bytes = [];
  let rest = BigInt.asUintN(64, BigInt(number));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

/** A length-delimited field. */
export function field(number: number, ...contents: (Bytes | Bytes[])[]) {
  const bytes = Buffer.concat(contents.flat().map((content) => Buffer.from(content)));
  return Buffer.concat([varint(number * 8 + 2), varint(bytes.length), bytes]);
}
const integer = (number: number, value: number | string | boolean = 0) =>
  Buffer.concat([varint(number * 8), varint(value)]);
const eightBytes = (number: number, array: ArrayBufferView) =>
  Buffer.concat([varint(number * 8 + 1), Buffer.from(array.buffer)]);

function wireValue({ stringValue, boolValue, intValue, doubleValue, arrayValue, kvlistValue }: AnyValue): Bytes {
  if (stringValue !== undefined) return field(1, stringValue);
  if (boolValue !== undefined) return integer(2, boolValue);
  if (intValue !== undefined) return integer(3, intValue);
  if (doubleValue !== undefined) return eightBytes(4, Float64Array.of(doubleValue));
  if (arrayValue)
    return field(
      5,
      arrayValue.values.map((value) => field(1, wireValue(value))),
    );
  return kvlistValue ? field(6, wireAttributes(1, kvlistValue.values)) : "";
}

const wireAttributes = (number: number, list: KeyValue[]) =>
  list.map(({ key, value }) => field(number, field(1, key), field(2, wireValue(value))));

const wireSpan = (span: Span) =>
  field(
    2,
    field(1, Buffer.from(span.traceId, "hex")),
    field(2, Buffer.from(span.spanId, "hex")),
    field(5, "a name"),
    eightBytes(7, BigUint64Array.of(BigInt(span.startTimeUnixNano))),
    wireAttributes(9, span.attributes),
    integer(10, span.droppedAttributesCount),
    span.events.map(({ name, attributes }) => field(11, field(2, name), wireAttributes(3, attributes))),
    integer(12, span.droppedEventsCount),
    field(15, integer(3, span.status?.code)),
  );

export function toProtobuf({ resourceSpans }: ReturnType<typeof exportOf>) {
  const resources = resourceSpans.map(({ resource, scopeSpans }) =>
    field(
      1,
      field(1, wireAttributes(1, resource.attributes)),
      scopeSpans.map(({ spans }) => field(2, spans.map(wireSpan))),
    ),
  );
  return Buffer.concat(resources);
}
