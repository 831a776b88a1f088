// What the words before a value, or the header of its column, say that it is.

import { matchAt } from "./scan.ts";

export type LabelKind = "PHONE" | "SSN" | "CARD" | "SECRET" | "REFERENCE";

/** A `direct` label names the value. An indirect one only makes that likely, so the value must also have the right form. */
export interface Label {
  kind: LabelKind;
  direct: boolean;
}

const NAMES: Record<LabelKind, string> = {
  PHONE:
    "(?:tele|cell)?phones?|t[eé]l|t[eé]l[eé](?:fon[eo]?|phone)|telefonnummer|mobile?|cell(?! $| is)|fax|whats ?app|msisdn",
  SSN: "ssns?|social security|tax ?(?:payer )?id|itin",
  CARD: "(?:credit|debit)?cards?|ccn?|visa|mastercard|amex",
  SECRET: "pass(?:word|wd|phrase)|pwd|secret|api ?key|(?:access|auth|api|refresh) (?:key|token)",
  REFERENCE:
    "order|invoice|ticket|tracking|ref\\.?|reference|sku|part|serial|isbn|ean|upc|imei|build|version|timestamp|seed|hash",
};
const CALLING = "call(?!\\()|ring|dial|cell(?:'s)?|sms|reach(?:ed)?|contact|appelez(?: le)?|hotline|landline";
const UNSPACED_PHONE = "电话|手机|電話|전화";

/** What can stand between a name and its value: `phone number is `, `"home_phone": "`, `Tel. (work): `. */
const FILLER_PART = String.raw`[\s"'*.:=#>()[{-]|numbers?|num|no|nr|id|is|was|are|home|work|office|primary|full|value`;
const FILLER = String.raw`(?:${FILLER_PART}|[12]\b){0,14}`;
/** Less, since a reference keeps a value from being redacted: `order no. `, `"order_id": "`. */
const REFERENCE_FILLER = String.raw`(?:[\s"'*:=#>[]|(?:number|num|no|nr|id)\.?){0,12}`;
const CLAUSE = String.raw`\b[^.!?\n]{0,48}`;

const label = (kind: LabelKind, direct: boolean, source: string) => ({
  kind,
  direct,
  pattern: new RegExp(`(?<![a-z])(?:${source})$`),
});
const NUMBER_KINDS = ["PHONE", "SSN", "CARD"] as const;

/** In order of precedence: `call me about order 415-555-0132` gives an order's number. */
const LABELS = [
  ...NUMBER_KINDS.map((kind) => label(kind, true, `(?:${NAMES[kind]})${FILLER}`)),
  label("PHONE", true, `(?:${CALLING}|text) (?:me|us|him|her|them)(?: back)?(?: on| at)?:? `),
  label("PHONE", true, `(?:${UNSPACED_PHONE})[^\\d\\n]{0,4}`),
  label("REFERENCE", true, `(?:${NAMES.REFERENCE})${REFERENCE_FILLER}`),
  label("PHONE", false, `(?:${CALLING}|(?:my|our|his|her|their|your) number)${FILLER}`),
  label(
    "PHONE",
    false,
    `(?:${CALLING}|call(?:ed|ing)|text (?:me|us)|${NAMES.PHONE})${CLAUSE} (?:at|on|from|under):?[ *]{1,3}`,
  ),
  ...NUMBER_KINDS.map((kind) =>
    label(kind, false, `(?:${NAMES[kind]})(?:${CLAUSE} (?:is|was|to|as):? |${FILLER}[,;|][\\s"]{0,4})`),
  ),
  label("REFERENCE", false, `(?:${NAMES.REFERENCE})${REFERENCE_FILLER} (?:is|was) `),
];
const LOOK_BACK = 72;
const ANY_NAME = new RegExp([...Object.values(NAMES), CALLING, UNSPACED_PHONE, "text|number"].join("|"));
/** `(mobile)`, or `is my number`, after a number. */
const PHONE_AFTER = /[\d ().-]{7,20} (?:\((?:mobile|cell|home|work|office)\)|is my (?:phone|mobile|cell|number))/iy;

/** `homePhone` and `HOME_PHONE` become `home phone`. `iPhone` stays one word. */
function asWords(text: string): string {
  return text
    .replace(/(?<=[a-z]{2})(?=[A-Z])|_/g, " ")
    .toLowerCase()
    .replace(/\s{2,}/g, " ");
}

/** The label that the text gives to the number at `index`. */
export function labelAt(text: string, index: number): Label | undefined {
  if (matchAt(PHONE_AFTER, text, index)) return { kind: "PHONE", direct: false };
  const before = asWords(text.slice(Math.max(0, index - LOOK_BACK), index));
  return ANY_NAME.test(before) ? LABELS.find(({ pattern }) => pattern.test(before)) : undefined;
}

export interface LabelledCell {
  kind: LabelKind;
  start: number;
  end: number;
}

/** A header ends in a name. A reference must be all of it, or a line such as `About my order, thanks` would hide a phone. */
const HEADERS = Object.entries({ ...NAMES, PHONE: `${NAMES.PHONE}|contact` }).map(([kind, names]) => ({
  kind: kind as LabelKind,
  pattern: new RegExp(`${kind === "REFERENCE" ? "^\\W*" : "(?<![a-z])"}(?:${names})${FILLER}[\\]\`]{0,2}$`),
}));
const HEADER_NAMES = `${Object.values(NAMES).join("|")}|contact`;
const MAY_NAME = new RegExp(HEADER_NAMES.replace(/ \??/g, "[ _]*"), "i");
const LONGEST_HEADER = 40;
/** All that `HEADERS` accepts, as it is written before `asWords`, and a little more. */
const WRITTEN_HEADER =
  `(?:${HEADER_NAMES.replace(/\(\?!.*?\)/g, "").replace(/ \??/g, "[\\s_]*")})` +
  `(?:${FILLER_PART}|[12_\\]\`]){0,${LONGEST_HEADER}}`;
/** A row of data, or a line of code. */
const NO_HEADER = /\d{5}|=|^\s*(?:\(|\/\/|import |from )/;
const COLUMN_NAME = /^["'*`]{0,2}(?:[\p{L}\w#][\p{L}\w .#/?$%-]{0,40}(?: \([^()]{1,20}\))?)?["'*`\]]{0,2}$/u;
/** A line ends a row. So does the end of a JSON array among arrays, and a table may start inside a JSON string. */
const ROW_END = /\r?\n|\], ?(?:"\w{1,20}": ?\[)?(?=\[)|": ?"(?=[\w ]{1,40}[,;|\t])/g;
/** A cell, which may be quoted, and the delimiter after it. */
const CELL_BY_DELIMITER = ["|", "\t", ";", ","].map((delimiter) => ({
  delimiter,
  cell: new RegExp(`(?: ?"[^"]{0,2000}")?[^${delimiter}]*[${delimiter}]?`, "y"),
  afterName: new RegExp(`(?<=${WRITTEN_HEADER}[^\\S${delimiter}]*)`, "iy"),
}));
type TableFormat = (typeof CELL_BY_DELIMITER)[number];

/** A quick test. Looking back from the end of each cell spares prose a search for every name at every letter. */
function hasNamedCell(row: string, { delimiter, afterName }: TableFormat): boolean {
  for (let end = row.indexOf(delimiter); end >= 0; end = row.indexOf(delimiter, end + 1)) {
    if (matchAt(afterName, row, end)) return true;
  }
  return matchAt(afterName, row, row.length) !== null;
}

function cellsOf(row: string, cell: RegExp): string[] {
  const cells: string[] = [];
  for (let index = 0; index < row.length; index = cell.lastIndex) cells.push(matchAt(cell, row, index)?.[0] ?? "");
  return cells;
}

function headerOf(row: string, formats: TableFormat[]) {
  const format = formats.find(({ delimiter }) => row.includes(delimiter));
  if (!format || !hasNamedCell(row, format) || !MAY_NAME.test(row) || NO_HEADER.test(row)) return undefined;
  const { delimiter, cell } = format;
  const names = cellsOf(row, cell).map((written) => written.replace(delimiter, "").trim());
  // The first name may follow the words that introduce the table.
  if (names.filter(Boolean).length < 2 || !names.slice(1).every((name) => COLUMN_NAME.test(name))) return undefined;
  const kinds = names.map((name) => {
    const words = asWords(name.slice(-LONGEST_HEADER));
    return HEADERS.find(({ pattern }) => pattern.test(words))?.kind;
  });
  return kinds.some(Boolean) ? { delimiter, cell, kinds } : undefined;
}

/** The cells, in order, of CSV, TSV, Markdown and JSON tables whose header names a kind of value. A blank line ends a table. */
export function labelledCells(text: string): LabelledCell[] {
  const found: LabelledCell[] = [];
  const formats = CELL_BY_DELIMITER.filter(({ delimiter }) => text.includes(delimiter));
  if (formats.length === 0) return found;
  let header: ReturnType<typeof headerOf>;
  for (let start = 0; start < text.length; ) {
    const { 0: rowEnd, index } = matchAt(ROW_END, text, start) ?? { 0: "", index: text.length };
    const row = text.slice(start, index);
    if (header && row.trim() === "") header = undefined;
    if (header && row.includes(header.delimiter)) {
      for (const [column, cell] of cellsOf(row, header.cell).entries()) {
        const kind = header.kinds[column];
        if (kind) found.push({ kind, start, end: start + cell.length });
        start += cell.length;
      }
    }
    const next = headerOf(row, formats);
    // A row of data can read like a header, as `Kim,mobile,` does, so one of the same width only adds to it.
    if (next && next.kinds.length === header?.kinds.length) {
      const earlier = header.kinds;
      next.kinds = next.kinds.map((kind, column) => earlier[column] ?? kind);
    }
    header = next ?? header;
    start = index + rowEnd.length;
  }
  return found;
}
