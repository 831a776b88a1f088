import OpenAI from "openai";
import { expect, onTestFinished, test } from "vitest";
import { answer, raw, writesWell } from "../../src/simulator/marks.ts";
import { say } from "../../src/simulator/models.ts";
import { startProvider } from "../../src/simulator/provider.ts";

async function simulator(options?) {
  const provider = await startProvider(options);
  onTestFinished(provider.close);
  const { completions } = new OpenAI({ baseURL: provider.url, apiKey: "none", maxRetries: 0 }).chat;
  const request = (model, content) => ({ model, messages: [{ role: "user", content }] });
  const ask = async (model, content) => (await completions.create(request(model, content))).choices[0].message.content;
  return { ...provider, ask, stream: (model, content) => completions.stream(request(model, content)) };
}

const share = (flags) => flags.filter(Boolean).length / flags.length;
const keys = Array.from({ length: 300 }, (_, index) => `case ${index}`);

test("writers and judges are as good as their names say", async () => {
  const { ask } = await simulator();
  const written = await Promise.all(keys.map(async (key) => (await ask("writer-p80", key)).includes("[[good:")));
  expect(written).toEqual(keys.map((key) => writesWell(80, key)));
  expect(share(written)).toBeCloseTo(0.8, 1);

  const passes = async (text) => JSON.parse(await ask("judge-tpr90-tnr70", text)).verdict === "pass";
  expect(share(await Promise.all(keys.map((key) => passes(answer(true, key)))))).toBeCloseTo(0.9, 1);
  expect(share(await Promise.all(keys.map((key) => passes(answer(false, key)))))).toBeCloseTo(0.3, 1);
});

test("OpenAI's SDK reassembles a scripted stream", async () => {
  const call = { id: "call_1", type: "function", function: { name: "find", arguments: "{}" } };
  const scripted = { message: { content: "four😀 and more", tool_calls: [call] }, finish_reason: "tool_calls" };
  const { stream } = await simulator();
  const { choices } = await stream("script-ms1", raw(JSON.stringify(scripted))).finalChatCompletion();
  expect(choices[0]).toMatchObject(scripted);
});

test("a flaky model fails only the first try, and a spent one every try", async () => {
  const { ask, stats } = await simulator();
  await expect(ask("echo-flaky100", "hello")).rejects.toThrow();
  expect(await ask("echo-flaky100", "hello")).toBe("hello");
  expect(stats["echo-flaky100"].calls).toBe(2);
  await expect(ask("echo-broke", "hello")).rejects.toMatchObject({ status: 429, code: "insufficient_quota" });
});

test("another function can decide the replies", async () => {
  const { ask, seen } = await simulator({ reply: (model, texts) => say(`${model} heard ${texts[0]}`) });
  expect(await ask("desk-record", "hello")).toBe("desk-record heard hello");
  expect(seen).toHaveLength(1);
});
