import { z } from "zod";
import type { AuditRow } from "../attestation.ts";
import type { Reading } from "./read.ts";

export interface Evidence extends Reading {
  /** The audit rows that the bundle holds proofs of. */
  rows: AuditRow[];
}

export interface CheckResult {
  /** What holds if there are no failures. */
  proves: string;
  failures: string[];
}

/** It may also throw, and the error's message is then its failure. */
export type Check = (evidence: Evidence) => CheckResult;

export function provedRow({ rows }: Pick<Evidence, "rows">, type: string, subject: string): AuditRow {
  const row = rows.find((each) => each.type === type && each.subject === subject);
  if (!row) throw new Error(`The bundle has no proof of a ${type} row for ${subject}.`);
  return row;
}

export function unless(holds: boolean, failure: string): string[] {
  return holds ? [] : [failure];
}

/** Runtimes may round a function such as `Math.hypot` differently in its last bits. */
const TOLERANCE = 1e-12;

const isContainer = (value: unknown) => typeof value === "object" && value !== null;

function shown(value: unknown): string {
  if (value === undefined) return "nothing";
  const text = JSON.stringify(value);
  return text.length > 60 ? `${text.slice(0, 60)}…` : text;
}

/** A sentence for each value at `path` in the bundle that is not what `source` gives. */
export function differences(stated: unknown, expected: unknown, path: PropertyKey[], source: string): string[] {
  if (isContainer(stated) && isContainer(expected) && Array.isArray(stated) === Array.isArray(expected)) {
    const [ours, theirs] = [new Map(Object.entries(stated)), new Map(Object.entries(expected))];
    return [...new Set([...ours.keys(), ...theirs.keys()])].flatMap((key) =>
      differences(ours.get(key), theirs.get(key), [...path, Array.isArray(stated) ? Number(key) : key], source),
    );
  }
  const areNumbers = typeof stated === "number" && typeof expected === "number";
  if (areNumbers ? Math.abs(stated - expected) <= TOLERANCE : stated === expected) return [];
  return [`${z.core.toDotPath(path)} is ${shown(stated)}, but ${source} gives ${shown(expected)}.`];
}
