import { contractReply } from "./contracts.ts";
import { answer, marksIn, rawText, uniform, writesWell } from "./marks.ts";

export interface Reply {
  message: { content?: string | null; tool_calls?: object[]; [field: string]: unknown };
  finish_reason: string | null;
}

/** Decides what a model says. `texts` holds the text of each message. */
export type Replier = (model: string, texts: string[]) => Reply;

/** A reply of plain text that ends normally. */
export function say(content: string): Reply {
  return { message: { content }, finish_reason: "stop" };
}

/** What a model's name asks for: `judge-tpr90-skew` has the family `judge` and the options `{tpr: 90, skew: 1}`. */
export interface ModelName {
  family: string;
  options: Partial<Record<string, number>>;
}

const parsed = new Map<string, ModelName>();

export function parseModelName(model: string): ModelName {
  let name = parsed.get(model);
  if (!name) {
    const options = Array.from(model.matchAll(/-([a-z]+)(\d*)/g), ([, option, digits]) => [
      option,
      Number(digits || 1),
    ]);
    name = { family: model.replace(/-.*/s, ""), options: Object.fromEntries(options.reverse()) };
    parsed.set(model, name);
  }
  return name;
}

/** The models of README.md in this folder, whose replies depend only on the request. */
export function replyByMarks(model: string, texts: string[]): Reply {
  const { family, options } = parseModelName(model);
  if (family === "writer") return write(options.p ?? 0, texts.at(-1) ?? "");
  const all = texts.join("\n");
  if (family === "judge") return judge(all, options.tpr ?? 0, options.tnr ?? 0);
  if (family === "ranker") return verdict(options.first ? "A" : rank(all));
  const mark = family === "script" ? marksIn(all).at(-1) : undefined;
  return mark?.kind === "raw" ? JSON.parse(rawText(mark.value)) : say(contractReply(model, all) ?? all);
}

function write(percent: number, prompt: string): Reply {
  return say(answer(writesWell(percent, prompt), `${percent} ${prompt}`));
}

function judge(text: string, tpr: number, tnr: number): Reply {
  const mark = marksIn(text).at(-1);
  if (mark?.kind === "raw") return say(rawText(mark.value));
  if (mark?.kind === "say") return verdict(mark.value);
  const isGood = mark?.kind === "good";
  const isRight = uniform(`judge ${mark?.value}`) < (isGood ? tpr : tnr) / 100;
  return verdict(isGood === isRight ? "pass" : "fail");
}

function rank(text: string): string {
  const [a, b] = marksIn(text).slice(-2);
  if (a?.kind === b?.kind) return "tie";
  return a?.kind === "good" ? "A" : "B";
}

function verdict(value: string): Reply {
  return say(JSON.stringify({ reason: "Simulated.", verdict: value, pass: value === "pass" }));
}
