import { countrySpecs, isValidIBAN } from "ibantools";
import { type Finding, findingAt, matchAt, matchesOf } from "./finding.ts";

const COUNTRY_AND_CHECK_DIGITS = /\b[a-zA-Z]{2}\d\d/g;
const SEPARATORS = /[ \u00a0\u202f-]/g;

/** Each country's IBANs have one length, which tells where a spaced one ends and the next word begins. */
const FORM_BY_COUNTRY = new Map(
  Object.entries(countrySpecs).flatMap(([country, { chars }]) =>
    chars ? [[country, new RegExp(`(?:${SEPARATORS.source}?[a-z\\d]){${chars}}(?![a-z\\d])`, "iy")]] : [],
  ),
);

export function findIbans(text: string): Finding[] {
  return matchesOf(COUNTRY_AND_CHECK_DIGITS, text).flatMap(({ 0: opening, index }) => {
    const form = FORM_BY_COUNTRY.get(opening.slice(0, 2).toUpperCase());
    const iban = form && matchAt(form, text, index)?.[0];
    return iban && isValidIBAN(iban.replace(SEPARATORS, "").toUpperCase()) ? findingAt("IBAN", index, iban) : [];
  });
}
