import type { LabelledCell } from "./labels.ts";
import { matchAt, matchesOf, type PiiMatch, piiAt, placesOf, searchNear } from "./scan.ts";

const KEY_PREFIXES = [
  "assay_sk_",
  "sk-", // OpenAI, Anthropic, OpenRouter, DeepSeek
  "[sr]k_(?:live|test)_|whsec_", // Stripe
  "gh[pousr]_|github_pat_|glpat-", // GitHub, GitLab
  "xox[abeprs]-|xapp-", // Slack
  String.raw`AIza|ya29\.|GOCSPX-`, // Google
  "hf_|gsk_|xai-|pplx-|r8_|nvapi-", // Hugging Face, Groq, xAI, Perplexity, Replicate, NVIDIA
  "npm_(?!config_|package_)|pypi-|dop_v1_|shp(?:at|ss)_", // npm, PyPI, DigitalOcean, Shopify
];
const KEY_FORMS = [
  String.raw`(?:${KEY_PREFIXES.join("|")})[\w-]{16}[\w-]*`,
  String.raw`A[KS]IA[A-Z\d]{16}\b`, // AWS
  String.raw`SG\.[\w-]{22}\.[\w-]{43}`, // SendGrid
  String.raw`eyJ(?<!-eyJ)[\w-]+\.[\w-]{2}[\w-]*\.[\w-]*`, // JWT
];
const KNOWN_KEY = new RegExp(String.raw`\b(?:${KEY_FORMS.join("|")})`, "g");
/** Every form above must hold one of these near its start. */
const KEY_HINTS = /[-_J]|Iza|29\.|IA|G\./g;
const knownKeysIn = searchNear(KNOWN_KEY, "github".length);
/** `sk-learn-model-selection` is a name. A key has digits, capitals or a long unbroken run. */
const UNLIKE_A_NAME = /[A-Z]|[a-z\d]{16}|\d{4}/;

/** A key of no known maker is told by its label. A digit in it tells it from a variable's name. */
const LABELLED_KEY =
  /(?:(?:api[_ -]?key|access[_-]key|(?<!:)secret|token|password)["']? ?[:=] ?["']?|bearer |authorization: basic )([\w+/~-]{16}[\w+/~-]*(?:\.[\w+/~-]{16}[\w+/~-]*)?=*)/gi;
const labelledKeysIn = searchNear(LABELLED_KEY, "authorization".length);
/** Cursors and request ids, which APIs call tokens too. */
const TOKEN_OF_NO_ACCESS =
  /(?<=(?:next|page|pagination|continuation|forward|backward|sync|request|client|idempotency|creation|lock|change|import|export)[_-]?)token/iy;
const CALL_OR_MEMBER = /\(|\.[a-z_]{1,30}[.(]/iy;
const URL_PASSWORD = /:\/\/[^\s:/@"]{0,128}:([^\s/@"$<{][^\s/@"]{0,255})@/g;

const SECRET_NAMES = [
  String.raw`pass(?:word|wd|phrase)|\bpwd|(?<!:)secret`,
  "(?:api|access|secret|private|signing|encryption|master|licen[sc]e|auth|app)[_ -]?key",
  "(?:api|access|auth|refresh|bot|session)[_ -]?token",
  "(?<=_)(?:pass|pwd|pw|token|key)",
];
/** A name, what links it to its value, and the value: `DB_PASSWORD=…`, `"clientSecret": "…"`, `my password is …`. */
const SETTING = new RegExp(
  String.raw`(${SECRET_NAMES.join("|")})(?:_(?:base|prod|dev|test|staging|\d))?` +
    String.raw`(["'*]{0,2} ?[:=][* ]{0,3}| is:? |(?<=--\w{1,10}) |>(?=[^\s<]{1,256}</))` +
    String.raw`("[^\n"]{1,256}"|'[^\n']{1,256}'|\x60[^\s\x60]{1,256}\x60|(?![=&])(?:(?![&;][\w ]{1,20}=)[^\s"'\x60<>]){1,256})`,
  "gi",
);
const settingsIn = searchNear(SETTING, "encryption_".length);
/** Every name in `LABELLED_KEY` and `SETTING` must hold one of these. */
const NAME_HINTS = /pass|pw|cret|key|ken|bearer |: basic /gi;
const CELL_VALUE = /^([\s"`[]*)([^\s"`,;|[][^\s"`,;|\]]*)[\s"`,;|\]}]*$/;
/** What documentation and templates write where a secret would go, and the address of one. */
const STAND_IN =
  /^(?:[$<{[%/~.\\]|\w+:\/\/|arn:|v?\d+\.\d+\.\d|your|(.)\1*$|(?:my|the|some|new|old)?[_-]?(?:pass(?:wor[dt]|wd|phrase)?|pwd?|secret|token|key)$|(?:true|false|null|none|undefined|string|text|required|optional)$)|\.\.\.|…|\*\*\*|xxx|\$\{|\{\{|[_-]here$/i;
/** A call, a member, an argument, a type, or a variable named after what it holds. */
const EXPRESSION =
  /^!\d|^[!(-]*[a-z_$][\w$]*(?:[(<[]|[?!]?\.[a-z_#]|[,;)}\]])|^(?:u?int|float|bytes|base|sha|utf)-?\d|^\w*(?:password|secret|key|token)\d?$/i;
const READS_A_SETTING = /[([]$|\(\)|^(?:os|process|env|settings|config|self)\./;

/** A letter with a digit or a symbol, which a word of prose or of code seldom has. */
function looksSecret(value: string): boolean {
  return /^\S{6,}$/.test(value) && /[a-z]/i.test(value) && /[\d!@#%^]/.test(value) && !STAND_IN.test(value);
}

/** The secret that a setting holds, if it holds one. */
function secretIn(name: string, link: string, written: string): string | undefined {
  const isQuoted = /^["'`]/.test(written);
  const isEnvironment = link === "=" && name === name.toUpperCase();
  const value = isQuoted ? written.slice(1, -1) : written.replace(/[.,;:)]{1,3}$/, "");
  if (!isQuoted && (isEnvironment ? READS_A_SETTING.test(written) : EXPRESSION.test(value))) return undefined;
  // `sort_key` and `eos_token` hold no secrets.
  if (/^(?:key|token)$/i.test(name))
    return isEnvironment && value.length >= 10 && looksSecret(value) ? value : undefined;
  // In the environment, or in quotes after `password`, plain letters are a secret too.
  const isLiteral = isEnvironment || (isQuoted && /^pass\w|pwd/i.test(name) && /^[!-~]+$/.test(value));
  return (isLiteral ? value.length >= 4 && !STAND_IN.test(value) : looksSecret(value)) ? value : undefined;
}

const PRIVATE_KEY_OPENING = /-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----/g;
const PRIVATE_KEY_CLOSING = /-----END [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----/y;
const BASE64_LINES = /(?:\s{1,32}[A-Za-z\d+/=]{16,8192}){1,256}/y;

export function findSecrets(text: string, cells: LabelledCell[]): PiiMatch[] {
  const found: PiiMatch[] = [];
  const names = placesOf(NAME_HINTS, text);
  const add = (start: number, value: string) => found.push(piiAt("SECRET", start, value));
  for (const { 0: key, index } of knownKeysIn(text, placesOf(KEY_HINTS, text))) {
    if (UNLIKE_A_NAME.test(key)) add(index, key);
  }
  for (const { 0: labelled, 1: key = "", index } of labelledKeysIn(text, names)) {
    const end = index + labelled.length;
    if (matchAt(TOKEN_OF_NO_ACCESS, text, index)) continue;
    if (/\d/.test(key) && /[a-z]/i.test(key) && !matchAt(CALL_OR_MEMBER, text, end)) add(end - key.length, key);
  }
  for (const { 0: login, 1: password = "", index } of matchesOf(URL_PASSWORD, text)) {
    if (!STAND_IN.test(password)) add(index + login.length - password.length - 1, password);
  }
  for (const { 0: setting, 1: name = "", 2: link = "", 3: written = "", index } of settingsIn(text, names)) {
    const value = secretIn(name, link, written);
    if (value) add(index + setting.length - written.length + written.indexOf(value), value);
  }
  for (const { kind, start, end } of cells) {
    const cell = kind === "SECRET" ? CELL_VALUE.exec(text.slice(start, end)) : null;
    const [, margin = "", value = ""] = cell ?? [];
    if (looksSecret(value) && !EXPRESSION.test(value)) add(start + margin.length, value);
  }
  for (const { 0: opening, index } of matchesOf(PRIVATE_KEY_OPENING, text)) {
    const rest = restOfPrivateKey(text, index + opening.length);
    if (rest) add(index, opening + rest);
  }
  return found;
}

/** Up to the closing line or, for a key that was cut short, to the end of its base64. */
function restOfPrivateKey(text: string, start: number): string | undefined {
  const nextRule = text.indexOf("-----", start);
  const closing = nextRule >= 0 && matchAt(PRIVATE_KEY_CLOSING, text, nextRule)?.[0];
  if (!closing) return matchAt(BASE64_LINES, text, start)?.[0];
  // Code that handles keys names both lines with no key between them.
  const body = text.slice(start, nextRule);
  return /[A-Za-z\d+/]{16}/.test(body) ? body + closing : undefined;
}
