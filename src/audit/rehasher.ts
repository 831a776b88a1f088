import { AUDIT_PAGE_ROWS, MAX_AUDIT_PROBLEMS } from "../core/limits.ts";
import type { Problem } from "../core/proof/attestation.ts";
import { type ChainHead, chainProblems, EMPTY_CHAIN } from "../core/proof/chain.ts";
import { isSealed, seal } from "../platform/seal.ts";
import type { Tenant } from "../platform/tenant.ts";
import { giveWay } from "./batches.ts";
import type { RowStore } from "./row-store.ts";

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
      if (head !== start) await giveWay();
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
