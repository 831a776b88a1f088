import bidiFactory from "bidi-js";
import regular from "dejavu-fonts-ttf/ttf/DejaVuSans.ttf";
import bold from "dejavu-fonts-ttf/ttf/DejaVuSans-Bold.ttf";
import { create, type Font } from "fontkit";
import { LineBreaker } from "linebreak";

// pdfkit knows nothing of bidirectional text. Its font engine shapes and reverses a word of right-to-left letters
// correctly, so a line is cut into such words and pieces that need no reversing, and these are put in display order.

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

export interface Style {
  size: number;
  color: string;
  bold?: boolean;
  /** Quoted text takes its direction from its own first letter. The report's sentences run from left to right. */
  quoted?: boolean;
}

/** Controls, invisible characters, and marks piled high enough to cover the line above. Persian needs its joiners. */
const UNSEEN = /(?!(?<=\p{scx=Arabic})\p{Join_Control})[\p{C}\p{Default_Ignorable_Code_Point}]|(?<=\p{M}{3})\p{M}/gu;

/** Measures, wraps and draws text, so that none is lost, hidden or shown out of order. */
export class Typesetter {
  /** Whether some character has been written as its code point. */
  hasEscaped = false;
  readonly #document: PDFKit.PDFDocument;
  // Not shared between documents: a font caches glyphs without their characters while it is being embedded.
  readonly #fonts = { regular: create(new Uint8Array(regular)) as Font, bold: create(new Uint8Array(bold)) as Font };

  constructor(document: PDFKit.PDFDocument) {
    this.#document = document.registerFont("regular", regular).registerFont("bold", bold);
  }

  wrap(text: string, style: Style, width: number): Line[] {
    this.#use(style);
    return text.split(/\r\n|[\n\r\u2028\u2029]/).flatMap((paragraph) => {
      const lines = this.#breakLines(this.#printable(paragraph, style), width);
      return orderLines(lines, style.quoted ? "auto" : "ltr");
    });
  }

  draw(line: Line, style: Style, x: number, y: number, width: number, alignRight = line.isRightToLeft): void {
    const document = this.#use(style).fillColor(style.color);
    const widths = line.pieces.map((piece) => document.widthOfString(piece));
    let left = alignRight ? x + width - widths.reduce((sum, each) => sum + each, 0) : x;
    for (const [position, piece] of line.pieces.entries()) {
      document.text(piece, left, y, { lineBreak: false });
      left += widths[position] ?? 0;
    }
  }

  #use({ bold, size }: Style): PDFKit.PDFDocument {
    return this.#document.font(bold ? "bold" : "regular").fontSize(size);
  }

  #printable(paragraph: string, style: Style): string {
    const font = this.#fonts[style.bold ? "bold" : "regular"];
    const escaped = (character: string) => {
      this.hasEscaped = true;
      return `[U+${codePoint(character).toString(16).toUpperCase().padStart(4, "0")}]`;
    };
    return paragraph
      .normalize()
      .replaceAll("\t", "    ")
      .replace(UNSEEN, escaped)
      .replace(/[^ -~]/gu, (character) =>
        font.hasGlyphForCodePoint(codePoint(character)) ? character : escaped(character),
      );
  }

  #breakLines(paragraph: string, width: number): string[] {
    const lines: string[] = [];
    let [line, used] = ["", 0];
    const measure = (text: string) => this.#document.widthOfString(text);
    for (const { substring } of new LineBreaker(paragraph)) {
      const units = measure(substring.trimEnd()) <= width ? [substring] : (substring.match(/.\p{M}*/gsu) ?? []);
      for (const unit of units) {
        if (line && used + measure(unit.trimEnd()) > width) {
          lines.push(line);
          [line, used] = ["", 0];
        }
        line += unit;
        used += measure(unit);
      }
    }
    return [...lines, line];
  }
}

const codePoint = (character: string) => character.codePointAt(0) ?? 0;
