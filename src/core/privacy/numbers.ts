import { cardAt } from "./cards.ts";
import { type Finding, findingAt, matchAt, type PiiKind } from "./finding.ts";
import { DASH, END, isReference, labelledBy, SPACE } from "./number-context.ts";
import { phoneAt } from "./phones.ts";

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
export function findNumbers(text: string): Finding[] {
  const findings: Finding[] = [];
  for (let candidate = matchAt(CANDIDATE, text, 0); candidate; candidate = CANDIDATE.exec(text)) {
    for (const [kind, read] of READERS) {
      const written = read(text, candidate.index);
      if (!written) continue;
      findings.push(findingAt(kind, candidate.index, written));
      CANDIDATE.lastIndex = candidate.index + written.length;
      break;
    }
  }
  return findings;
}
