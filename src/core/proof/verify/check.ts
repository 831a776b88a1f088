import type { AuditRow } from "../attestation.ts";
import type { Reading } from "./read.ts";

export interface Evidence extends Reading {
  /** The audit rows that the bundle holds proofs of. */
  rows: AuditRow[];
}

export interface Finding {
  /** What holds if there are no failures. */
  proves: string;
  failures: string[];
}

/** It may also throw, and the error's message is then its failure. */
export type Check = (evidence: Evidence) => Finding;

export function provedRow({ rows }: Pick<Evidence, "rows">, type: string, subject: string): AuditRow {
  const row = rows.find((each) => each.type === type && each.subject === subject);
  if (!row) throw new Error(`The bundle has no proof of a ${type} row for ${subject}.`);
  return row;
}

export function unless(holds: boolean, failure: string): string[] {
  return holds ? [] : [failure];
}
