// Separates an answer from the reasoning that a server left inline.

import { parseJson } from "./values.ts";

/** One way to mark reasoning, as the sources of two patterns. */
interface Markup {
  opening: string;
  closing: string;
}

const token = (name: string) => String.raw`<\|${name}\|>`;
const tags = (name: string): Markup => ({ opening: `<${name}>`, closing: `</${name}>` });
const tokens = (opening: string, closing: string): Markup => ({ opening: token(opening), closing: token(closing) });

const TURN = String.raw`(?:${token("(?:end|eom)")}\s?)?(?:${token("start")}assistant ?)?`;
const MESSAGE = token("message");

/** Markup that may stand anywhere. Its closing may stand alone, since a chat template can write the opening. */
const MARKUPS: Markup[] = [
  // Qwen, DeepSeek, GLM, Kimi K2, Nemotron, Phi and most others. With a prefix or suffix: Seed, MiniMax, Hunyuan.
  tags(String.raw`(?:\w{1,8}[:|])?think(?::\w{1,16}|_fast|_faster)?`),
  tags("thinking"),
  tags("thought"), // EXAONE Deep
  { opening: String.raw`\[THINK\]`, closing: String.raw`\[/THINK\]` }, // Magistral
  { opening: "◁think▷", closing: "◁/think▷" }, // Kimi VL
  { opening: String.raw`<\|channel>`, closing: String.raw`<channel\|>` }, // Gemma
  { opening: "<unused94>", closing: "<unused95>" }, // MedGemma
  tokens("START_THINKING", "(?:END_THINKING|START_RESPONSE|START_TEXT)"), // Cohere
  tokens(String.raw`open\|>think<\|sep`, String.raw`(?:close\|>think|open\|>response)<\|sep`), // Kimi K3
  tokens(String.raw`(?:message_model\|><\|)?content_thinking`, "content_text"), // Inkling
  tokens("think:start", "think:end"), // Solar
  tokens("inner_prefix", "inner_suffix"), // Apertus
  tokens("begin_of_thought", "(?:end_of_thought|begin_of_solution)"), // OpenThinker
  {
    // gpt-oss. Only the final channel is the answer.
    opening: `${TURN}${token("channel")}(?:analysis|commentary)`,
    closing: `${TURN}${token("channel")}final(?: ?${token("constrain")} ?\\w{1,16}| json)?${MESSAGE}`,
  },
  { opening: `${TURN}to=self${MESSAGE}`, closing: `${TURN}to=user${MESSAGE}` }, // Muse
];

/** Closings whose openings are ordinary words: Apriel's, and that of gpt-oss once its special tokens are stripped. */
const APRIEL_CLOSING = String.raw`\[BEGIN FINAL RESPONSE\]`;
const BARE_FINAL = String.raw`assistantfinal(?: ?json(?=\s?[{[]))?`;

/** Markup that counts only at the start. XML answers have `<reasoning>` elements, and an answer may start with these words. */
const LEADING = [
  ...[...MARKUPS, tags("reasoning")].map((markup) => ({ ...markup, mustClose: false })),
  { opening: "Here are my reasoning steps:", closing: APRIEL_CLOSING, mustClose: true },
  { opening: "Here(?: is|'s) my thought process:", closing: "Here(?: is|'s) my response:", mustClose: true }, // Granite
  {
    opening: String.raw`(?:assistant)?analysis(?!\s)`,
    closing: `${BARE_FINAL}|assistantcommentary to=[^]*`,
    mustClose: true,
  },
].map(({ opening, closing, mustClose }) => ({
  opening: new RegExp(String.raw`^\s*${opening}`, mustClose ? "" : "i"),
  closing: new RegExp(closing, mustClose ? "" : "i"),
  mustClose,
}));

const ANY_LEADING = new RegExp(LEADING.map(({ opening }) => opening.source).join("|"), "i");

const CLOSINGS = [...MARKUPS.map(({ closing }) => closing), APRIEL_CLOSING, BARE_FINAL];
const ANY_CLOSING = new RegExp(CLOSINGS.join("|"), "i");
const CODE = "^[ \\t]*```[^]*?^[ \\t]*```|`[^`\\n]*`";
/** Code comes first, so that markup inside it is passed over. Then a group for each opening, and one for each closing. */
const CODE_OR_MARKUP = new RegExp(
  [CODE, ...[...MARKUPS.map(({ opening }) => opening), ...CLOSINGS].map((source) => `(${source})`)].join("|"),
  "gim",
);

/** Words that follow a tag which a sentence is about, and words that lead up to one. */
const WORDS_AFTER =
  /^(?: (?:tags?|tokens?|markers?|blocks?|channel|and|or|(?:is|are) (?:an?|the|used|how|what|where|not)|opens|closes|starts|begins|ends|marks|means|signals|tells|appears|wraps)\b| ?(?:标签|タグ|태그))/;
const WORDS_BEFORE =
  /\b(?:an?|the|with|of|by|at|on|as|and|or|like|before|after|until|tag|token|marker|closing|us(?:es?|ing)|(?:emit|output|print|write|see)s?|writing|for) $/i;

/** Whether the markup from `start` to `end` is talked about: quoted, indented, or used as a word of a sentence. */
function isMention(text: string, start: number, end: number, isOpening: boolean): boolean {
  const before = text.slice(Math.max(0, start - 12), start);
  const after = text.slice(end, end + 12);
  if (WORDS_AFTER.test(after) || (/["'“‘(]$/.test(before) && /^["'”’)]/.test(after))) return true;
  const inSentence = /[^.!?][ \t]$/.test(before);
  if (isOpening) return inSentence || after.startsWith(" ");
  // Reasoning can stop in mid-sentence too, so a closing needs a further sign.
  if (!inSentence || /^[\p{L}\p{N}{[*#]/u.test(after)) return false;
  return WORDS_BEFORE.test(before) || /(?:\n[ \t]+|[\n-] )$/.test(before) || /^(?:\s*$|[.,;:!?)])/.test(after);
}

/** Whether the text holds anything that could end a model's reasoning. */
export function holdsReasoningMarkup(text: string): boolean {
  return ANY_CLOSING.test(text);
}

/** The text after the reasoning blocks that open it. Nothing follows a block that never closes. */
export function afterLeadingReasoning(text: string): string {
  let rest = text;
  for (let next = afterBlock(rest); next !== undefined; next = afterBlock(rest)) rest = next;
  return rest;
}

function afterBlock(text: string): string | undefined {
  if (!ANY_LEADING.test(text)) return undefined;
  for (const { opening, closing, mustClose } of LEADING) {
    const opened = opening.exec(text);
    if (!opened) continue;
    const inside = text.slice(opened[0].length);
    if (WORDS_AFTER.test(inside)) return undefined;
    const closed = closing.exec(inside);
    if (closed) return inside.slice(closed.index + closed[0].length);
    return mustClose ? undefined : "";
  }
  return undefined;
}

/** Removes blocks between the sentences of an answer, and what precedes a closing that stands alone. */
function withoutLaterReasoning(text: string, cutOff: boolean): string {
  if ((!cutOff && !holdsReasoningMarkup(text)) || parseJson(text) !== undefined) return text;
  let kept = "";
  let keepFrom = 0;
  let open: { markup: number; start: number } | null = null;
  const mentioned = new Set<number>();
  for (const match of text.matchAll(CODE_OR_MARKUP)) {
    const { 0: written, index: start } = match;
    const group = match.indexOf(written, 1) - 1;
    // Tags count in any case, but `assistantFinal` is a name in somebody's code.
    if (group < 0 || /^[Aa]ssistantF/.test(written)) continue;
    const isOpening = group < MARKUPS.length;
    const markup = isOpening ? group : group - MARKUPS.length;
    const end = start + written.length;
    if (open) {
      if (isOpening || markup !== open.markup) continue;
      kept += text.slice(keepFrom, open.start);
      keepFrom = end;
      open = null;
    } else if (isOpening) {
      if (isMention(text, start, end, true)) mentioned.add(markup);
      else open = { markup, start };
    } else if (!mentioned.has(markup) && !isMention(text, start, end, false)) {
      kept = "";
      keepFrom = end;
    }
  }
  return kept + text.slice(keepFrom, open && cutOff ? open.start : undefined);
}

const END_TOKEN = token(
  String.raw`(?:return|end|eot|im_end|END_RESPONSE|END_TEXT|end_of_solution|end_of_msg|end_message|content_model_end_sampling|close\|>\w+<\|sep)`,
);
const ENDING = new RegExp(String.raw`(?<! )(?:(?:${END_TOKEN}|\[END FINAL RESPONSE\])\s*)+$`);
const LONGEST_ENDING = 200;
/** Hunyuan, Granite and ERNIE put the answer that follows their reasoning in one of these elements. */
const WRAPPED = /^(<(answer|response)>)(.*)<\/\2>$/s;

/**
 * The text without inline reasoning. A text that has none comes back untouched, its white space included.
 * An element around the answer is kept if `wasAskedFor` its opening tag.
 */
export function withoutReasoning(text: string, cutOff: boolean, wasAskedFor: (tag: string) => boolean): string {
  const rest = withoutLaterReasoning(afterLeadingReasoning(text), cutOff);
  if (rest.length === text.length) return text;
  const answer = (rest.slice(0, -LONGEST_ENDING) + rest.slice(-LONGEST_ENDING).replace(ENDING, "")).trim();
  const [, tag, , inner = ""] = WRAPPED.exec(answer) ?? [];
  return tag && !inner.includes(tag) && !wasAskedFor(tag) ? inner.trim() : answer;
}
