// Ollama cuts a prompt that is longer than its context, and answers 200. The only sign is its count of prompt tokens.
// The model's tokenizer is unknown, so that count is compared with the fewest tokens that any tokenizer would need.

import { type Message, messageText } from "../core/chat.ts";

/** What no tokenizer merges with its neighbour: a word, a number, two CJK characters, or a mark before a space. */
const PIECE =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]{1,2}|[\p{L}\p{M}]+(?:['’]\p{L}+)?|\p{N}+|[\p{P}\p{S}](?=[\s\p{N}])/gu;

/** Servers that have no tokenizer estimate by this. */
const CHARS_PER_TOKEN = 4;
/** No server cuts a single message to less, so a lower count is a placeholder unless whole messages were dropped. */
const SMALLEST_CUT = 256;
/** No whole message is dropped from a prompt with fewer tokens. */
const SMALLEST_CONTEXT = 1000;
/** A cut prompt fills the context, or half of it, to within so many tokens. */
const CONTEXT_SLACK = 8;

/**
 * Whether a provider that reports `reported` prompt tokens cannot have read all of `messages`. Servers differ on whether
 * that count includes the `cached` tokens.
 */
export function wasPromptCut(messages: Message[], reported: number, cached: number): boolean {
  const turns = messages.filter(({ role }) => role !== "system" && role !== "developer").length;
  if (reported === 0 || (reported + cached < SMALLEST_CUT && turns <= 1)) return false;
  const text = messages.map(textRead).join("\n");
  const fillsContext =
    reported >= SMALLEST_CUT && Math.abs(reported - 2 ** Math.round(Math.log2(reported))) <= CONTEXT_SLACK;
  const estimate = text.length / CHARS_PER_TOKEN;
  // Counting is slow, and most counts need none.
  if (!fillsContext && reported + cached >= 0.75 * estimate) return false;
  const pieces = countPieces(text);
  const isEstimate = Math.abs(reported - estimate) < 0.02 * estimate;
  if (fillsContext && !isEstimate && reported >= cached && reported < 0.9 * pieces) return true;
  const fewest = Math.min(pieces, estimate);
  return (reported >= SMALLEST_CUT || fewest >= SMALLEST_CONTEXT) && reported + cached < 0.75 * fewest;
}

/** Chat templates leave out the reasoning of earlier answers. */
function textRead(message: Message): string {
  const text = messageText(message);
  return message.role === "assistant" ? (text.split(/<\/think\w*>|\[\/THINK\]|<\|message\|>/).at(-1) ?? "") : text;
}

function countPieces(text: string): number {
  let count = 0;
  // The failed test at the end rewinds the pattern.
  while (PIECE.test(text)) count++;
  return count;
}
