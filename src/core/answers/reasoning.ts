import { parseJson } from "./values.ts";

const LEADING_TAG = /^\s*(?:<(?:think|seed:think|thinking|thought|reasoning)>|\[THINK\]|◁think▷)/i;
/** Code comes first, so that a tag inside it is passed over. `<reasoning>` is left out: XML answers have such elements. */
const CODE_OR_TAG = /^[ \t]*```[\s\S]*?^[ \t]*```|`[^`\n]*`|<(\/?)(think|thinking|thought)>/gim;

/** Where the first `tag` from `start` on ends, in any case, or -1. */
function endOfTag(text: string, tag: string, start: number): number {
  const pattern = new RegExp(tag.replace(/[[\]]/g, "\\$&"), "gi");
  pattern.lastIndex = start;
  return pattern.test(text) ? pattern.lastIndex : -1;
}

/** The text after the reasoning blocks that open it. Nothing follows a block that never closes. */
export function afterLeadingReasoning(text: string): string {
  let rest = text;
  for (let match = LEADING_TAG.exec(rest); match; match = LEADING_TAG.exec(rest)) {
    const opening = match[0].trimStart();
    const end = endOfTag(rest, `${opening[0]}/${opening.slice(1)}`, match[0].length);
    rest = end < 0 ? "" : rest.slice(end);
  }
  return rest;
}

/** A tag that is quoted, indented, or used as a word of a sentence is being talked about. */
function isMention(text: string, start: number, end: number): boolean {
  const before = text.slice(Math.max(0, start - 2), start);
  const after = text.charAt(end);
  return /[^.!?][ \t]$/.test(before) || (/["'“‘(]$/.test(before) && /["'”’)]/.test(after));
}

/** Removes blocks between the sentences of an answer, and what precedes a closing tag that the chat template opened. */
function withoutLaterReasoning(text: string, cutOff: boolean): string {
  if (!/<\/?th/i.test(text) || parseJson(text) !== undefined) return text;
  let kept = "";
  let keepFrom = 0;
  let open: { name: string; start: number } | null = null;
  let openingMentioned = false;
  for (const { 0: token, 1: slash, 2: tagName, index: start } of text.matchAll(CODE_OR_TAG)) {
    const name = tagName?.toLowerCase();
    const end = start + token.length;
    if (name === undefined) continue;
    if (open) {
      if (!slash || name !== open.name) continue;
      kept += text.slice(keepFrom, open.start);
      keepFrom = end;
      open = null;
    } else if (!slash) {
      if (isMention(text, start, end) || text[end] === " ") openingMentioned = true;
      else open = { name, start };
    } else if (!openingMentioned && !isMention(text, start, end)) {
      kept = "";
      keepFrom = end;
    }
  }
  return kept + text.slice(keepFrom, open && cutOff ? open.start : undefined);
}

/** The text without inline reasoning. A text that has none comes back untouched, its white space included. */
export function withoutReasoning(text: string, cutOff: boolean): string {
  const answer = withoutLaterReasoning(afterLeadingReasoning(text), cutOff);
  return answer.length === text.length ? text : answer.trim();
}
