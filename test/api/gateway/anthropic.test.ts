import { describe, expect, it } from "vitest";
import { newWorkspace } from "../../support/api.ts";
import { anthropicClient, events, openaiClient, pinScript, UPSTREAMS, user } from "../../support/gateway.ts";

// What is particular to Anthropic's API, as a provider's and as a caller's.

const api = await newWorkspace();
const sdk = anthropicClient(api).messages;
const openai = openaiClient(api);
const base = { model: "m", max_tokens: 99 };
const PROMPT = user("I am pat@example.com");

const thought = (thinking, signature = "signed") => ({ type: "thinking", thinking, signature });
const use = (id) => ({ type: "tool_use", id, name: "f", input: {} });
const claude = (content, ending = {}) =>
  pinScript(api, "m", events({ type: "message", content, stop_reason: "end_turn", ...ending }), UPSTREAMS.anthropic);
const ask = (fields = {}) => api.post("/v1/messages", { ...base, messages: PROMPT, ...fields });

/** Each asks, and sends the reply back. */
const ROUND_TRIPS = {
  async messages(stream) {
    const request = { ...base, messages: PROMPT };
    const { content } = await (stream ? sdk.stream(request).finalMessage() : sdk.create(request));
    await sdk.create({ ...base, messages: [...PROMPT, { role: "assistant", content }] });
    return content;
  },
  async responses(stream) {
    const request = { model: "m", input: PROMPT };
    const { responses } = openai;
    const { output } = await (stream ? responses.stream(request).finalResponse() : responses.create(request));
    await responses.create({ model: "m", input: [...PROMPT, ...output] });
  },
  async chat() {
    const { choices } = await openai.chat.completions.create({ model: "m", messages: PROMPT });
    await openai.chat.completions.create({ model: "m", messages: [...PROMPT, choices[0].message] });
  },
};

describe("signed thinking", () => {
  describe.each([
    ["messages", false],
    ["messages", true],
    ["responses", false],
    ["responses", true],
    ["chat", false],
  ])("through %s, with stream: %s", (name, stream) => {
    it.each(["I should mail support@acme.com about [EMAIL_1]", "EMAIL_1 is the user"])(
      "goes back as written: %s",
      async (reasoning) => {
        const server = await pinScript(api, "m", { reasoning, text: "OK" }, UPSTREAMS.anthropic);
        await ROUND_TRIPS[name](stream);
        expect((await server.last()).body.messages).toEqual([
          ...user([{ type: "text", text: "I am [EMAIL_1]" }]),
          { role: "assistant", content: [thought(reasoning), { type: "text", text: "OK" }] },
        ]);
      },
    );

    it("keeps its place among the calls", async () => {
      const content = [thought("a"), { type: "text", text: "t" }, thought("b"), use("x"), thought("c"), use("y")];
      const blocks = content.flatMap((content_block, index) => [
        { type: "content_block_start", index, content_block },
        { type: "content_block_stop", index },
      ]);
      const script = events(...blocks, { type: "message_delta", delta: { stop_reason: "tool_use" } });
      const server = await pinScript(api, "m", script, UPSTREAMS.anthropic);
      const shown = await ROUND_TRIPS[name](stream);
      if (name === "messages") expect(shown).toEqual(content);
      expect((await server.last()).body.messages[1].content).toEqual(content);
    });
  });

  it("is shown restored, and lets no text of the caller's past redaction", async () => {
    const server = await claude([thought("Mail support@acme.com about [EMAIL_1]")]);
    const [{ thinking, signature }] = (await ask()).body.content;
    expect(thinking).toBe("Mail support@acme.com about pat@example.com");
    async function sent(word, headers = {}) {
      const messages = [...PROMPT, { role: "assistant", content: [thought("kim@example.com", word)] }];
      await anthropicClient(api, headers).messages.create({ ...base, messages });
      return (await server.last()).body.messages[1].content;
    }
    expect(await sent(signature)).toEqual([thought("Mail support@acme.com about [EMAIL_1]")]);

    const edited = signature.split(".").with(1, Buffer.from("kim@example.com").toString("base64url")).join(".");
    const { id } = await api.create("/v1/projects", { name: "Other" });
    expect(await sent(edited)).toEqual([thought("[EMAIL_2]")]);
    expect(await sent("signed")).toEqual([thought("[EMAIL_2]")]);
    expect(await sent(signature, { "X-Assay-Project": id })).toEqual([thought("[EMAIL_2]")]);
  });

  it("goes back as written when the prompt held nothing to redact", async () => {
    const server = await pinScript(api, "m", { reasoning: "Try support@acme.com" }, UPSTREAMS.anthropic);
    const { content } = await sdk.stream({ ...base, messages: user("Hi") }).finalMessage();
    await ask({ messages: [...user("Hi"), { role: "assistant", content }] });
    expect((await server.last()).body.messages[1].content).toEqual([thought("Try support@acme.com")]);
  });
});

describe("/v1/messages", () => {
  it("restores the stop sequence", async () => {
    await claude([], { stop_reason: "stop_sequence", stop_sequence: "[EMAIL_1]" });
    expect((await ask({ stop_sequences: ["pat@example.com"] })).body.stop_sequence).toBe("pat@example.com");
  });

  it.each([
    ["gemini", "MALFORMED_FUNCTION_CALL", /ended with MALFORMED_FUNCTION_CALL/],
    ["openai", "tool_calls", /made none/],
  ])("fails a reply from %s that ends with %s and no call", async (upstream, finish, cause) => {
    await pinScript(api, "m", { text: "So", finish }, UPSTREAMS[upstream]);
    const { status, body } = await ask();
    expect([status, body.error.message]).toEqual([502, expect.stringMatching(cause)]);
    await expect(sdk.stream({ ...base, messages: PROMPT }).finalMessage()).rejects.toThrow(cause);
  });

  it("has OpenAI enforce a schema, unless OpenAI would refuse it under strict", async () => {
    const server = await pinScript(api, "m", { text: "{}" }, UPSTREAMS.responses);
    const object = (a, required) => ({ type: "object", properties: { a }, required, additionalProperties: false });
    async function strictFor(required) {
      const schema = object({ type: "array", items: object({ type: "string" }, required) }, ["a"]);
      await ask({ output_config: { format: { type: "json_schema", schema } } });
      return (await server.last()).body.text.format.strict;
    }
    expect([await strictFor(["a"]), await strictFor([])]).toEqual([true, undefined]);
  });
});

describe("Anthropic is sent", () => {
  it("a text file as a document", async () => {
    const server = await claude([]);
    const file = { file_data: `data:text/plain;base64,${Buffer.from("Grüße").toString("base64")}` };
    await api.post("/v1/chat/completions", { model: "m", messages: user([{ type: "file", file }]) });
    expect((await server.last()).body.messages).toEqual(
      user([{ type: "document", source: { type: "text", media_type: "text/plain", data: "Grüße" } }]),
    );
  });

  it("a top-level system, before the system messages", async () => {
    const server = await claude([]);
    const messages = [{ role: "system", content: "Be brief." }, ...PROMPT];
    const chat = (system) => api.post("/v1/chat/completions", { model: "m", system, messages });
    await chat("Serve pat@example.com.");
    expect((await server.last()).body.system).toBe("Serve [EMAIL_1].\n\nBe brief.");
    expect((await chat(5)).status).toBe(400);
  });
});
