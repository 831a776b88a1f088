import { canonicalJson, sha256Hex } from "../digest.ts";
import type { AuditRow, Problem } from "./attestation.ts";

export interface ChainHead {
  seq: number;
  hash: string;
}

/** A row as it is kept: `body` is the exact text that was hashed. */
export interface StoredRow extends ChainHead {
  body: string;
}

export type LoggedEvent = Omit<AuditRow, "seq" | "prev_hash" | "hash">;

export const EMPTY_CHAIN: ChainHead = { seq: 0, hash: "0".repeat(64) };

export function rowAfter(head: ChainHead, event: LoggedEvent): StoredRow {
  const seq = head.seq + 1;
  const body = canonicalJson({ ...event, seq, prev_hash: head.hash });
  return { seq, body, hash: sha256Hex(body) };
}

export function parseRow({ body, hash }: StoredRow): AuditRow {
  const { seq, at, actor, type, subject, data, prev_hash } = JSON.parse(body);
  return { seq, at, actor, type, subject, data, prev_hash, hash };
}

/** What is wrong with `rows` as the continuation of a chain that ends in `head`. */
export function chainProblems(head: ChainHead, rows: StoredRow[]): Problem[] {
  return rows.flatMap((row, position) => problemOf(row, rows[position - 1] ?? head) ?? []);
}

function problemOf(row: StoredRow, previous: ChainHead): Problem | undefined {
  const { seq } = row;
  if (seq !== previous.seq + 1) return { seq: previous.seq + 1, kind: "row_missing" };
  if (sha256Hex(row.body) !== row.hash) return { seq, kind: "row_edited" };
  // Quotes inside strings are escaped, and only strings follow these two members, so the last match is the row's own.
  const link = row.body.lastIndexOf(',"prev_hash":');
  if (row.body.startsWith(`,"prev_hash":"${previous.hash}","seq":${seq},`, link)) return undefined;
  return { seq, kind: row.body.includes(`,"seq":${seq},`, link) ? "link_broken" : "row_moved" };
}
