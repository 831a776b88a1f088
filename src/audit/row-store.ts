import { sha256Hex } from "../core/digest.ts";
import { sanitizeJson } from "../core/input.ts";
import { AUDIT_PAGE_BYTES } from "../core/limits.ts";
import { type ChainHead, EMPTY_CHAIN, type LoggedEvent, rowAfter, type StoredRow } from "../core/proof/chain.ts";
import { firstPage, type Sized } from "../platform/rows.ts";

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
