// pdfkit knows nothing of bidirectional text. Its font engine shapes and reverses a word of right-to-left letters
// correctly, so a line is cut into such words and pieces that need no reversing, and these are put in display order.
import bidiFactory from "bidi-js";

const bidi = bidiFactory();

const RTL_SCRIPT = String.raw`[\p{scx=Hebrew}\p{scx=Arabic}\p{scx=Nko}]`;
const RTL_CHARACTER = new RegExp(RTL_SCRIPT, "u");
const RTL_WORD = String.raw`(?=${RTL_SCRIPT})\p{L}(?:(?=${RTL_SCRIPT})\p{L}|\p{M}|\p{Join_Control})*`;
const OTHER_WORD = String.raw`(?:(?!${RTL_SCRIPT})\p{L}\p{M}*)+`;
const PIECE = new RegExp(String.raw`${RTL_WORD}|${OTHER_WORD}|.\p{M}*`, "gsu");

export interface Line {
  /** From left to right. */
  pieces: string[];
  isRightToLeft: boolean;
}

export const plainLine = (text: string): Line => ({ pieces: [text], isRightToLeft: false });

/** Lays out a paragraph that is already cut into lines, by the Unicode bidirectional algorithm. */
export function orderLines(lines: string[], direction: "ltr" | "auto"): Line[] {
  const paragraph = lines.join("");
  if (!RTL_CHARACTER.test(paragraph)) return lines.map((line) => plainLine(line.trimEnd()));
  const embedding = bidi.getEmbeddingLevels(paragraph, direction);
  const isRightToLeft = embedding.paragraphs[0]?.level === 1;
  let next = 0;
  return lines.map((line) => {
    const [start, text] = [next, line.trimEnd()];
    next += line.length;
    const pieceAt = new Map(Array.from(text.matchAll(PIECE), (match) => [start + match.index, match[0]]));
    const order = bidi.getReorderedIndices(paragraph, embedding, start, start + text.length - 1);
    const pieces = order.slice(start, start + text.length).flatMap((index) => {
      const piece = pieceAt.get(index);
      if (piece === undefined) return [];
      const isReversed = (embedding.levels[index] ?? 0) % 2 === 1;
      return (isReversed && bidi.getMirroredCharacter(piece)) || piece;
    });
    return { pieces, isRightToLeft };
  });
}
