import { type Finding, findingAt, matchAt } from "./finding.ts";

// Scripts are kept apart, because Chinese or Thai prose runs into an address without a space.
const ALPHABETIC = String.raw`\w\p{Script=Latin}\p{Script=Cyrillic}\p{Script=Greek}\p{Script=Inherited}`;
const LOCAL_PART = String.raw`[${ALPHABETIC}][${ALPHABETIC}.%+'-]{0,63}|\p{L}[\p{L}\p{M}]{0,63}`;
const ASCII_DOMAIN = String.raw`(?:[a-zA-Z\d-]{1,63}\.){1,8}(?:xn--[\w-]{2,59}|[a-zA-Z]{2,24})`;
const ANY_DOMAIN = String.raw`(?:[\p{L}\p{M}\d-]{1,63}\.){1,8}(?:[a-zA-Z]{2,24}|\p{sc=Cyrillic}{2,24}|\p{L}[\p{L}\p{M}]{1,23})`;

/** Matches at the `@` and looks back for the rest, so that text without one costs nothing. */
const ADDRESS = new RegExp(`(?<=(${LOCAL_PART}))@(?:${ASCII_DOMAIN}|${ANY_DOMAIN})`, "uy");

/** `logo@2x.png`, `zod@4.0.0-beta.rc`, a Git remote, and the host after a password in a URL. */
const CODE =
  /@\d(?:\.\d)?x\.[a-z]{3,4}\b|@v?\d+\.\d+\.\d|(?<=\bgit)@[\w.-]{1,253}[:/]\w|(?<=:\/\/[\w.-]{0,64}:[^\s/@"?#]{1,64})@/y;

export function findEmails(text: string): Finding[] {
  const findings: Finding[] = [];
  for (let at = text.indexOf("@"); at >= 0; at = text.indexOf("@", at + 1)) {
    const [fromAt, localPart] = matchAt(ADDRESS, text, at) ?? [];
    if (localPart && !matchAt(CODE, text, at)) {
      findings.push(findingAt("EMAIL", at - localPart.length, localPart + fromAt));
    }
  }
  return findings;
}
