import { matchAt } from "./finding.ts";
import { DASH, digitsOf, END, isReference, SPACE } from "./number-context.ts";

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
export function cardAt(text: string, index: number): string | undefined {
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
