// From a request's bytes to its spans.
import { isUtf8 } from "node:buffer";
import { unzipSync } from "node:zlib";
import type { Context } from "hono";
import { z } from "zod";
import { InputError, quoted, validateBody } from "../../core/input.ts";
import { MAX_IMPORT_BODY_BYTES, MB } from "../../core/limits.ts";
import { ApiError } from "../../platform/errors.ts";
import { readBytes } from "../http/request.ts";
import { decodeExport } from "./protobuf.ts";
import { type Attributes, fieldsOf, itemsOf, SEND_FEWER, type Span, type ValueBudget } from "./span.ts";

// An export holds too many attributes for a schema to check each. `attributesOf` does.
const KeyValues = z.custom<unknown[]>(Array.isArray, "Must be a list of {key, value}").optional();
const Integer = z.union([z.number(), z.string()]).optional();

const ExportedSpan = z.object({
  traceId: z.string().default(""),
  spanId: z.string().default(""),
  startTimeUnixNano: Integer,
  attributes: KeyValues,
  droppedAttributesCount: Integer,
  events: z.array(z.object({ name: z.string().default(""), attributes: KeyValues })).default([]),
  droppedEventsCount: Integer,
  status: z.object({ code: Integer }).optional(),
});

export const TraceExport = z
  .object({
    resourceSpans: z
      .array(
        z.object({
          resource: z.object({ attributes: KeyValues }).optional(),
          scopeSpans: z.array(z.object({ spans: z.array(ExportedSpan).default([]) })).default([]),
        }),
      )
      .default([]),
  })
  .describe("OTLP's ExportTraceServiceRequest. It may be gzipped.");

const FAILED = new Set<unknown>([2, "STATUS_CODE_ERROR"]);

/** Any other body is read as JSON, as on every route. */
export const isProtobuf = (http: Context) => /protobuf/i.test(http.req.header("content-type") ?? "");

export async function readSpans(http: Context, budget: ValueBudget): Promise<Span[]> {
  const sent = await readExport(http, budget);
  budget.spend(VALUES_PER_RECORD * countRecords(sent, ["resourceSpans", "scopeSpans", "spans", "events"]));
  const { resourceSpans } = validateBody(TraceExport, sent);
  return resourceSpans.flatMap(({ resource, scopeSpans }) => {
    const service = attributesOf(resource?.attributes).get("service.name");
    return scopeSpans
      .flatMap(({ spans }) => spans)
      .map((span) => ({
        traceId: span.traceId.toLowerCase(),
        spanId: span.spanId.toLowerCase(),
        start: Number(span.startTimeUnixNano) === 0 ? undefined : span.startTimeUnixNano,
        service,
        attributes: attributesOf(span.attributes),
        events: span.events.map(({ name, attributes }) => ({ name, attributes: attributesOf(attributes) })),
        hasFailed: FAILED.has(span.status?.code),
        lostAttributes: Number(span.droppedAttributesCount) > 0,
        lostEvents: Number(span.droppedEventsCount) > 0,
      }));
  });
}

/** Even an empty span or event takes the memory of several values. */
const VALUES_PER_RECORD = 4;

/** The items of the list `name`, and of the lists that nest in them. */
function countRecords(parent: unknown, [name, ...inner]: string[]): number {
  if (name === undefined) return 0;
  return itemsOf(fieldsOf(parent)[name]).reduce((sum: number, item) => sum + 1 + countRecords(item, inner), 0);
}

async function readExport(http: Context, budget: ValueBudget): Promise<unknown> {
  const bytes = inflate(await readBytes(http, MAX_IMPORT_BODY_BYTES, SEND_FEWER), http.req.header("content-encoding"));
  if (isProtobuf(http)) return decodeExport(bytes, budget);
  const json = isUtf8(bytes) ? budget.parseText(new TextDecoder().decode(bytes).trim() || "{}") : undefined;
  if (json === undefined) {
    throw new InputError("The body is not valid JSON. For protobuf, send Content-Type: application/x-protobuf.");
  }
  // OTLP ignores unknown fields, so this slip would otherwise pass as an empty export.
  if ("resource_spans" in fieldsOf(json)) throw new InputError("OTLP's JSON is in camel case. Write resourceSpans.");
  return json;
}

function inflate(bytes: Uint8Array, encoding = ""): Uint8Array {
  if (/^(identity|none)?$/i.test(encoding)) {
    if (bytes[0] !== 0x1f || bytes[1] !== 0x8b) return bytes;
    throw new InputError("The body is gzipped. Send Content-Encoding: gzip with it.");
  }
  if (!/^(gzip|deflate)$/i.test(encoding)) {
    throw new InputError(`The Content-Encoding ${quoted(encoding)} is not supported. Use gzip, or none.`);
  }
  try {
    return unzipSync(bytes, { maxOutputLength: MAX_IMPORT_BODY_BYTES });
  } catch (error) {
    if (!(error instanceof RangeError)) throw new InputError(`The body is not valid ${encoding}.`);
    throw new ApiError("too_large", `The body unpacks to over ${MAX_IMPORT_BODY_BYTES / MB} MB. ${SEND_FEWER}`);
  }
}

function attributesOf(keyValues: unknown): Attributes {
  const attributes: Attributes = new Map();
  for (const entry of itemsOf(keyValues)) {
    const { key = "", value } = requireObject(entry);
    if (typeof key !== "string") throw notAnAttribute();
    const plain = plainValue(value);
    if (plain !== null) attributes.set(key, plain);
  }
  return attributes;
}

/** An AnyValue as the JSON value that it stands for. */
function plainValue(anyValue: unknown): unknown {
  const { stringValue, boolValue, intValue, doubleValue, bytesValue, arrayValue, kvlistValue } = requireObject(
    anyValue ?? {},
  );
  if (arrayValue) return itemsOf(requireObject(arrayValue).values).map(plainValue);
  if (kvlistValue) return Object.fromEntries(attributesOf(requireObject(kvlistValue).values));
  const scalar = stringValue ?? boolValue ?? bytesValue;
  if (typeof scalar === "object" && scalar !== null) throw notAnAttribute();
  if (scalar != null) return scalar;
  const written = intValue ?? doubleValue;
  const number = typeof written === "string" ? Number(written) : written;
  return Number.isFinite(number) ? number : null;
}

function requireObject(value: unknown): Record<string, unknown> {
  if (fieldsOf(value) !== value) throw notAnAttribute();
  return value as Record<string, unknown>;
}

const notAnAttribute = () =>
  new InputError('An attribute is not in OTLP\'s form, such as {"key": "name", "value": {"stringValue": "text"}}.');
