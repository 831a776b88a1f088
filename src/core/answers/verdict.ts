import type { Message, Reply } from "../chat.ts";
import { messageText } from "../chat.ts";
import { matchAt } from "../privacy/scan.ts";
import { Verdict } from "../run/criterion.ts";
import { PairVerdict } from "../run/lineage.ts";
import { finalAnswer } from "./final-answer.ts";
import { afterLeadingReasoning, holdsReasoningMarkup } from "./reasoning.ts";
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

function wasShown(part: string, sent: Message[]): boolean {
  const squeeze = (text: string) => text.replace(/\s+/g, "");
  return sent.some((message) => message.role === "user" && squeeze(messageText(message)).includes(squeeze(part)));
}

function readJudgement<V extends string>(reply: Reply, sent: Message[], verdicts: V[]): Judgement<V> | null {
  const { text, completed } = finalAnswer(reply, { hasTools: false, stored: true });
  // A reply that was cut off may have been about to overturn what it had said, or quoted, so far.
  const object = completed ? (lastVerdictObject(text) ?? repairedVerdictObject(text)) : null;
  const verdict = named(object?.fields.verdict, verdicts);
  if (!object || !verdict) return null;
  const { written, fields, hasStrayQuotes } = object;
  const reason = typeof fields.reason === "string" ? fields.reason.toWellFormed() : null;

  // Stray quotes leave it unclear where the reason ends, so the verdict might be a part of what the reason quotes.
  if (hasStrayQuotes && isDisputed(reason ?? "", verdict, verdicts)) return null;
  if (hasStrayQuotes && wasShown(`"verdict":"${fields.verdict}"`, sent)) return null;

  // A closing tag quoted from the data would make the judge's own verdict look like reasoning. Unless the data is known
  // to hold none, only the blocks that the judge opened itself are left out of the search for a second verdict.
  const mayQuoteMarkup = sent.length === 0 || sent.some((message) => holdsReasoningMarkup(messageText(message)));
  const said = mayQuoteMarkup ? afterLeadingReasoning(messageText(reply.message).toWellFormed()) : text;
  const around = said.split(written).join("\n");
  if (isDisputed(around, verdict, verdicts)) return null;
  const hasProse = around.replace(/```(?:json)?/gi, "").trim() !== "";
  return hasProse && wasShown(written, sent) ? null : { verdict, reason };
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
const BRACE_OR_STRING = /[{}]|("[^"\\]*(?:\\.?[^"\\]*)*(?:"|$))(\s*:)?/gs;

interface VerdictObject {
  /** The object as it stands in the reply. */
  written: string;
  fields: Record<string, unknown>;
  hasStrayQuotes?: boolean;
}

/** Finds an object's end and counts its own `verdict` keys, of which `JSON.parse` would keep only the last. */
function scanObject(text: string, start: number): { end: number; verdictKeys: number } | null {
  let depth = 0;
  let verdictKeys = 0;
  for (let token = matchAt(BRACE_OR_STRING, text, start); token; token = BRACE_OR_STRING.exec(text)) {
    const [written, string = "", colon] = token;
    if (written === "{") depth++;
    else if (written === "}" && --depth === 0) return { end: token.index + 1, verdictKeys };
    else if (colon && depth === 1) {
      const key = parseJson(string);
      if (typeof key !== "string") return null;
      if (key.toLowerCase() === "verdict") verdictKeys++;
    }
  }
  return null;
}

/**
 * The last outermost object that has a `verdict` and ends its line.
 * Null if there is none or it is not JSON, or if an object never closes, has a malformed key or has two verdicts.
 */
function lastVerdictObject(text: string): VerdictObject | null {
  let written = "";
  for (let start = matchAt(OBJECT_START, text, 0); start; ) {
    const object = scanObject(text, start.index);
    if (!object || object.verdictKeys > 1) return null;
    if (object.verdictKeys === 1 && matchAt(LINE_END, text, object.end)) written = text.slice(start.index, object.end);
    start = matchAt(OBJECT_START, text, object.end);
  }
  const fields = parseJson(written);
  return isJsonObject(fields) ? { written, fields } : null;
}

const FIELD = String.raw`"\w+"\s*:\s*(?:"[^"\n]*"|[\w.-]+|\[[^[\]]*\])`;
const BEFORE_REASON = new RegExp(
  String.raw`${OBJECT_START.source}\s*(?:${FIELD}\s*,\s*){0,4}?"reason"\s*:\s*(?=")`,
  "im",
);
const AFTER_REASON = new RegExp(String.raw`(?<=")(?:\s*,\s*${FIELD}){0,4}\s*\}$`);
/** Not `\t`, `\f` or `\b`: in a reason that was not escaped, those begin `\times`, `\frac` and `\boxed`. */
const MEANT_ESCAPE = /\\(?:["'\\/]|n(?![a-z])|u[\da-fA-F]{4})/g;

/**
 * Reads an object whose only fault is in its reason: a bad escape, a raw line break or an unescaped quote. The reason is
 * all that lies between the sound fields before it and those after it.
 */
function repairedVerdictObject(text: string): VerdictObject | null {
  const head = BEFORE_REASON.exec(text);
  if (!head) return null;
  const end = text.lastIndexOf("}") + 1;
  const rest = text.slice(head.index + head[0].length + 1, end);
  const tail = AFTER_REASON.exec(rest);
  if (!tail) return null;
  const raw = rest.slice(0, tail.index - 1);
  const hasStrayQuotes = raw.replace(/\\./gs, "").includes('"');
  // If the reason leaves an object open, the fields after it belong to that object.
  if (hasStrayQuotes && raw.split(/\{\s*"/).length > raw.split("}").length) return null;

  const reason = raw.replace(MEANT_ESCAPE, (written) => (written === "\\'" ? "'" : JSON.parse(`"${written}"`)));
  const repaired = head[0] + JSON.stringify(reason) + tail[0];
  const object = lastVerdictObject(text.slice(0, head.index) + repaired + text.slice(end));
  if (object?.written !== repaired) return null;
  return { written: text.slice(head.index, end), fields: object.fields, hasStrayQuotes };
}
