// The route: its encodings, its errors and where its logs go. trace-conventions.test.ts has how a span is read.
import { env } from "cloudflare:workers";
import { gzipSync } from "node:zlib";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { MB } from "../../src/core/limits.ts";
import { client, newWorkspace } from "../support/api.ts";
import { providerSaw, range, runEval, unique } from "../support/evals.ts";
import { breakAll } from "../support/faults.ts";
import { storedText } from "../support/storage.ts";
import { chat, exportOf, field, span, toProtobuf } from "../support/traces.ts";
import { newWorld } from "../support/world.ts";

const PROTOBUF = { "content-type": "application/x-protobuf" };
const JSON_TYPE = { "content-type": "application/json" };
const GZIP = { "content-encoding": "gzip" };
const ENCODINGS = [
  ["protobuf", toProtobuf, PROTOBUF],
  ["JSON", JSON.stringify, JSON_TYPE],
  ["gzipped protobuf", (traces) => gzipSync(toProtobuf(traces)), { ...PROTOBUF, ...GZIP }],
  ["gzipped JSON", (traces) => gzipSync(JSON.stringify(traces)), { ...JSON_TYPE, ...GZIP }],
];

const loggingWorkspace = () => newWorkspace({ logging: true });
const logsOf = async (api) => (await api.get("/v1/logs?limit=1000")).body.data;

/** Gives the reply's status, and the number and the text of its Status or its partial success. */
async function send(api, body, headers) {
  const response = await api.fetch("/v1/traces", { method: "POST", body, headers });
  const { status } = response;
  expect(response.headers.get("content-type")).toBe(headers["content-type"]);
  if (headers["content-type"].includes("json")) {
    const { code, message, partialSuccess: partial } = await response.json();
    return partial
      ? [status, Number(partial.rejectedSpans), partial.errorMessage]
      : code
        ? [status, code, message]
        : [status];
  }
  const bytes = await response.bytes();
  if (bytes.length === 0) return [status];
  const reader = new BinaryReader(bytes);
  if (status === 200) expect([reader.tag(), reader.uint32() + reader.pos]).toEqual([[1, 2], bytes.length]);
  const [first, number, second, text] = [reader.tag(), reader.int32(), reader.tag(), reader.string()];
  expect([...first, ...second]).toEqual([1, 0, 2, 2]);
  return [status, number, text];
}

describe.each(ENCODINGS)("an export in %s", (_, encode, headers) => {
  it("logs its model calls once, drops other spans, and counts the calls without content", async () => {
    const api = await loggingWorkspace();
    const usage = { "gen_ai.usage.input_tokens": 3, "gen_ai.usage.output_tokens": 4 };
    const params = {
      "gen_ai.request.temperature": 0.5,
      "gen_ai.request.seed": -7,
      "gen_ai.request.stop_sequences": ["."],
    };
    const call = span({ ...chat("Grüße 🙂", "你好"), ...usage, ...params });
    const others = [
      span({ "http.request.method": "GET" }),
      span({ "gen_ai.operation.name": "embeddings", "gen_ai.request.model": "e" }),
      span({ ...chat(), "gen_ai.operation.name": "invoke_agent" }),
      span(chat(), { status: { code: 2 } }),
    ];
    const bare = range(2).map(() => span({ "gen_ai.operation.name": "chat" }));
    const body = encode(exportOf([call, ...others, ...bare, call]));
    const remedy = expect.stringMatching(`^Span ${bare[0].spanId} and 1 more: .*CAPTURE_MESSAGE_CONTENT=span_only`);
    expect(await send(await api.as("application", ["inference"]), body, headers)).toEqual([200, 2, remedy]);
    expect(await send(api, encode(exportOf([call])), headers)).toEqual([200]);
    expect(await logsOf(api)).toEqual([
      {
        id: `${call.traceId}-${call.spanId}`,
        request_id: `${call.traceId}-${call.spanId}`,
        object: "assay.log",
        created_at: "2024-03-01T09:00:00.250Z",
        received_at: expect.any(String),
        project_id: "prj_default",
        tag: "shop",
        model: "gpt",
        conversation_id: call.traceId,
        usage: { input_tokens: 3, output_tokens: 4 },
        messages: [{ role: "user", content: "Grüße 🙂" }],
        tools: null,
        params: { temperature: 0.5, seed: -7, stop: ["."] },
        metadata: null,
        response: { role: "assistant", content: "你好" },
        finish_reason: "stop",
      },
    ]);
  });

  it("is refused with a Status, under a code that exporters do not retry", async () => {
    const api = await newWorkspace();
    const body = encode(exportOf([span(chat())]));
    expect(await send(client(), body, headers)).toEqual([401, 16, expect.stringContaining("Authorization")]);
    expect(await send(await api.as("ci", ["evals:read"]), body, headers)).toEqual([403, 7, expect.any(String)]);
    expect(await send(api, body, headers)).toEqual([409, 9, expect.stringContaining("request_logging")]);
    expect(await send(api, body, { ...headers, "x-assay-project": "prj_no" })).toEqual([404, 5, expect.any(String)]);
    expect(await storedText(api.id)).toBe("");
  });
});

it("takes an empty export, unknown fields, and JSON's other spellings", async () => {
  const api = await loggingWorkspace();
  expect([await send(api, "", PROTOBUF), await send(api, "{}", JSON_TYPE)]).toEqual([[200], [200]]);
  const call = span(chat(), {
    startTimeUnixNano: JSON.rawJSON("1709283600250000123"),
    future: {},
    status: null,
    events: [],
  });
  call.attributes.push({ key: "gen_ai.usage.input_tokens", value: { intValue: 3 } }, { key: "empty" });
  await send(api, JSON.stringify(exportOf([{ ...call, traceId: call.traceId.toUpperCase() }])), JSON_TYPE);
  expect(await logsOf(api)).toMatchObject([
    { conversation_id: call.traceId, created_at: "2024-03-01T09:00:00.250Z", usage: { input_tokens: 3 } },
  ]);
});

it("prefers the header's tag and the span's conversation", async () => {
  const api = await loggingWorkspace();
  const spans = [span({ ...chat(), "gen_ai.conversation.id": "a" }), span({ ...chat(), "session.id": 7 })];
  await api.post("/v1/traces", exportOf(spans), { "x-assay-tag": "billing" });
  expect(await logsOf(api)).toMatchObject(["7", "a"].map((conversation_id) => ({ conversation_id, tag: "billing" })));
});

it("stores each span once when exports race", async () => {
  const api = await loggingWorkspace();
  const body = toProtobuf(exportOf(range(5).map((index) => span(chat(`Ask ${index}`)))));
  expect(await Promise.all(range(4).map(() => send(api, body, PROTOBUF)))).toEqual(range(4).map(() => [200]));
  expect((await storedText(api.id)).match(/Ask \d/g)).toHaveLength(5);
});

it("asks for the export again when storage fails", async (context) => {
  const world = await newWorld(context, { logging: true });
  const body = toProtobuf(exportOf([span(chat())]));
  const mend = breakAll(world, ({ service, method }) => service === "r2" && method === "put");
  expect(await send(world.api, body, PROTOBUF)).toEqual([503, 14, expect.stringContaining("Retry")]);
  mend();
  expect(await send(world.api, body, PROTOBUF)).toEqual([200]);
  expect(await logsOf(world.api)).toHaveLength(1);
});

it("keeps content in the project's region, redacts it in a run, and erases it", async () => {
  const api = await loggingWorkspace();
  await api.create("/v1/projects", { id: "prj_eu", name: "EU", region: "eu" });
  const upstream = `echo-record-${unique()}`;
  await api.pin("next", upstream, { region: "eu" });
  await api.post("/v1/traces", exportOf([span(chat("Mail kim@example.com"))]), { "x-assay-project": "prj_eu" });
  const assertions = [{ type: "contains", value: "Mail" }];
  await runEval(api, { project_id: "prj_eu", baseline_model: "next", assertions });
  expect(await providerSaw(upstream)).toMatchObject([{ messages: [{ content: "Mail [EMAIL_1]" }] }]);
  expect(await storedText(api.id, [env.CONTENT_EU])).toContain("kim@");
  expect(await storedText(api.id, [env.CONTENT_GLOBAL, env.CONTENT_US])).not.toContain("kim@");
  await api.delete(`/v1/logs/${(await logsOf(api))[0].id}`);
  expect(await storedText(api.id)).not.toContain("kim@");
});

describe("a faulty export stores nothing", () => {
  const good = exportOf([span(chat())]);
  const wire = toProtobuf(good);
  const goodThen = (bytes) => Buffer.concat([wire, Buffer.from(bytes)]);
  const withSpan = (...fields) => goodThen(field(1, field(2, field(2, ...fields))));
  const withJsonSpan = (fields) => JSON.stringify(exportOf([span(chat()), { ...span({}), ...fields }]));
  const nested = () => range(100).reduce((inner) => field(5, field(1, inner)), "");
  const manyValues = () => span({ ...chat(), "gen_ai.tool.definitions": `[${"{},".repeat(100_000)}{}]` });
  const MALFORMED = [400, 3];
  const TOO_LARGE = [413, 8];

  it.for([
    ["cut short", () => goodThen(wire.subarray(0, -9)), PROTOBUF, MALFORMED, /not an OTLP export/],
    ["a field past its message", () => goodThen([10, 2, 18, 2, 18, 0]), PROTOBUF, MALFORMED, /past the end/],
    ["a wrong wire type", () => withSpan([[8, 1]]), PROTOBUF, MALFORMED, /traceId has the wrong wire type/],
    ["nested deeply", () => withSpan(field(9, field(2, nested()))), PROTOBUF, MALFORMED, /64 levels/],
    ["JSON as protobuf", () => JSON.stringify(good), PROTOBUF, MALFORMED, /not an OTLP export/],
    ["JSON cut short", () => JSON.stringify(good).slice(0, -1), JSON_TYPE, MALFORMED, /not valid JSON/],
    ["protobuf as JSON", () => wire, JSON_TYPE, MALFORMED, /application\/x-protobuf/],
    ["gzip that is not declared", () => gzipSync(wire), PROTOBUF, MALFORMED, /Content-Encoding: gzip/],
    ["snake case", () => '{"resource_spans": []}', JSON_TYPE, MALFORMED, /resourceSpans/],
    [
      "attributes as a map",
      () => withJsonSpan({ attributes: { a: 1 } }),
      JSON_TYPE,
      MALFORMED,
      /spans\[1\].attributes/,
    ],
    ["a bare value", () => withJsonSpan({ attributes: [{ key: "a", value: 1 }] }), JSON_TYPE, MALFORMED, /stringValue/],
    ["gzip cut short", () => gzipSync(wire).subarray(0, -4), { ...PROTOBUF, ...GZIP }, MALFORMED, /not valid gzip/],
    ["zstd", () => wire, { ...PROTOBUF, "content-encoding": "zstd" }, MALFORMED, /Use gzip/],
    ["over 16 MB", () => goodThen(Buffer.alloc(16 * MB)), PROTOBUF, TOO_LARGE, /16 MB.*BATCH_SIZE/],
    [
      "4 GB in gzip",
      () => Buffer.concat(Array(1024).fill(gzipSync(Buffer.alloc(4 * MB)))),
      { ...PROTOBUF, ...GZIP },
      TOO_LARGE,
      /unpacks to over 16 MB/,
    ],
    [
      "empty spans",
      () => field(1, field(2, Buffer.alloc(300_000, "1200", "hex"))),
      PROTOBUF,
      TOO_LARGE,
      /500,000 values/,
    ],
    ["empty messages", () => goodThen(Buffer.alloc(2 * MB, "0a00", "hex")), PROTOBUF, TOO_LARGE, /500,000 values/],
    [
      "values in attributes",
      () => toProtobuf(exportOf(range(3).map(manyValues))),
      PROTOBUF,
      TOO_LARGE,
      /500,000 values/,
    ],
  ])("%s", async ([, body, headers, codes, message]) => {
    const api = await loggingWorkspace();
    expect(await send(api, body(), headers)).toEqual([...codes, expect.stringMatching(message)]);
    expect(await storedText(api.id)).toBe("");
  });
});

it("takes or refuses an export with any byte damaged, and never fails", async () => {
  const api = await loggingWorkspace();
  const call = span(chat(), { traceId: "a".repeat(32), spanId: "b".repeat(16) });
  const wire = new Uint8Array(toProtobuf(exportOf([call])));
  const property = fc.asyncProperty(fc.nat(wire.length - 1), fc.nat(255), async (at, byte) => {
    expect([200, 400]).toContain((await send(api, wire.with(at, byte), PROTOBUF))[0]);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});
