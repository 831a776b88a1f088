import { getCountries, getCountryCallingCode, Metadata } from "libphonenumber-js/min";
import { matchAt, matchesOf } from "./finding.ts";
import { DASH, digitsOf, END, isReference, labelledBy, SPACE } from "./number-context.ts";

const DIGITS = /\d+/g;
const GAP = `[${SPACE}${DASH}.]`;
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
export function phoneAt(text: string, index: number): string | undefined {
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
