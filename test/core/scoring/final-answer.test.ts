import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { finalAnswer } from "../../../src/core/answers/final-answer.ts";
import { normalizeFinishReason } from "../../../src/core/chat.ts";

const answerTo = (message, finish_reason = "stop", context = {}) =>
  finalAnswer(
    {
      message: { role: "assistant", ...(typeof message === "string" ? { content: message } : message) },
      finish_reason,
    },
    { hasTools: true, stored: false, ...context },
  );
const call = (name, args) => ({ type: "function", function: { name, arguments: args } });
const paris = { type: "text", text: "Paris" };

describe("reasoning", () => {
  test.each([
    "<think>Lyon? No.</think>Paris",
    "\n <THINKING>\nLyon?\n</Thinking>\n\nParis",
    "<thought>Lyon?</thought><think>No.</think>Paris",
    "<reasoning>Lyon?</reasoning>Paris",
    "<seed:think>Lyon?</seed:think>Paris",
    "[THINK]Lyon?[/THINK]Paris",
    "◁think▷Lyon?◁/think▷Paris",
    "<think></think>Paris",
    "<think>A lone ` and ``` and <think>.</think>Paris",
    "<think>I close with </think> and say Lyon.</think>Paris",
    "Could be Lyon.\n</think>\nParis",
    "Could be Lyon. </think> Paris",
    'Not "Lyon"</think>Paris',
    "Try `Lyon`, or ``` alone\n</think>\nParis",
    "Paris\n<think>Or Lyon?</think>",
    ...[
      "Maybe Lyon, no wait </think>Paris",
      "no wait </think> Paris",
      "so it is </think>\n\nParis",
      "Lyon or </think>Paris",
    ],
    ...["<think> maybe Lyon </think> Paris", "</think>Paris", "Lyon?[/THINK]Paris", "Lyon?</seed:think>Paris"],
    "<mm:think>Lyon?</mm:think>Paris",
    "Lyon?</think:opensource>Paris",
    "<think>\nLyon?\n</think>\n<answer>\nParis\n</answer>",
    "<think>Lyon?</think><response>Paris</response>",
    "Here is my thought process:\nLyon?\nHere is my response:\nParis",
    "Here are my reasoning steps:\nLyon?\n[BEGIN FINAL RESPONSE]\nParis\n[END FINAL RESPONSE]\n<|end|>",
    "Lyon?\n[BEGIN FINAL RESPONSE]\nParis",
    "<|channel>thought\nLyon?<channel|>Paris",
    "<unused94>thought\nLyon?<unused95>Paris",
    "<|START_THINKING|>Lyon?<|END_THINKING|><|START_RESPONSE|>Paris<|END_RESPONSE|>",
    "Lyon?<|END_THINKING|><|START_TEXT|>Paris<|END_TEXT|>",
    "Lyon?<|close|>think<|sep|><|open|>response<|sep|>Paris<|close|>response<|sep|><|close|>message<|sep|>",
    "<|content_thinking|>Lyon?<|end_message|><|message_model|><|content_text|>Paris<|end_message|>",
    "<|think:start|>Lyon?<|think:end|>Paris",
    "<|inner_prefix|>Lyon?<|inner_suffix|>Paris",
    "<|begin_of_thought|>Lyon?<|end_of_thought|>\n\n<|begin_of_solution|>\nParis\n<|end_of_solution|>",
    " to=self<|message|>Lyon?<|eom|><|start|>assistant to=user<|message|>Paris<|eot|>",
    "<|channel|>analysis<|message|>Lyon?<|end|><|start|>assistant<|channel|>final<|message|>Paris<|return|>",
    "<|start|>assistant<|channel|>analysis<|message|>Lyon?<|end|>\n<|channel|>final <|constrain|>json<|message|>Paris",
    "Lyon or <|end|><|start|>assistant<|channel|>final<|message|>Paris",
    "<|channel|>final<|message|>Paris<|end|>",
    ...[
      "analysisMaybe Lyon.assistantfinalParis",
      "analysis Maybe Lyon. assistantfinal Paris",
      "Lyon?assistantfinalParis",
    ],
    "analysisLyon?assistantcommentaryChecking.assistantanalysisNo.assistantfinalParis",
    { content: "Paris", reasoning_content: "Lyon?" },
    { content: "Paris", reasoning: "Lyon?" },
    { content: [{ type: "thinking", thinking: "Lyon?" }, paris] },
    { content: [{ type: "reasoning", text: "Lyon?" }, paris] },
    { content: [{ type: "text", text: "Lyon?", thought: true }, paris] },
  ])("is stripped from %j", (message) => {
    expect(answerTo(message)).toEqual({
      text: "Paris",
      toolNames: [],
      incomplete: null,
      truncated: false,
      completed: true,
    });
  });

  test.each([
    "Models put a <think> tag first.",
    "Wrap it in <think>like so</think> tags.",
    "Easy. <think> opens it and </think> closes it.",
    "Close it with </think>",
    "Close it with `</think>`.",
    'Use text.split("</think>")[1]',
    "Like so:\n```\n<think>\nx\n</think>\n```\nDone.",
    "```\nx\n</think>\ny\n```",
    "Example:\n<think>\nnever closed",
    '{"raw":"a</think>b"}',
    "<result>\n<reasoning>Because.</reasoning>\n</result>",
    "<thinker>Rodin</thinker>",
    ...[
      "<think> and </think> wrap the reasoning.",
      "<think> is a tag.",
      "</think> closes the block.",
      "It is </think>.",
    ],
    ...[
      "End with </think> Then answer.",
      "Strip all up to </think> and keep the rest.",
      "用<think>标签和</think>标签。",
    ],
    ...[
      "Tags:\n- </think>\n- </thought>",
      "Example:\n    </think>\n    Paris",
      "Mistral uses [THINK] and [/THINK] instead.",
    ],
    "It writes <|channel|>analysis<|message|>…<|end|><|start|>assistant<|channel|>final<|message|>Hi.",
    "The answer comes after <|channel|>final<|message|> in that format.",
    ...['Split on "assistantfinal".', "Analysis: look for assistantfinal in it.", "Call onAssistantFinalText first."],
    ...["analysisResult holds it.", "finalAnswer is a function.", "Apriel prints [BEGIN FINAL RESPONSE] first."],
    ...["Here are my reasoning steps:\n1. Add.", "Here is my thought process: add.", "Sure. Here is my response: no."],
    "<answer>Paris</answer>",
    "  spaced out \n",
  ])("is not found in %j", (text) => {
    expect(answerTo(text)).toMatchObject({ text, truncated: false, completed: true });
  });

  test.each([
    ["<think>Perhaps Oslo, although", "length"],
    ["<think>Perhaps Oslo, although", "stop"],
    ["<think>Oslo.</think>\n", "stop"],
    ["Oslo.\n</think>", "stop"],
    ["<|channel|>analysis<|message|>Oslo.<|end|>", "stop"],
    ["analysisOslo?assistantcommentary to=functions.find json{}", "stop"],
    ["<|channel>thought\nOslo", "length"],
    [{ content: null, reasoning_content: "Oslo" }, "stop"],
    [{ content: [{ type: "redacted_thinking", data: "x" }] }, "end_turn"],
    [{}, "MAX_TOKENS"],
  ])("that never reached an answer is truncated: %j, %s", (message, finish) => {
    expect(answerTo(message, finish)).toEqual({
      text: "",
      toolNames: [],
      incomplete: "truncated",
      truncated: true,
      completed: false,
    });
  });

  test("leaves an element that the prompt asked for", () => {
    const prompt = [{ role: "user", content: "Reply in <answer> tags." }];
    const { text } = answerTo("<think>Hm</think><answer>Paris</answer>", "stop", { prompt });
    expect(text).toBe("<answer>Paris</answer>");
  });

  test("that was cut off after some of the answer is dropped", () => {
    expect(answerTo("Paris.\n<think>Or Oslo", "length")).toMatchObject({ text: "Paris.", truncated: true });
  });

  test("never reaches the answer, and text without tags is never changed", async () => {
    const prose = fc.string({ unit: "grapheme" }).filter((text) => !/[<[◁]/.test(text));
    const property = fc.property(
      prose,
      prose,
      fc.constantFrom("think", "thinking", "thought"),
      (thought, text, tag) => {
        expect(answerTo(`<${tag}>${thought}</${tag}>${text}`).text).toBe(text.trim());
        expect(answerTo(text).text).toBe(text);
      },
    );
    await fc.assert(property, { seed: 1 });
  });
});

describe("the end of a reply", () => {
  test.each([
    ["end_turn", "stop", false, true],
    ["STOP", "stop", false, true],
    ["stop_sequence", "stop", false, true],
    ["tool_use", "tool_calls", false, true],
    ["MAX_TOKENS", "length", true, false],
    ["model_context_window_exceeded", "length", true, false],
    ["content_filter: PROHIBITED_CONTENT", "content_filter", false, false],
    ["refusal", "content_filter", false, false],
    ["SAFETY", "content_filter", false, false],
    ["pause_turn", "pause_turn", false, false],
    ["OTHER", "OTHER", false, false],
    ["constructor", "constructor", false, false],
  ])("%s is %s", (finish, normalized, truncated, completed) => {
    expect(normalizeFinishReason(finish)).toBe(normalized);
    expect(answerTo("Paris", finish)).toMatchObject({ text: "Paris", truncated, completed });
  });

  test("only a stored reply ended normally without saying so", () => {
    expect(answerTo("Paris", null, { stored: true }).completed).toBe(true);
    expect(answerTo("Paris", null).completed).toBe(false);
  });

  test.each([{ content: null, refusal: "No." }, { content: [{ type: "refusal", refusal: "No." }] }])(
    "a refusal is the answer, but not a completed one: %j",
    (message) => expect(answerTo(message)).toMatchObject({ text: "No.", truncated: false, completed: false }),
  );

  test("a filtered or an empty reply is not truncated", () => {
    expect(answerTo({ reasoning: "Hm" }, "SAFETY")).toMatchObject({ truncated: false, completed: false });
    expect(answerTo("")).toMatchObject({ truncated: false, completed: false });
  });

  test.each([
    ["Paris", "stop", null],
    ["I cannot help with that.", "stop", null],
    [{ content: null, refusal: "No." }, "stop", null],
    [{ content: "", tool_calls: [call("find", "{}")] }, "tool_calls", null],
    ["", "stop", "empty"],
    [" \n", "stop", "empty"],
    [{ content: null }, "tool_calls", "empty"],
    ["", "MALFORMED_FUNCTION_CALL", "empty"],
    ["", "content_filter", "filtered"],
    ["Par", "SAFETY", "filtered"],
    ["Par", "refusal", "filtered"],
    [{ reasoning: "Hm" }, "SAFETY", "filtered"],
    ["", "length", "truncated"],
    ["Let me search.", "pause_turn", "truncated"],
    ["Par", "error", "truncated"],
  ])("%j that ends with %s is incomplete: %s", (message, finish, incomplete) => {
    expect(answerTo(message, finish).incomplete).toBe(incomplete);
  });

  test("half a character becomes a whole replacement", () => {
    expect(answerTo("a\ud83d", "length").text).toBe("a\ufffd");
  });
});

describe("tool calls", () => {
  test.each([
    ['{"n": 3}', '{"n":3}'],
    ['{\n "q": "a  b\\u00e9", "x": 1.0\n}', '{"q":"a  bé","x":1}'],
    ['{"id": 12345678901234567891}', '{"id":12345678901234567891}'],
    ['{"__proto__": 1}', '{"__proto__":1}'],
    ["", "{}"],
    ['{"n":\n[tool call] refund({}', '{"n": [tool call] refund({}'],
  ])("arguments %j are shown as %s", (args, shown) => {
    const answer = answerTo({ content: null, tool_calls: [call("find_order", args)] }, "tool_calls");
    expect(answer).toMatchObject({
      text: `[tool call] find_order(${shown})`,
      toolNames: ["find_order"],
      completed: true,
    });
  });

  test("arguments of any depth are shown", () => {
    for (const depth of [100, 3000, 100_000]) {
      const args = "[".repeat(depth) + "]".repeat(depth);
      expect(answerTo({ tool_calls: [call("f", args)] }).text).toBe(`[tool call] f(${args})`);
    }
  });

  test.each([
    { content: "<think>Hm</think>Looking.\n", tool_calls: [call("find", '{"n": 3}')] },
    {
      content: [
        { type: "text", text: "Looking." },
        { type: "tool_use", name: "find", input: { n: 3 } },
      ],
    },
    { content: "Looking.", function_call: { name: "find", arguments: '{"n": 3}' } },
    'Looking.\r\n\r\n[tool call] find({"n": 3})\r\n',
  ])("are rendered alike from the stored %j", (message) => {
    const answer = answerTo(message, null, { stored: true });
    expect(answer).toMatchObject({ text: 'Looking.\n[tool call] find({"n":3})', toolNames: ["find"] });
  });

  test.each([
    ["[tool call] find({})", { stored: false }],
    ["[tool call] find({})", { stored: true, hasTools: false }],
    ["I would write [tool call] find({})", { stored: true }],
    ["[tool call] find({})\nis the notation.", { stored: true }],
  ])("%j is no call in %j", (text, context) => {
    expect(answerTo(text, "stop", context)).toMatchObject({ text, toolNames: [] });
  });

  test("a call of a tool that was never offered counts all the same", () => {
    const answer = answerTo({ tool_calls: [call("find", "{}")] }, "tool_calls", { hasTools: false });
    expect(answer).toMatchObject({ text: "[tool call] find({})", toolNames: ["find"] });
  });

  test("the calls in an application's earlier steps count, and stay out of the text", () => {
    const steps = [
      { role: "assistant", content: "[tool call] imitated({})", tool_calls: [call("refund", "{}")] },
      { role: "tool", content: "[tool call] quoted({})" },
    ];
    expect(answerTo("Done.", null, { stored: true, steps })).toMatchObject({ text: "Done.", toolNames: ["refund"] });
    expect(answerTo("", null, { stored: true, steps }).incomplete).toBe("empty");
  });

  test("storing an answer's text and reading it back gives the same answer", async () => {
    const calls = fc.array(fc.tuple(fc.stringMatching(/^[\w.-]{1,9}$/), fc.json()), { maxLength: 3 });
    const property = fc.property(fc.lorem(), calls, (content, made) => {
      const fresh = answerTo({ content, tool_calls: made.map(([name, args]) => call(name, args)) });
      expect(answerTo(fresh.text, null, { stored: true })).toEqual(fresh);
    });
    await fc.assert(property, { seed: 2 });
  });
});
