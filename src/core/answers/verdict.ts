import type { Message, Reply } from "../chat.ts";
import { messageText } from "../chat.ts";
import { Verdict } from "../run/criterion.ts";
import { PairVerdict } from "../run/lineage.ts";
import { finalAnswer } from "./final-answer.ts";
import { afterLeadingReasoning } from "./reasoning.ts";
import { isJsonObject, parseJson } from "./values.ts";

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

/** An object that starts a line, a sentence or a code fence, or follows a colon. Mid-sentence it is a quotation. */
const OBJECT_START = /(?<=(?:^|[.:!?]|```|```json)[ \t*]{0,8})\{(?=\s*")/gim;
const LINE_END = /[ \t]*(?:```|$(?!\s*\]))/my;
const COLON = /\s*:/y;

function matchesAt(pattern: RegExp, text: string, index: number): boolean {
  pattern.lastIndex = index;
  return pattern.test(text);
}

function closingQuote(text: string, opening: number): number {
  let index = opening + 1;
  while (index < text.length && text[index] !== '"') index += text[index] === "\\" ? 2 : 1;
  return index;
}

/** Finds an object's end and counts its own `verdict` keys, of which `JSON.parse` would keep only the last. */
function scanObject(text: string, start: number): { end: number; verdictKeys: number } | null {
  let depth = 0;
  let verdictKeys = 0;
  for (let index = start; index < text.length; index++) {
    const char = text[index];
    if (char === "{") depth++;
    else if (char === "}" && --depth === 0) return { end: index + 1, verdictKeys };
    else if (char === '"') {
      const opening = index;
      index = closingQuote(text, opening);
      if (depth > 1 || !matchesAt(COLON, text, index + 1)) continue;
      const key = parseJson(text.slice(opening, index + 1));
      if (typeof key !== "string") return null;
      if (key.toLowerCase() === "verdict") verdictKeys++;
    }
  }
  return null;
}

/**
 * The text of the last outermost object that has a `verdict` and ends its line.
 * Null if there is none, or if an object never closes, has a malformed key or has two verdicts.
 */
export function lastVerdictObject(text: string): string | null {
  let found: string | null = null;
  let position = 0;
  while (matchesAt(OBJECT_START, text, position)) {
    const start = OBJECT_START.lastIndex - 1;
    const object = scanObject(text, start);
    if (!object || object.verdictKeys > 1) return null;
    if (object.verdictKeys === 1 && matchesAt(LINE_END, text, object.end)) found = text.slice(start, object.end);
    position = object.end;
  }
  return found;
}
