import { describe, expect, it } from "vitest";
import { Redactor } from "../../src/core/privacy/redactor.ts";
import { redactRequest, withoutSignedReasoning } from "../../src/gateway/request.ts";

const CARD = 4111111111111111;
const redact = (request, terms: string[] = []) => redactRequest(new Redactor(terms), { messages: [], ...request });

describe.each([
  [
    "a tool",
    (parameters, terms?) =>
      redact({ tools: [{ type: "function", function: { name: "f", parameters } }] }, terms).tools[0].function
        .parameters,
  ],
  [
    "a response format",
    (schema, terms?) =>
      redact({ params: { response_format: { type: "json_schema", json_schema: { name: "o", schema } } } }, terms).params
        .response_format.json_schema.schema,
  ],
])("the schema of %s", (_, sent) => {
  it("loses the numbers, keys and labelled values of its samples", () => {
    const schema = (card, phone, password, email) => ({
      properties: {
        n: { default: card, "x-sample": card },
        phone: { anyOf: [{ default: phone }], items: { examples: [phone] }, properties: { home: { const: phone } } },
        password: { type: "string", default: password },
        to: { default: { [email]: "x", phone } },
      },
    });
    expect(sent(schema(CARD, "4155550132", "hunter2Xy99z", "key@example.com"))).toEqual(
      schema("[CARD_1]", "[PHONE_1]", "[SECRET_1]", "[EMAIL_1]"),
    );
  });

  it("can still be met when a number among its choices is redacted", () => {
    expect(sent({ anyOf: [[CARD], [CARD, 0]].map((choices) => ({ type: "integer", enum: choices })) }).anyOf).toEqual([
      { type: "string", enum: ["[CARD_1]"] },
      { type: ["integer", "string"], enum: ["[CARD_1]", 0] },
    ]);
  });

  it("keeps its names, patterns, bounds and harmless samples", () => {
    const properties = {
      max_price: { type: "integer", enum: [1, 2], default: 1 },
      ssn: { type: "string", pattern: "^123-45-6789$" },
      phone: { type: "integer", minimum: 1000000000, maximum: 9999999999 },
      order_id: { default: "4155550132" },
    };
    const schema = { type: "object", properties, required: ["max_price"], examples: [{ max_price: 2 }] };
    expect(sent(schema, ["Max"])).toEqual(schema);
  });
});

describe("a message", () => {
  it("has its unknown fields redacted, each under its name", () => {
    const message = (card, phone, password) => ({ role: "user", card, phone, password, fax: [phone], turn: 3 });
    expect(redact({ messages: [message(CARD, "4155550132", "hunter2Xy99z")] }).messages).toEqual([
      message("[CARD_1]", "[PHONE_1]", "[SECRET_1]"),
    ]);
  });

  it("keeps a file's presigned link", () => {
    const file_url = `https://files.example.com/a.pdf?X-Amz-Credential=AKIA${"Z7Q3".repeat(4)}%2F20260101`;
    const messages = [{ role: "user", content: [{ type: "file", file: { file_url } }] }];
    expect(redact({ messages }).messages).toEqual(messages);
  });

  it("is replayed without Gemini's signatures", () => {
    const signed = { extra_content: { google: { thought_signature: "signed" } } };
    const call = { id: "c", function: { name: "f", arguments: "{}" } };
    expect(withoutSignedReasoning([{ role: "assistant", ...signed, tool_calls: [{ ...call, ...signed }] }])).toEqual([
      { role: "assistant", tool_calls: [call] },
    ]);
  });
});

describe("parameters", () => {
  it("keep known names and settings that match a term", () => {
    const tools = [{ type: "function", function: { name: "max" } }];
    const params = {
      ...{ reasoning_effort: "max", max_tool_calls: 2, max_output_tokens: 20, seed: CARD },
      ...{ output_config: { effort: "max" }, thinking: { type: "enabled", budget_tokens: 2000 } },
      tool_choice: { type: "allowed_tools", allowed_tools: { mode: "auto", tools } },
    };
    expect(redact({ params }, ["Max", "budget", "enabled"]).params).toEqual(params);
  });

  it("lose a term anywhere else, and still belong to the caller's API", () => {
    const request = (term) => ({
      params: { user: term, stop: term, [`${term}_id`]: 1, reasoning: { note: term }, extra: { effort: term } },
      native: { api: "responses", names: new Set([`${term}_id`]) },
    });
    expect(redact(request("max"), ["Max"])).toEqual({ messages: [], ...request("[TERM_1]") });
  });
});
