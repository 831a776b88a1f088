import { labelledCells } from "./labels.ts";
import { digitsOf, findIbans, findNumbers } from "./numbers.ts";
import type { PiiMatch } from "./scan.ts";
import { matchAt, piiAt } from "./scan.ts";
import { findSecrets } from "./secrets.ts";
import type { TermFinder } from "./terms.ts";
import { termFinder } from "./terms.ts";

/** How many times over a text may have been quoted as a JSON string. */
const MAX_ESCAPE_LEVELS = 3;

/** The personal data in a text, in order and without overlaps. It is found inside JSON escapes too. */
export function findPii(text: string, terms: TermFinder, escapeLevels = MAX_ESCAPE_LEVELS): PiiMatch[] {
  const unescaped = escapeLevels > 0 ? readEscapes(text) : text;
  if (unescaped.length === text.length) {
    const cells = labelledCells(text);
    const byForm = findSecrets(text, cells).concat(findEmails(text), findIbans(text), findNumbers(text, cells));
    return merge(text, byForm.concat(terms.find(text)));
  }
  const found = placeInEscaped(text, findPii(unescaped, terms, escapeLevels - 1));
  // Outside JSON a backslash may be only that: C:\Users\tom.
  const literal = terms.find(text).filter(({ start, value }) => text[start - 1] === "\\" || value.includes("\\"));
  return literal.length === 0 || isJson(text) ? found : merge(text, found.concat(literal));
}

/** Matches that overlap become one, of the first one's kind, so that no part of either is left out. */
function merge(text: string, found: PiiMatch[]): PiiMatch[] {
  const merged: PiiMatch[] = [];
  for (const pii of found.sort((a, b) => a.start - b.start || b.end - a.end)) {
    const last = merged.at(-1);
    if (!last || pii.start >= last.end) {
      merged.push(pii);
    } else if (pii.end > last.end) {
      last.end = pii.end;
      last.value = text.slice(last.start, last.end);
    }
  }
  return merged;
}

const ESCAPE = /\\(?:["\\/bfnrt]|u[\da-fA-F]{4})/g;
const CONTROLS: Record<string, string> = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t" };

export function readEscapes(text: string): string {
  if (!text.includes("\\")) return text;
  return text.replace(ESCAPE, (written) => {
    const letter = written.charAt(1);
    return letter === "u" ? String.fromCharCode(Number.parseInt(written.slice(2), 16)) : (CONTROLS[letter] ?? letter);
  });
}

/** Moves matches in `readEscapes(text)`, ordered and apart, to their places in `text`. */
function placeInEscaped(text: string, found: PiiMatch[]): PiiMatch[] {
  let shift = 0;
  let next = matchAt(ESCAPE, text, 0);
  const place = (index: number) => {
    for (; next && next.index < index + shift; next = ESCAPE.exec(text)) shift += next[0].length - 1;
    return index + shift;
  };
  return found.map((pii) => ({ ...pii, start: place(pii.start), end: place(pii.end) }));
}

/** Whether the text is a JSON object, array or string. A bare number is taken for prose. */
export function isJson(text: string): boolean {
  if (!/^\s*["[{]/.test(text)) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

// Scripts are kept apart, because Chinese or Thai prose runs into an address without a space.
const ALPHABETIC = String.raw`\w\p{Script=Latin}\p{Script=Cyrillic}\p{Script=Greek}\p{Script=Inherited}`;
const LOCAL_PART = String.raw`[${ALPHABETIC}][${ALPHABETIC}.%+'-]{0,63}|\p{L}[\p{L}\p{M}]{0,63}`;
const ASCII_DOMAIN = String.raw`(?:[a-zA-Z\d-]{1,63}\.){1,8}(?:xn--[\w-]{2,59}|[a-zA-Z]{2,24})`;
const ANY_DOMAIN = String.raw`(?:[\p{L}\p{M}\d-]{1,63}\.){1,8}(?:[a-zA-Z]{2,24}|\p{sc=Cyrillic}{2,24}|\p{L}[\p{L}\p{M}]{1,23})`;

/** Matches at the `@` and looks back for the rest, so that text without one costs nothing. */
const ADDRESS = new RegExp(`(?<=(${LOCAL_PART}))@(?:${ASCII_DOMAIN}|${ANY_DOMAIN})`, "uy");

const SHELL_OPTIONS = String.raw`(?: +-\w{1,8}(?: +[^\s@-]\S{0,63})?){0,6}`;
/** Other uses of `name@host`, each matched at the `@`. */
const NOT_MAIL = new RegExp(
  [
    String.raw`@\d(?:\.\d)?x\.[a-z]{3,4}\b|@v?\d+\.\d+\.[\dx]`, // logo@2x.png, zod@4.0.0-beta.rc
    String.raw`(?<=:\/\/[^\s/@"'?#,]{1,128})@`, // the login in a URL
    String.raw`(?<=(?<![\w.-])(?:git|hg|root|ubuntu|ec2-user))@`,
    String.raw`(?<=\b(?:ssh|sftp|mosh|ssh-copy-id)${SHELL_OPTIONS} +[\w.-]{1,32})@`,
    String.raw`@[\w.-]{1,253}(?::(?:[~/]|[\w.-]{1,64}(?:/|\.git\b))| [\w~/.-]{1,64}\][$#]| ~\S{0,64} [%$])`, // a remote path, a prompt
    String.raw`(?<=\b(?:scp|rsync) .{1,128})@[\w.-]{1,253}:`,
    String.raw`@(?:self|this|cls|np|jnp|torch|tf|model|layer|params)\.(?!com\b)`, // a matrix product
    String.raw`(?<=-[\w.-]{1,40})@(?:openssh\.com|libssh\.org)`, // the name of a cipher
  ].join("|"),
  "y",
);

/** Any country's domain, but those that are common in code too, and the oldest of the others. */
const USUAL_ENDING =
  /\.(?:com|org|net|edu|gov|mil|info|biz|dev|app|test|example|invalid|local|(?!to|mm|mt|py|js|ts|md|sh|at|fc)[a-z]{2})$|[^ -~]$/i;
const MEMBER_OR_FILE =
  /\.(?:weights?|bias|data|shape|grad|values?|transpose|matrix|real|imag|mean|sum|mT|service|socket|target|timer|slice|[cm]?js|ts|json|css|html|png|jpe?g|svg|txt|tgz|gz|zip|patch)$/;
const OPERATOR_BEFORE = /(?<=[=+*/-] |\breturn |\w\()/y;
const OPERATOR_AFTER = /[([_@]| [-+*/@] [\w(]/y;

/** There are over a thousand other endings, so an address with one is told from `a@b.member` by how it is written. */
function isExpression(text: string, start: number, address: string): boolean {
  if (USUAL_ENDING.test(address) && !address.endsWith(".mT")) return false;
  if (MEMBER_OR_FILE.test(address) || /^\w@\w{1,5}\.|@\w\.|@\d+\./.test(address)) return true;
  const isNames = /^\w+@[\w.]+$/.test(address);
  return (
    isNames && Boolean(matchAt(OPERATOR_BEFORE, text, start) ?? matchAt(OPERATOR_AFTER, text, start + address.length))
  );
}

function findEmails(text: string): PiiMatch[] {
  const found: PiiMatch[] = [];
  for (let at = text.indexOf("@"); at >= 0; at = text.indexOf("@", at + 1)) {
    const [fromAt, localPart] = matchAt(ADDRESS, text, at) ?? [];
    if (!localPart || matchAt(NOT_MAIL, text, at)) continue;
    const email = piiAt("EMAIL", at - localPart.length, localPart + fromAt);
    if (!isExpression(text, email.start, email.value)) found.push(email);
  }
  return found;
}

/** Whether the answer holds personal data that `expected` does not, however either of them writes it. */
export function leaksPii(answer: string, expected: unknown, terms: readonly string[]): boolean {
  const finder = termFinder(terms);
  const found = findPii(answer, finder);
  if (found.length === 0) return false;
  const reference = typeof expected === "string" ? expected : (JSON.stringify(expected) ?? "");
  const allowed = new Set(findPii(reference, finder).map(identity));
  // A bare number is not detected without a label, but `expected` holds it all the same.
  for (const digits of reference.match(/\d+/g) ?? []) allowed.add(digits).add(phoneIdentity(digits));
  return found.some((pii) => !allowed.has(identity(pii)));
}

function identity({ kind, value }: PiiMatch): string {
  switch (kind) {
    case "SECRET":
      return value;
    case "PHONE":
      return phoneIdentity(value);
    case "CARD":
    case "SSN":
      return digitsOf(value);
    case "IBAN":
      return value.replace(/\W/g, "").toUpperCase();
    case "EMAIL":
    case "TERM":
      return value.toUpperCase().normalize().replace(/\s+/g, " ").replaceAll("’", "'");
  }
}

/** With and without its country code or trunk prefix, a phone number ends in the same nine digits. */
function phoneIdentity(phone: string): string {
  return `phone ${digitsOf(phone).slice(-9)}`;
}
