import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Redactor } from "../../src/core/privacy/redactor.ts";

const user = (content) => ({ role: "user", content });
const calling = (args) => ({ role: "assistant", tool_calls: [{ id: "c", function: { name: "f", arguments: args } }] });
const argumentsOf = (message) => message.tool_calls[0].function.arguments;

const QUOTED_TERM = 'Al "Ace" \\ Ng';
const TERMS = ["Falcon", QUOTED_TERM, "山田"];
const KEY = ["BEGIN", "END"].map((word) => `-----${word} PRIVATE KEY-----`).join("\nMIIBVgIBADANBgkqhkiG\n");

function redact(text, terms = TERMS) {
  const redactor = new Redactor(terms);
  return { redactor, sent: redactor.redactMessages([user(text)])[0].content };
}

function streamed(restorer, text, sizes) {
  let restored = "";
  for (let at = 0, turn = 0; at < text.length; turn++) {
    const size = sizes[turn % sizes.length];
    restored += restorer.push(text.slice(at, at + size));
    at += size;
  }
  return restored + restorer.flush();
}

describe("redacting", () => {
  it("gives a value one placeholder in every kind of field, and leaves its input unchanged", () => {
    const conversation = (a, b) => [
      { role: "system", content: `Serve ${a}` },
      user([{ type: "text", text: `${b}, not ${a}` }]),
      { ...calling(`{"to": "${b}"}`), refusal: a, reasoning_content: b, note: { any: [a] } },
      { role: "tool", tool_call_id: "c", content: `{"sent":["${b}"]}` },
    ];
    const messages = conversation("a@example.com", "b@example.com");
    expect(new Redactor([]).redactMessages(messages)).toEqual(conversation("[EMAIL_1]", "[EMAIL_2]"));
    expect(messages).toEqual(conversation("a@example.com", "b@example.com"));
  });

  it("leaves structure, media and signatures as they are", () => {
    const messages = [
      user([{ type: "image_url", image_url: { url: "data:image/png;base64,AA+user/AA" } }]),
      { ...calling("{}"), reasoning_details: [{ type: "text", signature: "a/user+b" }] },
      { role: "tool", name: "f", tool_call_id: "c", content: null },
    ];
    const redactor = new Redactor(["user", "text", "f", "c"]);
    expect(redactor.redactMessages(messages)).toEqual(messages);
    expect(redactor.redactedAnything).toBe(false);
  });

  it("redacts data that only borrows the name of a structural field, with its keys and numbers", () => {
    const message = (email, card) => ({
      role: "user",
      content: [
        { type: "document", source: { type: "text", data: email } },
        { type: "tool_use", id: "c", input: { name: email, url: email } },
      ],
      metadata: { id: email, [email]: true, card },
    });
    expect(new Redactor([]).redactMessages([message("a@example.com", 4111111111111111)])).toEqual([
      message("[EMAIL_1]", "[CARD_1]"),
    ]);
  });

  it("redacts a schema's sample values at any depth, and its unknown keywords", () => {
    const tool = (email) => {
      const named = { type: "object", default: { name: email }, example: email, "x-note": email, required: ["falcon"] };
      const properties = { type: named, default: named, properties: { items: named } };
      const parameters = { $comment: email, examples: [{ falcon: email }], properties, $ref: "#/$defs/falcon" };
      return { type: "function", function: { name: "f", parameters } };
    };
    const { tools } = new Redactor(["falcon", "object"]).redactPrompt([], [tool("a@example.com")]);
    expect(tools).toEqual([tool("[EMAIL_1]")]);
  });

  it("redacts a speaker's name into one that providers accept", () => {
    const [message] = new Redactor(TERMS).redactMessages([{ ...user("I am Falcon"), name: "Falcon_2" }]);
    expect(message).toEqual({ ...user("I am [TERM_1]"), name: "TERM_1_2" });
  });

  it("redacts tools' descriptions and values, but no names", () => {
    const tool = (term, email) => {
      const parameters = { properties: { falcon: { enum: [email] } }, required: ["falcon"] };
      return { type: "function", function: { name: "falcon", description: `For ${term}, as [EMAIL_2]`, parameters } };
    };
    const prompt = new Redactor(TERMS).redactPrompt(
      [user("[EMAIL_1] a@example.com")],
      [tool("Falcon", "a@example.com")],
    );
    expect(prompt).toEqual({ messages: [user("[EMAIL_1] [EMAIL_3]")], tools: [tool("[TERM_1]", "[EMAIL_3]")] });
  });

  it.each([
    ['{"to": "a\\u0040example.com", "n": 12345678901234567890}', '{"to": "[EMAIL_1]", "n": 12345678901234567890}'],
    ['{"body":"Hi\\n415-555-0132\\nBye"}', '{"body":"Hi\\n[PHONE_1]\\nBye"}'],
    ['{"card":4111111111111111,"phone":4155550132}', '{"card":"[CARD_1]","phone":"[PHONE_1]"}'],
    ['{"json":"{\\"a\\":\\"x\\\\na@example.com\\"}"}', '{"json":"{\\"a\\":\\"x\\\\n[EMAIL_1]\\"}"}'],
    ['{"a@example.com":"\\u5c71\\u7530"}', '{"[EMAIL_1]":"[TERM_1]"}'],
    [JSON.stringify(KEY.split("\n")), '["[SECRET_1]","[SECRET_2]","[SECRET_3]"]'],
    ['{"cut":"a@example.com', '{"cut":"[EMAIL_1]'],
  ])("keeps the JSON of %s", (args, expected) => {
    expect(argumentsOf(new Redactor(TERMS).redactMessages([calling(args)])[0])).toBe(expected);
  });

  it("keeps JSON valid when a term looks like its syntax", () => {
    expect(redact('{"a":true,"b":-1.25,"c":"\\n"}', ["true", "25", '":', "n"]).sent).toBe(
      '{"a":true,"b":"[TERM_1]","c":"\\n"}',
    );
  });

  it("neither issues nor restores a look-alike, even one that comes later or escaped", () => {
    const redactor = new Redactor([]);
    const [first] = redactor.redactMessages([user("a@example.com"), user("[EMAIL_1]"), calling('"[\\u0045MAIL_2]"')]);
    expect(first.content).toBe("[EMAIL_3]");
    expect(redactor.restoreMessage(user("[EMAIL_1] [EMAIL_3] [EMAIL_4]")).content).toBe(
      "[EMAIL_1] a@example.com [EMAIL_4]",
    );
  });
});

describe("restoring", () => {
  it("reaches content, refusals, reasoning and arguments", () => {
    const answer = (to) => ({ ...calling(`{"to":"${to}"}`), content: to, refusal: to, reasoning: to });
    expect(redact("a@example.com").redactor.restoreMessage(answer("[EMAIL_1]"))).toEqual(answer("a@example.com"));
  });

  it.each([
    ['{"a": ["x\\"", "%"]}', true],
    ['Here:\n```json\n{"a": "%"}\n```', true],
    ['"%"', true],
    ['[1] He said: "%"', false],
    ['{"a": "b"} is for %', false],
  ])("escapes a value in %j: %s", (answer, isEscaped) => {
    const { redactor, sent } = redact(QUOTED_TERM);
    const value = isEscaped ? JSON.stringify(QUOTED_TERM).slice(1, -1) : QUOTED_TERM;
    expect(redactor.restoreMessage(user(answer.replace("%", sent))).content).toBe(answer.replace("%", value));
  });

  it("holds back only what may become one of its placeholders", () => {
    const restorer = redact("a@example.com").redactor.textRestorer();
    const chunks = ["See [1", "] [PH", "ONE [EM", "AIL_1", "] [EMAIL_2", " ["];
    expect(chunks.map((chunk) => restorer.push(chunk))).toEqual([
      "See [1",
      "] [PH",
      "ONE ",
      "",
      "a@example.com [EMAIL_2",
      " ",
    ]);
    expect(restorer.flush()).toBe("[");
  });
});

describe("for any text and any chunking", () => {
  const values = ["a@example.com", "+44 20 7946 0958", "4111 1111 1111 1111", "123-45-6789", "Falcon", "山田"];
  const debris = ["[EMAIL_1]", "[TERM_", "1]", "[", "]", "{", '"', "\\", "\\n", "\\u0040", "$&", " ", "\n", ":", "🙂"];
  const texts = (...more) =>
    fc.array(fc.oneof(fc.constantFrom(...values, ...debris, ...more), fc.string())).map((parts) => parts.join(""));
  const chunkSizes = fc.array(fc.integer({ min: 1, max: 12 }), { minLength: 1 });
  const options = { seed: 1, numRuns: 500 };

  it("restoring undoes redacting", () => {
    const property = fc.property(texts(), chunkSizes, (text, sizes) => {
      const { redactor, sent } = redact(text);
      expect(streamed(redactor.textRestorer(), sent, sizes)).toBe(text);
      expect(redactor.restoreMessage(user(sent)).content).toBe(text);
    });
    fc.assert(property, options);
  });

  it("JSON stays JSON, and comes back with the same values", () => {
    const text = texts(KEY, ` ${QUOTED_TERM} `);
    const json = fc.dictionary(text, fc.oneof(text, fc.array(text), fc.nat(9999)), { maxKeys: 4 });
    const property = fc.property(json, chunkSizes, (value, sizes) => {
      const { redactor, sent } = redact(JSON.stringify(value));
      expect(Object.keys(JSON.parse(sent))).toHaveLength(Object.keys(value).length);
      expect(streamed(redactor.textRestorer(), sent, sizes)).toBe(JSON.stringify(value));
    });
    fc.assert(property, options);
  });

  it("no value that stands on its own line is sent", () => {
    const lines = fc.tuple(texts(), fc.constantFrom(...values), texts());
    const property = fc.property(lines, fc.boolean(), ([before, value, after], asJson) => {
      const text = `${before}\n${value}\n${after}`;
      const { sent } = redact(asJson ? JSON.stringify({ text }) : text);
      expect(asJson ? JSON.parse(sent).text : sent).not.toContain(`\n${value}\n`);
    });
    fc.assert(property, options);
  });
});

it("passes over only a system prompt in which it found nothing before", () => {
  const clean = new Map();
  const [plain, personal] = ["Be brief.", "Write to ann@example.com."];
  const messages = [
    { role: "system", content: plain },
    { role: "system", content: personal },
    { role: "system", content: plain, note: "ann@example.com" },
  ];
  for (const _ of ["first call", "second call"]) {
    expect(new Redactor([], clean).redactMessages(messages)).toEqual([
      { role: "system", content: plain },
      { role: "system", content: "Write to [EMAIL_1]." },
      { role: "system", content: plain, note: "[EMAIL_1]" },
    ]);
  }
  expect([...clean.keys()]).toEqual([plain]);
});
