import { replyByMarks } from "../marked-replies.ts";
import { uniform } from "../marks.ts";
import { type Reply, say } from "../openai-wire.ts";
import { startProvider } from "../provider.ts";
import { AGENTS, answer, brokenRule, isDeskAnswer } from "./desk.ts";

export const JUDGE = "simulated-judge";
export const DESK_MODELS = [...AGENTS, JUDGE];

/** The judge is lenient: it passes nearly every right answer, and most wrong ones too. */
const CHANCE_OF_A_PASS = { right: 0.98, wrong: 0.6 };

/** The answers in a judge's prompt: one to grade, or two to compare. */
const ANSWER_SECTION = /^<<(\w+) answer(?: [AB])?>>\n(.*?)\n(?=<<\1 )/gms;

/**
 * Starts the simulated model server with the support desk's models. A new address voids a judge's calibration, so it
 * takes the port of `earlierUrl` if that is free.
 */
export function startDeskModels(earlierUrl?: string | null) {
  const port = earlierUrl ? Number(new URL(earlierUrl).port) : 0;
  return startProvider({ port, reply }).catch(() => startProvider({ reply }));
}

function reply(model: string, texts: string[]): Reply {
  const last = texts.at(-1) ?? "";
  if (model === JUDGE) return say(JSON.stringify(judge(last)));
  const agent = AGENTS.find((name) => name === model);
  return agent ? say(answer(agent, last)) : replyByMarks(model, texts);
}

function judge(prompt: string): { reason: string; verdict: string } {
  const [first, second] = Array.from(prompt.matchAll(ANSWER_SECTION), ([, , text = ""]) => grade(text));
  if (!first) return { reason: "There is no answer to grade.", verdict: "fail" };
  if (!second) return first;
  if (first.verdict === second.verdict) return { reason: "Neither answer is clearly better.", verdict: "tie" };
  return first.verdict === "pass" ? { reason: second.reason, verdict: "A" } : { reason: first.reason, verdict: "B" };
}

function grade(text: string) {
  // A real model must never pass a gate on a made-up verdict.
  if (!isDeskAnswer(text)) return { reason: "This simulated judge can grade only simulated answers.", verdict: "fail" };
  const rule = brokenRule(text);
  if (uniform(`verdict ${text}`) < CHANCE_OF_A_PASS[rule ? "wrong" : "right"]) {
    return { reason: "The answer is friendly and gives the customer a clear next step.", verdict: "pass" };
  }
  return { reason: rule ? `It breaks the policy: ${rule}` : "The answer could be warmer.", verdict: "fail" };
}
