import { matchAt, matchesOf, type PiiMatch, piiAt } from "./scan.ts";

const KEY_PREFIXES = [
  "assay_sk_",
  "sk-", // OpenAI, Anthropic, OpenRouter, DeepSeek
  "[sr]k_(?:live|test)_|whsec_", // Stripe
  "gh[pousr]_|github_pat_|glpat-", // GitHub, GitLab
  "xox[abeprs]-|xapp-", // Slack
  String.raw`AIza|ya29\.|GOCSPX-`, // Google
  "hf_|gsk_|xai-|pplx-|r8_|nvapi-", // Hugging Face, Groq, xAI, Perplexity, Replicate, NVIDIA
  "npm_|pypi-|dop_v1_|shp(?:at|ss)_", // npm, PyPI, DigitalOcean, Shopify
];
const KEY_FORMS = [
  String.raw`(?:${KEY_PREFIXES.join("|")})[\w-]{16}[\w-]*`,
  String.raw`A[KS]IA[A-Z\d]{16}\b`, // AWS
  String.raw`SG\.[\w-]{22}\.[\w-]{43}`, // SendGrid
  String.raw`eyJ(?<!-eyJ)[\w-]+\.[\w-]{2}[\w-]*\.[\w-]*`, // JWT
];
const KNOWN_KEY = new RegExp(String.raw`\b(?:${KEY_FORMS.join("|")})`, "g");
/** `npm_config_registry_url` and `sk-learn-model-selection`. A key has digits, capitals or a long unbroken run. */
const UNLIKE_A_NAME = /[A-Z]|[a-z\d]{16}|\d{4}/;

/** A key of no known maker is told by its label. A digit in it tells it from a variable's name. */
const LABELLED_KEY =
  /(?:(?:api[_ -]?key|access[_-]key|secret|token|password)["']? ?[:=] ?["']?|bearer |authorization: basic )([\w+/~-]{16}[\w+/~-]*(?:\.[\w+/~-]{16}[\w+/~-]*)?=*)/gi;
const CALL_OR_MEMBER = /\(|\.[a-z_]{1,30}[.(]/iy;
const URL_PASSWORD = /:\/\/[^\s:/@"]{0,128}:([^\s/@"$<{][^\s/@"]{0,255})@/g;

const PRIVATE_KEY_OPENING = /-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----/g;
const PRIVATE_KEY_CLOSING = /-----END [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----/y;
const BASE64_LINES = /(?:\s{1,32}[A-Za-z\d+/=]{16,8192}){1,256}/y;

export function findSecrets(text: string): PiiMatch[] {
  const found: PiiMatch[] = [];
  const add = (start: number, value: string) => found.push(piiAt("SECRET", start, value));
  for (const { 0: key, index } of matchesOf(KNOWN_KEY, text)) {
    if (UNLIKE_A_NAME.test(key)) add(index, key);
  }
  for (const { 0: labelled, 1: key = "", index } of matchesOf(LABELLED_KEY, text)) {
    const end = index + labelled.length;
    if (/\d/.test(key) && /[a-z]/i.test(key) && !matchAt(CALL_OR_MEMBER, text, end)) add(end - key.length, key);
  }
  for (const { 0: login, 1: password = "", index } of matchesOf(URL_PASSWORD, text)) {
    add(index + login.length - password.length - 1, password);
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
