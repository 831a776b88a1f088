// OTLP's messages on the wire. The numbers are those of opentelemetry-proto's trace.proto and trace_service.proto.
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { InputError } from "../../core/input.ts";
import { MAX_JSON_DEPTH } from "../../core/limits.ts";
import type { ValueBudget } from "./span.ts";

const text = (bytes: Uint8Array, encoding: "hex" | "base64") => Buffer.from(bytes).toString(encoding);

/** Each is read as OTLP's JSON would give it. */
const SCALARS = {
  string: [WireType.LengthDelimited, (reader) => reader.string()],
  id: [WireType.LengthDelimited, (reader) => text(reader.bytes(), "hex")],
  bytes: [WireType.LengthDelimited, (reader) => text(reader.bytes(), "base64")],
  bool: [WireType.Varint, (reader) => reader.bool()],
  uint32: [WireType.Varint, (reader) => reader.uint32()],
  int64: [WireType.Varint, (reader) => String(reader.int64())],
  fixed64: [WireType.Bit64, (reader) => String(reader.fixed64())],
  double: [WireType.Bit64, (reader) => reader.double()],
} satisfies Record<string, [WireType, (reader: BinaryReader) => unknown]>;

/** A message's fields by number. Those that Assay has no use for are left out, and skipped. */
type Layout = Record<number, Field>;
type Field = [name: string, type: keyof typeof SCALARS | Layout, repeated?: "repeated"];

const ANY_VALUE: Layout = {
  1: ["stringValue", "string"],
  2: ["boolValue", "bool"],
  3: ["intValue", "int64"],
  4: ["doubleValue", "double"],
  7: ["bytesValue", "bytes"],
};
const KEY_VALUE: Layout = { 1: ["key", "string"], 2: ["value", ANY_VALUE] };
ANY_VALUE[5] = ["arrayValue", { 1: ["values", ANY_VALUE, "repeated"] }];
ANY_VALUE[6] = ["kvlistValue", { 1: ["values", KEY_VALUE, "repeated"] }];

const ATTRIBUTES: Field = ["attributes", KEY_VALUE, "repeated"];
const SPAN: Layout = {
  1: ["traceId", "id"],
  2: ["spanId", "id"],
  7: ["startTimeUnixNano", "fixed64"],
  9: ATTRIBUTES,
  10: ["droppedAttributesCount", "uint32"],
  11: ["events", { 2: ["name", "string"], 3: ATTRIBUTES }, "repeated"],
  12: ["droppedEventsCount", "uint32"],
  15: ["status", { 3: ["code", "uint32"] }],
};
const RESOURCE_SPANS: Layout = {
  1: ["resource", { 1: ATTRIBUTES }],
  2: ["scopeSpans", { 2: ["spans", SPAN, "repeated"] }, "repeated"],
};
const EXPORT_REQUEST: Layout = { 1: ["resourceSpans", RESOURCE_SPANS, "repeated"] };

const malformed = (cause: string) => new InputError(`The body is not an OTLP export of traces in protobuf: ${cause}.`);

/** An ExportTraceServiceRequest, in the shape of its JSON form. */
export function decodeExport(bytes: Uint8Array, budget: ValueBudget): unknown {
  const reader = new BinaryReader(bytes);

  function readMessage(layout: Layout, end: number, depth: number): Record<string, unknown> {
    if (depth > MAX_JSON_DEPTH) throw malformed(`it nests more than ${MAX_JSON_DEPTH} levels deep`);
    const message: Record<string, unknown> = {};
    while (reader.pos < end) {
      const [number, wireType] = reader.tag();
      const field = layout[number];
      if (!field) {
        reader.skip(wireType, number);
        continue;
      }
      const [name, type, repeated] = field;
      const isScalar = typeof type === "string";
      if (wireType !== (isScalar ? SCALARS[type][0] : WireType.LengthDelimited)) {
        throw malformed(`${name} has the wrong wire type`);
      }
      budget.spend(1);
      const value = isScalar ? SCALARS[type][1](reader) : readMessage(type, reader.uint32() + reader.pos, depth + 1);
      if (!repeated) message[name] = value;
      else if (name in message) (message[name] as unknown[]).push(value);
      else message[name] = [value];
    }
    if (reader.pos > end) throw malformed("a field runs past the end of its message");
    return message;
  }

  try {
    return readMessage(EXPORT_REQUEST, bytes.length, 0);
  } catch (error) {
    throw error instanceof InputError || budget.isSpent ? error : malformed((error as Error).message);
  }
}

/** google.rpc.Status and ExportTracePartialSuccess are both a number and a text. */
function encodePair(number: number, message: string): Uint8Array<ArrayBuffer> {
  return new BinaryWriter()
    .tag(1, WireType.Varint)
    .int64(number)
    .tag(2, WireType.LengthDelimited)
    .string(message)
    .finish();
}

export const encodeStatus = encodePair;

/** An ExportTraceServiceResponse that has a `partial_success`. */
export function encodePartialSuccess(rejected: number, message: string): Uint8Array<ArrayBuffer> {
  return new BinaryWriter().tag(1, WireType.LengthDelimited).bytes(encodePair(rejected, message)).finish();
}
