import type { Message, Reply } from "../chat/schema.ts";
import { messageText } from "../chat/text.ts";
import { Verdict } from "../run/criterion.ts";
import { PairVerdict } from "../run/lineage.ts";
import { isJsonObject, parseJson } from "./answer-json.ts";
import { finalAnswer } from "./final-answer.ts";
import { afterLeadingReasoning } from "./reasoning.ts";
import { lastVerdictObject } from "./verdict-object.ts";

interface Judgement<V> {
  verdict: V;
  reason: string | null;
}

/** Loose on purpose: a broken object or a line of prose never gives a verdict, but it can dispute one. */
const VERDICT_CLAIM = /verdict("\s?:|[\s"'*\\]{0,8}(?::|=|is\b))[\s"'*\\]{0,16}([a-z]+)/gi;

function named<V extends string>(word: unknown, verdicts: V[]): V | undefined {
  const spelling = typeof word === "string" ? word.trim().toLowerCase() : null;
  return verdicts.find((verdict) => verdict.toLowerCase() === spelling);
}

function isDisputed<V extends string>(text: string, verdict: V, verdicts: V[]): boolean {
  for (const [, link, word] of text.matchAll(VERDICT_CLAIM)) {
    const claimed = named(word, verdicts);
    // In prose any word may follow "verdict". In a JSON field even "unsure" disagrees.
    if (claimed !== verdict && (claimed || link?.startsWith('"'))) return true;
  }
  return false;
}

function wasShown(object: string, sent: Message[]): boolean {
  const squeeze = (text: string) => text.replace(/\s+/g, "");
  return sent.some((message) => message.role === "user" && squeeze(messageText(message)).includes(squeeze(object)));
}

function readJudgement<V extends string>(reply: Reply, sent: Message[], verdicts: V[]): Judgement<V> | null {
  const { text, completed } = finalAnswer(reply, { hasTools: false, stored: true });
  // A reply that was cut off may have been about to overturn what it had said, or quoted, so far.
  const object = completed ? lastVerdictObject(text) : null;
  const fields = object && parseJson(object);
  if (!object || !isJsonObject(fields)) return null;
  const verdict = named(fields.verdict, verdicts);
  if (!verdict) return null;

  // A closing tag quoted from the answer would make the judge's own verdict look like reasoning, so all is searched
  // but for the blocks that the judge opened itself.
  const around = afterLeadingReasoning(messageText(reply.message).toWellFormed()).split(object).join("\n");
  if (isDisputed(around, verdict, verdicts)) return null;
  const hasProse = around.replace(/```(?:json)?/gi, "").trim() !== "";
  if (hasProse && wasShown(object, sent)) return null;
  return { verdict, reason: typeof fields.reason === "string" ? fields.reason.toWellFormed() : null };
}

/** Null if the reply is unreadable. Given what the judge was `sent`, a verdict that it only quotes from there is too. */
export function readGrade(reply: Reply, sent: Message[] = []): Judgement<Verdict> | null {
  return readJudgement(reply, sent, Verdict.options);
}

/** As `readGrade`, for a pairwise call. */
export function readPairVerdict(reply: Reply, sent: Message[] = []): Judgement<PairVerdict> | null {
  return readJudgement(reply, sent, PairVerdict.options);
}
