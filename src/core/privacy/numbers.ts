import { countrySpecs, isValidIBAN } from "ibantools";
import { getCountries, getCountryCallingCode, Metadata } from "libphonenumber-js/min";
import { matchAt, matchesOf, type PiiKind, type PiiMatch, piiAt } from "./scan.ts";

// Models and word processors write non-breaking spaces and hyphens, and en dashes.
const SPACE = String.raw` \u00a0\u202f`;
const DASH = String.raw`\-\u2010-\u2013`;

/** The number goes no further: what follows is no part of an id, a decimal, a time or an amount. */
const END = String.raw`(?![\w%€]|-\w|[.:]\d)`;

/** What can stand between a label and its number: `phone number is `, `"order_id": "`, `Tel. no: `. */
const FILLER = String.raw`(?:[\s"'*_.:=#>-]|number|num|no|nr|id|is|was|me|us|at|on){0,12}`;

/** A test of whether one of the `labels` introduces the number at an index. */
function labelledBy(labels: string): (text: string, index: number) => boolean {
  const pattern = new RegExp(`(?<=(?:${labels})${FILLER})`, "iy");
  return (text, index) => matchAt(pattern, text, index) !== null;
}

const isReference = labelledBy(
  "(?<![a-z])(?:order|invoice|ticket|tracking|ref|reference|sku|serial|isbn|imei|build|version|timestamp)",
);

export function digitsOf(text: string): string {
  return text.replace(/\D/g, "");
}

/** Seven digits close together, where they do not continue an id, a decimal or an amount. */
const CANDIDATE = new RegExp(
  String.raw`[+(\d](?<!(?:[\w$€£¥]|[\d-]\.|\w-)\d|\w\+)(?=(?:[${SPACE}${DASH}./()+]{0,3}\d){6})`,
  "g",
);

const SSN = new RegExp(String.raw`(?!000|666)\d{3}([${SPACE}${DASH}]?)(?!00)\d\d\1(?!0000)\d{4}${END}`, "y");
const isLabelledSsn = labelledBy("ssn|social[ _]?security");

function ssnAt(text: string, index: number): string | undefined {
  const [written, gap] = matchAt(SSN, text, index) ?? [];
  return written && (gap ? !isReference(text, index) : isLabelledSsn(text, index)) ? written : undefined;
}

const READERS: [PiiKind, typeof ssnAt][] = [
  ["CARD", cardAt],
  ["SSN", ssnAt],
  ["PHONE", phoneAt],
];

/** Payment cards, social security numbers and phones. Each reader looks a bounded way, so the scan is linear. */
export function findNumbers(text: string): PiiMatch[] {
  const found: PiiMatch[] = [];
  for (let candidate = matchAt(CANDIDATE, text, 0); candidate; candidate = CANDIDATE.exec(text)) {
    for (const [kind, read] of READERS) {
      const written = read(text, candidate.index);
      if (!written) continue;
      found.push(piiAt(kind, candidate.index, written));
      CANDIDATE.lastIndex = candidate.index + written.length;
      break;
    }
  }
  return found;
}

const GAP = `[${SPACE}${DASH}.]`;
/** Longest first, as the group after the fourth may be the card's own or its security code. */
const FORMS = [
  String.raw`\d{13,19}`,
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

/** The payment card number that starts at `index`. */
function cardAt(text: string, index: number): string | undefined {
  for (const form of FORMS) {
    const written = matchAt(form, text, index)?.[0];
    if (!written) continue;
    const digits = digitsOf(written);
    // One long number in ten passes the Luhn check by chance.
    if (ISSUED.test(digits) && passesLuhn(digits) && !(written === digits && isReference(text, index))) return written;
  }
  return undefined;
}

function passesLuhn(digits: string): boolean {
  let sum = 0;
  for (let fromEnd = 0; fromEnd < digits.length; fromEnd++) {
    const weighted = Number(digits[digits.length - 1 - fromEnd]) * (1 + (fromEnd % 2));
    sum += weighted > 9 ? weighted - 9 : weighted;
  }
  return sum % 10 === 0;
}

const DIGITS = /\d+/g;
const DATE = String.raw`(?:(?:19|20)\d\d[-./][01]?\d[-./][0-3]?\d|[0-3]?\d[-./][0-3]?\d[-./](?:19|20)\d\d)(?!\d)`;
const PHONE_END = String.raw`(?:${END}|(?=x\d|ext))`;
/** Groups of digits as people write them, stopping short of a date. */
const GROUPS = String.raw`(?!${DATE})(?:\(\+?\d{1,5}\)${GAP}?)?\d{1,15}(?:(?:${GAP}?\(\d{1,5}\)${GAP}?|${GAP}|/| [-/] )(?!${DATE})\d{1,12}){0,7}`;

const INTERNATIONAL = new RegExp(
  String.raw`(?:\+|(?=\(\+)|(?:00|\+ )(?=[1-9]\d{0,2}${GAP}))${GROUPS}${PHONE_END}`,
  "y",
);
const GROUPED = new RegExp(GROUPS + PHONE_END, "y");
const NORTH_AMERICAN = new RegExp(
  String.raw`(?:1${GAP}?)?(?:\([2-9]\d\d\)${GAP}?\d{3}${GAP}?|[2-9]\d\d${GAP}\d{3}${GAP})\d{4}${PHONE_END}`,
  "y",
);
/** Most other countries dial a 0 first. Unbroken, only British, German and French mobiles stand out from ids. */
const TRUNK_PREFIXED = /^(?:\(?0[1-9]\d{0,3}\D|(?:07\d{9}|01[5-7]\d{8,9}|0[67]\d{8})(?!\d))/;
/** Coordinates, signed amounts and IP addresses. `+1.4155550132` is how domain registries write a phone. */
const DOTTED_FIGURE = /^(?!\+1\.[2-9]\d{9}$)\+?\d+(?:\.\d+|(?:\.\d{1,3}){3})$/;

const isLabelled = labelledBy(
  "phone|(?<![a-z])(?:tel|tél|telefon[eo]?|teléfono|mobile?|cell|fax|whatsapp|sms|call(?!_)|(?:text|reach) (?:me|us))",
);

/** The phone number that starts at `index`. */
function phoneAt(text: string, index: number): string | undefined {
  const international = matchAt(INTERNATIONAL, text, index)?.[0];
  const phone = (international && partsOf(international).findLast(isDiallable)) || nationalAt(text, index);
  return phone && !DOTTED_FIGURE.test(phone) ? phone : undefined;
}

function nationalAt(text: string, index: number): string | undefined {
  const grouped = matchAt(GROUPED, text, index)?.[0];
  if (!grouped) return undefined;
  const byForm =
    matchAt(NORTH_AMERICAN, text, index)?.[0] ??
    (TRUNK_PREFIXED.test(grouped) ? partWithDigits(grouped, 10, 12) : undefined);
  if (byForm) return isReference(text, index) ? undefined : byForm;
  return isLabelled(text, index) ? partWithDigits(grouped, 7, 15) : undefined;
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
  return [1, 2, 3].some((codeLength) => {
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
