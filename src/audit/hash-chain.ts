import { sha256Hex } from "../core/digest.ts";
import { sanitizeJson } from "../core/input.ts";
import { AUDIT_PAGE_BYTES, AUDIT_PAGE_ROWS, MAX_AUDIT_PROBLEMS } from "../core/limits.ts";
import type { Problem } from "../core/proof/attestation.ts";
import {
  type ChainHead,
  chainProblems,
  EMPTY_CHAIN,
  type LoggedEvent,
  rowAfter,
  type StoredRow,
} from "../core/proof/chain.ts";
import { firstPage, type Sized } from "../platform/rows.ts";
import { isSealed, seal } from "../platform/seal.ts";
import type { Tenant } from "../platform/tenant.ts";

export interface IdentifiedEvent extends LoggedEvent {
  event_id: string;
}

export interface RowQuery {
  order: "asc" | "desc";
  limit: number;
  /** The last row of the page before. */
  cursor?: number | undefined;
}

/** The hash chain, in the Durable Object's SQLite. Every method is synchronous, so no two calls interleave. */
export class RowStore {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
    sql.exec(`create table if not exists rows (
      seq integer primary key, event_id text not null unique, hash text not null, body text not null)`);
  }

  #select<Row>(query: string, ...values: (string | number)[]): Row[] {
    return this.#sql.exec(query, ...values).toArray() as Row[];
  }

  head(): ChainHead {
    return this.#select<ChainHead>("select seq, hash from rows order by seq desc limit 1")[0] ?? EMPTY_CHAIN;
  }

  /** Ignores an event whose id it has seen, so a drain that was cut short can be repeated. */
  append(events: IdentifiedEvent[]): void {
    let head = this.head();
    for (const { event_id, ...event } of events) {
      // One lone surrogate, which has no canonical form, would otherwise hold up every later event.
      const row = rowAfter(head, sanitizeJson(event, Number.POSITIVE_INFINITY) as LoggedEvent);
      const insert = "insert into rows values (?, ?, ?, ?) on conflict (event_id) do nothing returning seq";
      if (this.#select(insert, row.seq, event_id, row.hash, row.body).length > 0) head = row;
    }
  }

  at(seq: number): StoredRow | undefined {
    return this.#select<StoredRow>("select seq, hash, body from rows where seq = ?", seq)[0];
  }

  ofEvent(eventId: string): StoredRow | undefined {
    return this.#select<StoredRow>("select seq, hash, body from rows where event_id = ?", eventId)[0];
  }

  /** Up to `limit` rows, and fewer if they are large. */
  page({ order, limit, cursor }: RowQuery): { rows: StoredRow[]; hasMore: boolean } {
    const [after, before] = order === "asc" ? [cursor ?? 0, undefined] : [0, cursor];
    const from = `from rows where seq > ? and seq < ? order by seq ${order} limit ?`;
    const bounds = [after, before ?? Number.MAX_SAFE_INTEGER];
    const sizes = this.#select<Sized>(`select seq, octet_length(body) as bytes ${from}`, ...bounds, limit + 1);
    const count = Math.min(firstPage(sizes, AUDIT_PAGE_BYTES).length, limit);
    return { rows: this.#select(`select seq, hash, body ${from}`, ...bounds, count), hasMore: sizes.length > count };
  }

  hashes(after: number, last: number): string[] {
    const query = "select hash from rows where seq > ? and seq <= ? order by seq";
    return this.#select<ChainHead>(query, after, last).map(({ hash }) => hash);
  }

  /** Covers every stored byte of the rows. A row holds no newline, so with their count the text splits one way only. */
  digest(after: number, last: number): string {
    const { count, hashes, bodies } = this.#sql
      .exec<{ count: number; hashes: ArrayBuffer | null; bodies: ArrayBuffer | null }>(
        `select count(hash) + count(body) as count,
                cast(group_concat(hash, char(10)) as blob) as hashes,
                cast(group_concat(body, char(10)) as blob) as bodies
         from rows where seq > ? and seq <= ?`,
        after,
        last,
      )
      .one();
    return [count, ...[hashes, bodies].map((bytes) => sha256Hex(new Uint8Array(bytes ?? [])))].join(" ");
  }
}

export interface Rehashed {
  checked: number;
  problems: Problem[];
}

interface CheckedPage extends Rehashed {
  end: ChainHead;
}

/**
 * Rehashes the chain, a page at a time. A call to SHA-256 costs ten times what hashing a row's bytes does, so a full
 * page that has passed row by row is sealed, and later passes hash it in one piece. If that digest differs, the page
 * is checked row by row again, which names the fault.
 */
export class Rehasher {
  readonly #sql: SqlStorage;
  readonly #rows: RowStore;
  readonly #tenant: Tenant;

  constructor(sql: SqlStorage, rows: RowStore, tenant: Tenant) {
    this.#sql = sql;
    this.#rows = rows;
    this.#tenant = tenant;
    sql.exec("create table if not exists pages (start integer primary key, last integer not null, seal text not null)");
  }

  /** The end of the last sealed page that `seq` covers. */
  pageStart(seq: number): ChainHead {
    const query = "select last from pages where start < ?1 and last <= ?1 order by start desc limit 1";
    const [page] = this.#sql.exec<{ last: number }>(query, seq).toArray();
    return (page && this.#rows.at(page.last)) ?? EMPTY_CHAIN;
  }

  async rehash(start: ChainHead, last: number): Promise<Rehashed> {
    const total: Rehashed = { checked: 0, problems: [] };
    for (let head = start; head.seq < last && total.problems.length < MAX_AUDIT_PROBLEMS; ) {
      // Yields between pages, so that a long pass never holds up an append.
      if (head !== start) await scheduler.wait(0);
      const page = this.#inOnePiece(head, last) ?? this.#rowByRow(head, last);
      total.checked += page.checked;
      total.problems.push(...page.problems.slice(0, MAX_AUDIT_PROBLEMS - total.problems.length));
      head = page.end;
    }
    return total;
  }

  #inOnePiece(start: ChainHead, last: number): CheckedPage | undefined {
    const query = "select last, seal from pages where start = ? and last <= ?";
    const [page] = this.#sql.exec<{ last: number; seal: string }>(query, start.seq, last).toArray();
    const end = page && this.#rows.at(page.last);
    if (!page || !end) return undefined;
    const isUnchanged = isSealed(this.#tenant.env, ...this.#sealed(start, end.seq), page.seal);
    return isUnchanged ? { end, checked: end.seq - start.seq, problems: [] } : undefined;
  }

  #rowByRow(start: ChainHead, last: number): CheckedPage {
    const limit = Math.min(AUDIT_PAGE_ROWS, last - start.seq);
    const { rows } = this.#rows.page({ order: "asc", cursor: start.seq, limit });
    const end = rows.at(-1);
    if (!end) throw new Error("The log lost rows while it was being checked.");
    const problems = chainProblems(start, rows);
    const isFull = rows.length === AUDIT_PAGE_ROWS || rows.length < limit;
    if (isFull && problems.length === 0) {
      const pageSeal = seal(this.#tenant.env, ...this.#sealed(start, end.seq));
      this.#sql.exec("insert or replace into pages values (?, ?, ?)", start.seq, end.seq, pageSeal);
    }
    return { end, checked: rows.length, problems };
  }

  #sealed(start: ChainHead, last: number): [context: string, text: string] {
    const page = JSON.stringify([start.seq, start.hash, last, this.#rows.digest(start.seq, last)]);
    return [`audit page ${this.#tenant.workspaceId}`, page];
  }
}
