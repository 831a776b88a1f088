import { diffArrays, diffWordsWithSpace } from "diff";
import type { Message } from "../../client/index.ts";

/** Past this many edits the texts have little in common, and finding what they share takes quadratic time. */
const BOUNDED = { maxEditLength: 1000 };

interface Line {
  /** Set by where the line came from, so that text cannot pose as the start of a message. */
  isRole: boolean;
  text: string;
}

export interface DiffLine extends Line {
  change: "added" | "removed" | null;
  /** For a line that was edited, its text in pieces. */
  words?: { text: string; isChanged: boolean }[];
}

export function diffMessages(before: Message[], after: Message[]): DiffLine[] {
  return diffLines(before.flatMap(linesOf), after.flatMap(linesOf));
}

export function diffTexts(before: string[], after: string[]): DiffLine[] {
  const lineOf = (text: string) => ({ isRole: false, text: withUnseenShown(text) });
  return diffLines(before.map(lineOf), after.map(lineOf));
}

function diffLines(old: Line[], next: Line[]): DiffLine[] {
  const comparator = (a: Line, b: Line) => a.isRole === b.isRole && a.text === b.text;
  const chunks = diffArrays(old, next, { ...BOUNDED, comparator }) ?? [
    { value: old, added: false, removed: true },
    { value: next, added: true, removed: false },
  ];
  return chunks.flatMap(({ value, added, removed }, position) => {
    const change = added ? "added" : removed ? "removed" : null;
    const neighbour = chunks[position + (removed ? 1 : -1)];
    const partners = change && (neighbour?.added || neighbour?.removed) ? neighbour.value : [];
    return value.map((line, offset) => ({ ...line, change, words: wordsOf(line, partners[offset], added) }));
  });
}

/** All that a message holds, so that no change can hide from a reviewer. */
function linesOf({ role, content, ...rest }: Message): Line[] {
  const isText = typeof content === "string";
  const extras = isText ? rest : { content, ...rest };
  const heading = Object.keys(extras).length > 0 ? `${role} ${JSON.stringify(extras)}` : role;
  const texts = isText ? content.split("\n") : [];
  return [heading, ...texts].map((text, position) => ({ isRole: position === 0, text: withUnseenShown(text) }));
}

/** A model reads control, zero-width and tag characters, so a reviewer must see them too. */
function withUnseenShown(text: string): string {
  return text.replace(
    /(?!\t)[\p{Cc}\p{Default_Ignorable_Code_Point}]/gu,
    (character) => `‹U+${character.codePointAt(0)?.toString(16).toUpperCase()}›`,
  );
}

function wordsOf(line: Line, partner: Line | undefined, isAdded: boolean): DiffLine["words"] {
  if (!partner) return undefined;
  const [old, next] = isAdded ? [partner, line] : [line, partner];
  return diffWordsWithSpace(old.text, next.text, BOUNDED)
    ?.filter(({ added, removed }) => (isAdded ? !removed : !added))
    .map(({ value, added, removed }) => ({ text: value, isChanged: added || removed }));
}
