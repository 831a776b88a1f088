// Payment cards, social security numbers, phones and IBANs. Each reader looks a bounded way, so the scan is linear.

import { countrySpecs, isValidIBAN } from "ibantools";
import { getCountries, getCountryCallingCode, Metadata } from "libphonenumber-js/min";
import { type Label, type LabelledCell, labelAt } from "./labels.ts";
import { matchAt, matchesOf, type PiiKind, type PiiMatch, piiAt } from "./scan.ts";

// Models and word processors write non-breaking spaces and hyphens, and en dashes.
const SPACE = String.raw` \u00a0\u202f`;
const DASH = String.raw`\-\u2010-\u2013`;
const GAP = `[${SPACE}${DASH}.]`;
const HAS_SPACE = new RegExp(`[${SPACE}]`);

/** The number goes no further: what follows is no part of an id, a decimal, a time or an amount. */
const END = String.raw`(?![\w%€]|-\w|[.:]\d)`;

/** Seven digits close together, where they do not continue an id, a decimal or an amount. */
const CANDIDATE = new RegExp(
  String.raw`[+(\d](?<!(?:[\w$€£¥]|[\d-]\.|\w-)\d|[\w)]\+)(?=(?:[${SPACE}${DASH}./()+]{0,3}\d){6})`,
  "g",
);

/** Where a number starts, and what its surroundings say. */
interface Place {
  text: string;
  index: number;
  /** Up to 32 characters before it, none of which belong to an earlier match. */
  before: string;
  label: Label | undefined;
}

const READERS: [PiiKind, (place: Place) => string | undefined][] = [
  ["CARD", cardAt],
  ["SSN", ssnAt],
  ["PHONE", phoneAt],
];
const BETWEEN_ITEMS = /^(?:[\s"',;/*-]|or|and){1,32}$/;

export function findNumbers(text: string, cells: LabelledCell[]): PiiMatch[] {
  const found: PiiMatch[] = [];
  let cellIndex = 0;
  let listLabel: Label | undefined;
  for (let candidate = matchAt(CANDIDATE, text, 0); candidate; candidate = CANDIDATE.exec(text)) {
    const { index } = candidate;
    while ((cells[cellIndex]?.end ?? Number.POSITIVE_INFINITY) <= index) cellIndex++;
    const cell = cells[cellIndex];
    const previousEnd = found.at(-1)?.end ?? 0;
    const before = text.slice(Math.max(previousEnd, index - 32), index);
    // A label reaches each item of the list that follows it.
    const inList = before.length === index - previousEnd && BETWEEN_ITEMS.test(before) ? listLabel : undefined;
    const inText = labelAt(text, index) ?? inList;
    const inCell = cell && cell.start <= index && !/\w/.test(text.slice(cell.start, Math.min(index, cell.start + 32)));
    const label = inCell ? { kind: cell.kind, direct: true } : inText;
    for (const [kind, read] of READERS) {
      const written = read({ text, index, before, label });
      if (!written) continue;
      found.push(piiAt(kind, index, written));
      listLabel = !inCell && label?.kind === kind ? { kind: label.kind, direct: false } : undefined;
      CANDIDATE.lastIndex = index + written.length;
      break;
    }
  }
  return found;
}

export function digitsOf(text: string): string {
  return text.replace(/\D/g, "");
}

const SUM_BEFORE = /(?:[\d)] ?[*+×÷^=]|\d{5} [-/x]|\b(?:calculate|compute|evaluate|what is|sum):?) ?$/i;
const SUM_AFTER = /[*+×÷^]\(?\d| [+*×÷] \(?\d| [-/x] \d{5}| ?= ?(?:-?\d|\?|$)/my;

function isArithmetic({ text, index, before }: Place, written: string): boolean {
  return SUM_BEFORE.test(before) || matchAt(SUM_AFTER, text, index + written.length) !== null;
}

const CARD_FORMS = [
  String.raw`\d{13,19}`,
  // Longest first, as the group after the fourth may be the card's own or its security code.
  String.raw`\d{4}(${GAP})\d{4}\1\d{4}\1\d{4}\1\d{3}`,
  String.raw`\d{4}(${GAP}{1,3})\d{4}\1\d{4}\1\d{1,4}`,
  String.raw`\d{4}(${GAP})\d{6}\1\d{4,5}`,
].map((form) => new RegExp(form + END, "y"));

const ISSUERS = [
  String.raw`4\d{12}(?:\d{3}){0,2}`, // Visa
  String.raw`(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}`, // Mastercard
  String.raw`3[47]\d{13}`, // American Express
  String.raw`3(?:0[0-5]|[689]\d)\d{11}(?:\d\d)?`, // Diners Club
  String.raw`35(?:2[89]|[3-8]\d)\d{12,15}`, // JCB
  String.raw`(?:60\d|62\d|64[4-9]|65\d)\d{13,16}`, // Discover, UnionPay, RuPay
  String.raw`(?:5018|5020|5038|5893|6304|6759|676[1-3]|220[0-4])\d{12,15}`, // Maestro, Mir
];
const ISSUED = new RegExp(`^(?:${ISSUERS.join("|")})$`);

function cardFormsAt(text: string, index: number): string[] {
  return CARD_FORMS.flatMap((form) => matchAt(form, text, index)?.[0] ?? []);
}

function isIssued(written: string): boolean {
  return ISSUED.test(digitsOf(written)) && passesLuhn(digitsOf(written));
}

/** `user_id: `, a seed, a part of a path, or a minus sign. */
const ID_BEFORE = /(?:(?:(?:\b|_)(?:id|ID)|[a-z]Id)s?["':=# ]{1,4}|(?:seed|rng)\(|[a-z]\/|[\s_(=]-)$/;

/** One long number in ten passes the Luhn check by chance, so one without a label must not look like anything else. */
function cardAt(place: Place): string | undefined {
  const { text, index, before, label } = place;
  const forms = cardFormsAt(text, index);
  const written = forms.find(isIssued);
  // A mistyped card is still somebody's.
  if (label?.kind === "CARD") return written ?? (label.direct ? forms.findLast((form) => form.length > 14) : undefined);
  if (!written || isArithmetic(place, written)) return undefined;
  if (/\D/.test(written)) return digitsOf(written).length > 13 && !isInRow(place, written) ? written : undefined;
  const isId = label?.kind === "REFERENCE" || ID_BEFORE.test(before);
  return written.length >= 14 && written.length <= 16 && !isId && !isInRow(place, written) ? written : undefined;
}

/** What a table or a list of numbers puts beside four short groups, and beside one long number. `1228` is an expiry date. */
const NEIGHBOURS = {
  spaced: {
    before: /(?<![\w./:-])(?:\d{4} +|(?:\d{4} +){3}\d{4}\s+)$/,
    after: /(?: +(?!(?:0[1-9]|1[0-2])[23]\d\b)(?=\d{4}(?![\w/:-]))|\s{1,8}(?=(?:\d{4} ){3}\d{4}))/y,
  },
  unbroken: { before: /\b\d{14,17}[\s,]+$/, after: /[\s,]{1,16}(?=\d{14,17}\b)/y },
};

/** Whether like numbers that are no cards stand next to it. */
function isInRow({ text, index, before }: Place, written: string): boolean {
  if (/[^\d\s]/.test(written)) return false;
  const neighbours = HAS_SPACE.test(written) ? NEIGHBOURS.spaced : NEIGHBOURS.unbroken;
  if (neighbours.before.test(before)) return true;
  return (
    matchAt(neighbours.after, text, index + written.length) !== null &&
    !cardFormsAt(text, neighbours.after.lastIndex).some(isIssued)
  );
}

function passesLuhn(digits: string): boolean {
  let sum = 0;
  for (let fromEnd = 0; fromEnd < digits.length; fromEnd++) {
    const weighted = Number(digits[digits.length - 1 - fromEnd]) * (1 + (fromEnd % 2));
    sum += weighted > 9 ? weighted - 9 : weighted;
  }
  return sum % 10 === 0;
}

const SSN = new RegExp(String.raw`(?!000|666)\d{3}([${SPACE}${DASH}.]?)(?!00)\d\d\1(?!0000)\d{4}${END}`, "y");

function ssnAt(place: Place): string | undefined {
  const [written, gap = ""] = matchAt(SSN, place.text, place.index) ?? [];
  if (!written || place.label?.kind === "SSN") return written;
  const isDashed = /[^\s.]/.test(gap);
  return isDashed && place.label?.kind !== "REFERENCE" && !isArithmetic(place, written) ? written : undefined;
}

const DIGITS = /\d+/g;
const DATE = String.raw`(?:(?:19|20)\d\d[-./][01]?\d[-./][0-3]?\d|[0-3]?\d[-./][0-3]?\d[-./](?:19|20)\d\d|[0-3]\d[./][01]\d[./]\d\d(?![./]\d)|[01]\d[0-3]\d/\d{6}(?=:))(?!\d)`;
const PHONE_END = String.raw`(?:${END}|(?=x\d|ext))`;
/** Groups of digits as people write them, stopping short of a date. */
const GROUPS = String.raw`(?!${DATE})(?:\(\+?\d{1,5}\)${GAP}?)?\d{1,15}(?:(?:${GAP}?\(\d{1,5}\)${GAP}?|${GAP}|/| [-/] )(?!${DATE})\d{1,12}){0,7}`;

const INTERNATIONAL = new RegExp(String.raw`(?:\+ ?|(?=\(\+)|00(?=[1-9]))${GROUPS}${PHONE_END}`, "y");
const GROUPED = new RegExp(GROUPS + PHONE_END, "y");
const NORTH_AMERICAN = new RegExp(
  String.raw`(?:1${GAP}?)?(?:\([2-9]\d\d\)|[2-9]\d\d)(?:${GAP}|/)?\d{3}${GAP}?\d{4}${PHONE_END}`,
  "y",
);

/** National forms that need no label. Spaces alone make none, as any row of numbers has them. */
const UNMISTAKABLE = new RegExp(
  `^(?:${[
    String.raw`(?:1${GAP}?)?\([2-9]\d\d\)${GAP}?\d{3}${GAP}?\d{4}`,
    String.raw`(?:1${GAP}?)?[2-9]\d\d(?:[${DASH}/]\d{3}[${DASH}]|\.\d{3}\.)\d{4}`,
    // Most other countries dial a 0 first.
    String.raw`\(0[1-9]\d{0,3}\)[\d${SPACE}${DASH}]+`,
    String.raw`0[1-9]\d{0,3}(?:[${DASH}]\d{3,8}(?:[${DASH}]\d{2,4}){0,2}|/\d{3}[\d${SPACE}]+)`,
    String.raw`0[1-9]([.${DASH}])\d\d(?:\1\d\d){3}`,
    // Unbroken, only British, German and French mobiles stand out from ids.
    String.raw`07\d{9}|01[5-7]\d{8,9}|0[67]\d{8}`,
  ].join("|")})$`,
);
/** `415 555-0132`, which is a phone unless it stands among other numbers, as in an SVG path. */
const HALF_SPACED = new RegExp(String.raw`^(?:1${GAP})?\d{3}[${SPACE}]\d{3}[${DASH}]\d{4}$`);
/** Coordinates, amounts, IP addresses and spans of time. `+1.4155550132` is how domain registries write a phone. */
const DOTTED_FIGURE = /^(?!\+1\.[2-9]\d{9}$)\+?\d+(?:\.\d+|(?:\.\d{1,3}){3}|\.\d+[ -]+\d+\.\d.*)$/;
const IN_DOI = /\b10\.\d{4,5}\/\S*$/;
const ROUND_AMOUNT = /^[1-9]\d*00000$/;
/** A quantity, as in `mobile 15000000 users`. */
const UNIT = / (?:units|times|users|items|bytes|rows|tokens|ms|sold|dollars|euros|USD|EUR)\b/y;

function phoneAt(place: Place): string | undefined {
  const phone = internationalAt(place) ?? nationalAt(place);
  if (!phone || DOTTED_FIGURE.test(phone) || IN_DOI.test(place.before)) return undefined;
  return matchAt(UNIT, place.text, place.index + phone.length) ? undefined : phone;
}

function internationalAt(place: Place): string | undefined {
  const written = matchAt(INTERNATIONAL, place.text, place.index)?.[0];
  const phone = written && !DOTTED_FIGURE.test(written) ? partsOf(written).findLast(isDiallable) : undefined;
  if (!phone || place.label?.kind === "PHONE") return phone;
  if (phone.startsWith("00")) return /^00\d{1,3}-\d/.test(phone) ? phone : undefined;
  const isAdded = /^\+\d+$/.test(phone) && /\d{6} $/.test(place.before);
  return isAdded || phone.startsWith("+ ") || (!HAS_SPACE.test(phone) && isArithmetic(place, phone))
    ? undefined
    : phone;
}

function nationalAt(place: Place): string | undefined {
  const { text, index, before, label } = place;
  const grouped = matchAt(GROUPED, text, index)?.[0];
  if (!grouped || label?.kind === "REFERENCE" || ROUND_AMOUNT.test(grouped)) return undefined;
  const byForm =
    matchAt(NORTH_AMERICAN, text, index)?.[0] ??
    (/^\(?0[1-9]/.test(grouped) ? partWithDigits(grouped, 10, 12) : undefined);
  if (label?.kind === "PHONE") {
    if (byForm || !label.direct) return byForm ?? /^[2-9]\d\d-\d{4}$/.exec(grouped)?.[0];
    return partWithDigits(grouped, 7, 15);
  }
  if (!byForm || isArithmetic(place, byForm)) return undefined;
  const isId = /^\d+$/.test(byForm) ? ID_BEFORE.test(before) : /[a-z][/@]$/i.test(before);
  // `range(200) 300-4000` is a call.
  if (isId || (byForm.startsWith("(") && /[a-z]$/.test(before))) return undefined;
  const standsAlone = byForm === grouped && !/[\d.][\s,]*[a-z]?$/i.test(before.replace(/\.\s+$/, ""));
  return UNMISTAKABLE.test(byForm) || (standsAlone && HALF_SPACED.test(byForm)) ? byForm : undefined;
}

/** The text up to the end of each of its groups, as the later ones may belong to the next number. */
function partsOf(written: string): string[] {
  return matchesOf(DIGITS, written).map(({ 0: group, index }) => written.slice(0, index + group.length));
}

/** All of it if that fits. Otherwise another number follows, and the shortest part that fits leaves that one whole. */
function partWithDigits(written: string, min: number, max: number): string | undefined {
  const fits = (part: string) => digitsOf(part).length >= min && digitsOf(part).length <= max;
  return fits(written) ? written : partsOf(written).find(fits);
}

/** Checks the length and not the number plan, so that a mistyped or newly assigned number is still hidden. */
function isDiallable(written: string): boolean {
  const digits = digitsOf(written).replace(/^00/, "");
  // A short unbroken one is more likely a signed amount.
  if (digits.length < (written === `+${digits}` ? 10 : 7) || digits.length > 15) return false;
  // Where a short first group is set apart, it is the country code.
  const firstGroup = /^\+(\d{1,3})\D/.exec(written)?.[1];
  return (firstGroup ? [firstGroup.length] : [1, 2, 3]).some((codeLength) => {
    const lengths = nationalLengths().get(digits.slice(0, codeLength));
    const national = digits.slice(codeLength);
    if (!lengths || national.startsWith("000")) return false;
    return lengths.has(national.length) || (national.startsWith("0") && lengths.has(national.length - 1));
  });
}

let lengthsByCallingCode: Map<string, Set<number>> | undefined;

function nationalLengths(): Map<string, Set<number>> {
  if (lengthsByCallingCode) return lengthsByCallingCode;
  lengthsByCallingCode = new Map();
  const metadata = new Metadata();
  for (const country of getCountries()) {
    metadata.selectNumberingPlan(country);
    const code = getCountryCallingCode(country);
    const lengths = [...(lengthsByCallingCode.get(code) ?? []), ...(metadata.numberingPlan?.possibleLengths() ?? [])];
    lengthsByCallingCode.set(code, new Set(lengths));
  }
  return lengthsByCallingCode;
}

const COUNTRY_AND_CHECK_DIGITS = /\b[a-zA-Z]{2}\d\d/g;
const SEPARATORS = /[ \u00a0\u202f-]/g;

/** Each country's IBANs have one length, which tells where a spaced one ends and the next word begins. */
const FORM_BY_COUNTRY = new Map(
  Object.entries(countrySpecs).flatMap(([country, { chars }]) =>
    chars ? [[country, new RegExp(`(?:${SEPARATORS.source}?[a-z\\d]){${chars}}(?![a-z\\d])`, "iy")]] : [],
  ),
);

export function findIbans(text: string): PiiMatch[] {
  return matchesOf(COUNTRY_AND_CHECK_DIGITS, text).flatMap(({ 0: opening, index }) => {
    const form = FORM_BY_COUNTRY.get(opening.slice(0, 2).toUpperCase());
    const iban = form && matchAt(form, text, index)?.[0];
    return iban && isValidIBAN(iban.replace(SEPARATORS, "").toUpperCase()) ? piiAt("IBAN", index, iban) : [];
  });
}
