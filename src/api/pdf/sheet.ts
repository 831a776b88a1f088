import PDFDocument from "pdfkit";
import { toBytes } from "pdfkit/output";
import { excerpt } from "../../publishing/reports.ts";
import { type Line, plainLine, type Style, Typesetter } from "./typesetter.ts";

export const COLORS = {
  ink: "#1b2430",
  muted: "#566170",
  rule: "#cfd5dd",
  wash: "#f1f3f6",
  pass: "#176b3a",
  passWash: "#e3f2e8",
  fail: "#a5211b",
  failWash: "#fbe9e7",
};

export const BODY: Style = { size: 9, color: COLORS.ink };
export const STRONG: Style = { ...BODY, bold: true };
export const SMALL: Style = { size: 8, color: COLORS.muted };
export const FINE: Style = { ...SMALL, size: 7 };

const ESCAPE_NOTE =
  "[U+…] is the Unicode number of a character that is invisible or not in this font. The JSON report has the character.";

// A4, in points.
const PAGE = { left: 54, top: 56, bottom: 780, footer: 800 };
const WIDTH = 487;
const LEADING = 1.4;
const GUTTER = 8;
const LABEL_WIDTH = 112;
/** A row of up to this many lines is never split between pages. */
const KEEP_TOGETHER = 5;

export interface Cell {
  text: string;
  width?: number;
  style?: Style;
  alignRight?: boolean;
  /** Past this, lines are left out of the middle, with a note that says so. */
  maxLines?: number;
}

interface RowOptions {
  padding?: number;
  fill?: string;
  ruled?: boolean;
  /** Draws beside the row's first line. */
  decorate?: (left: number, top: number) => void;
}

/** A document that is written from top to bottom, in rows of wrapped text. */
export class Sheet {
  readonly document: PDFKit.PDFDocument;
  readonly typesetter: Typesetter;
  /** Called at the top of each new page, to repeat a table's heading. */
  onPage: (() => void) | null = null;
  #y = PAGE.top;
  #sections = 0;

  constructor(title: string, createdAt: string) {
    const info = { Title: title, Creator: "Assay", CreationDate: new Date(createdAt) };
    this.document = new PDFDocument({ size: "A4", margin: 0, font: "", bufferPages: true, lang: "en", info });
    this.typesetter = new Typesetter(this.document);
  }

  space(height: number): void {
    this.#y += height;
  }

  /** Starts a new page unless this much room is left. */
  reserve(height: number): void {
    if (this.#y + height <= PAGE.bottom) return;
    this.document.addPage();
    this.#y = PAGE.top;
    this.onPage?.();
  }

  section(title: string): void {
    const text = `${++this.#sections}. ${title}`;
    this.space(14);
    this.reserve(130);
    this.document.outline.addItem(text);
    this.row([{ text, style: { ...STRONG, size: 12 } }], { ruled: true, padding: 3 });
    this.space(6);
  }

  paragraph(text: string, style = BODY): void {
    this.row([{ text, style }]);
    this.space(4);
  }

  bullet(text: string): void {
    this.row([{ text: "•", width: 12 }, { text }], { padding: 1.5 });
  }

  fact(label: string, value: Cell | string): void {
    const cell = typeof value === "string" ? { text: value } : value;
    this.row([{ text: label, width: LABEL_WIDTH, style: { ...BODY, color: COLORS.muted } }, cell], { padding: 2 });
  }

  /** Cells side by side. One without a width takes what is left. */
  row(cells: Cell[], { padding = 0, fill, ruled, decorate }: RowOptions = {}): void {
    const columns = this.#columns(cells, fill ? GUTTER : 0);
    const lineHeight = LEADING * Math.max(...columns.map(({ style }) => style.size));
    const count = Math.max(...columns.map(({ lines }) => lines.length));
    const height = count * lineHeight + 2 * padding;
    this.reserve(fill || count <= KEEP_TOGETHER ? height : 2 * lineHeight + padding);
    if (fill) this.document.rect(PAGE.left, this.#y, WIDTH, height + 0.5).fill(fill);
    this.space(padding);
    decorate?.(PAGE.left, this.#y);
    for (let number = 0; number < count; number++) {
      this.reserve(lineHeight);
      for (const { lines, style, x, width, alignRight } of columns) {
        const line = lines[number];
        if (line) this.typesetter.draw(line, style, x, this.#y + 1, width, alignRight);
      }
      this.space(lineHeight);
    }
    this.space(padding);
    if (ruled) this.#rule();
  }

  finish(footer: string): Promise<Uint8Array> {
    const { count } = this.document.bufferedPageRange();
    for (let page = 0; page < count; page++) {
      this.document.switchToPage(page);
      this.#y = PAGE.footer - 4;
      this.#rule();
      const write = (text: string, y: number, alignRight = false) =>
        this.typesetter.draw(plainLine(text), FINE, PAGE.left, y, WIDTH, alignRight);
      write(footer, PAGE.footer);
      write(`Page ${page + 1} of ${count}`, PAGE.footer, true);
      if (this.typesetter.hasEscaped) write(ESCAPE_NOTE, PAGE.footer + FINE.size * LEADING);
    }
    const bytes = toBytes(this.document);
    this.document.end();
    return bytes;
  }

  #columns(cells: Cell[], inset: number) {
    const rest = cells.reduce((left, { width = 0 }) => left - width, WIDTH - 2 * inset);
    let next = PAGE.left + inset;
    return cells.map(({ text, width: span = rest, style = BODY, alignRight, maxLines }, position) => {
      const [x, width] = [next, position === cells.length - 1 ? span : span - GUTTER];
      next += span;
      const lines = shorten(this.typesetter.wrap(maxLines ? excerpt(text) : text, style, width), maxLines);
      return { x, width, style, alignRight, lines };
    });
  }

  #rule(): void {
    const { left } = PAGE;
    this.document.moveTo(left, this.#y).lineTo(left + WIDTH, this.#y);
    this.document.lineWidth(0.5).stroke(COLORS.rule);
  }
}

function shorten(lines: Line[], most = lines.length): Line[] {
  if (lines.length <= most + 1) return lines;
  const half = most / 2;
  const note = plainLine("[… the middle of this long text is left out …]");
  return [...lines.slice(0, half), note, ...lines.slice(-half)];
}
