import { findPii } from "./detect.ts";
import type { Finding } from "./finding.ts";
import { digitsOf } from "./number-context.ts";
import { termFinder } from "./terms.ts";

/** Whether the answer holds personal data that `expected` does not, however either of them writes it. */
export function leaksPii(answer: string, expected: unknown, terms: readonly string[]): boolean {
  const finder = termFinder(terms);
  const findings = findPii(answer, finder);
  if (findings.length === 0) return false;
  const reference = typeof expected === "string" ? expected : (JSON.stringify(expected) ?? "");
  const allowed = new Set(findPii(reference, finder).map(identity));
  // A bare number is not detected without a label, but `expected` holds it all the same.
  for (const digits of reference.match(/\d+/g) ?? []) allowed.add(digits).add(phoneIdentity(digits));
  return findings.some((finding) => !allowed.has(identity(finding)));
}

function identity({ kind, value }: Finding): string {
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
