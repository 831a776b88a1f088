import { parentHash, type Subtrees, subtreesOver } from "../core/proof/merkle.ts";
import { giveWay } from "./batches.ts";
import type { RowStore } from "./row-store.ts";

/** Narrower subtrees are hashed from their rows when a proof needs them, which saves seven writes in eight. */
const STORED_WIDTH = 16;
const ROWS_PER_TURN = 256;

/** The Merkle tree over the rows' hashes. What it stores is never trusted: each proof is checked before it is used. */
export class TreeStore {
  readonly #sql: SqlStorage;
  readonly #rows: RowStore;

  constructor(sql: SqlStorage, rows: RowStore) {
    this.#sql = sql;
    this.#rows = rows;
    sql.exec(`create table if not exists nodes (
      width integer, start integer, hash text not null, primary key (width, start)) without rowid`);
  }

  readonly subtrees: Subtrees = (start, width) => {
    if (width < STORED_WIDTH) return this.#fromRows(start, width);
    const query = "select hash from nodes where width = ? and start = ?";
    return this.#sql.exec<{ hash: string }>(query, width, start).toArray()[0]?.hash ?? "";
  };

  /** Stores the subtrees that the rows after `oldSize` complete. Safe to repeat. */
  async grow(oldSize: number, size: number): Promise<void> {
    for (let end = oldSize - (oldSize % STORED_WIDTH) + STORED_WIDTH; end <= size; end += STORED_WIDTH) {
      let hash = this.#fromRows(end - STORED_WIDTH, STORED_WIDTH);
      for (let width = STORED_WIDTH; end % width === 0; width *= 2) {
        if (width > STORED_WIDTH) hash = parentHash(this.subtrees(end - width, width / 2), hash);
        this.#sql.exec("insert or replace into nodes values (?, ?, ?)", width, end - width, hash);
      }
      if (end % ROWS_PER_TURN === 0) await giveWay();
    }
  }

  #fromRows(start: number, width: number): string {
    return subtreesOver(this.#rows.hashes(start, start + width))(0, width);
  }
}
