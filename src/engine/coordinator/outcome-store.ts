import type { OutcomeBatch } from "../protocol.ts";
import { addSpend, type Outcome, type RecordedOutcome, type Spend, type Spending } from "../protocol.ts";
import type { TaskGrid } from "../task-grid.ts";

// A row holds one batch's outcomes for one block, so a write costs the same for one case as for hundreds.
// In what is stored, a batch is called a report.
const SCHEMA = `
  create table if not exists reports (id text primary key, spending text not null) without rowid;
  create table if not exists outcomes (
    block integer not null, report text not null, outcomes text not null, primary key (block, report)
  ) without rowid;
  create table if not exists content_digests (block integer primary key, digests text not null);`;

/** What a coordinator keeps on disk: each task's first outcome, and what was spent. */
export class OutcomeStore {
  readonly #storage: DurableObjectStorage;
  #hasTables = false;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
  }

  /** The tables wait for their first use, so that a late message leaves no storage behind for a forgotten run. */
  get #sql(): SqlStorage {
    if (!this.#hasTables) this.#storage.sql.exec(SCHEMA);
    this.#hasTables = true;
    return this.#storage.sql;
  }

  has(batch: string): boolean {
    return this.#sql.exec("select 1 from reports where id = ?", batch).toArray().length > 0;
  }

  /** All or nothing: a batch that was half stored would be taken for a duplicate when it is sent again. */
  add(grid: TaskGrid, { id, outcomes, spending }: OutcomeBatch): void {
    const sql = this.#sql;
    this.#storage.transactionSync(() => {
      sql.exec("insert into reports values (?, ?)", id, JSON.stringify([...spending]));
      for (const [block, ofBlock] of Map.groupBy(outcomes, ({ task }) => grid.blockOf(grid.index(task)))) {
        sql.exec("insert into outcomes values (?, ?, ?)", block, id, JSON.stringify(ofBlock));
      }
    });
  }

  /** In the order of their tasks, which puts every answer before the verdicts on it. */
  outcomes(block: number): RecordedOutcome[] {
    return this.#rows(block)
      .flatMap(({ report, outcomes }) => outcomes.map((outcome) => Object.assign(outcome, { report })))
      .sort((a, b) => a.task - b.task);
  }

  /** Forgets outcomes, so that their tasks are done again. */
  discard(block: number, isDiscarded: (outcome: Outcome) => boolean): void {
    for (const { report, outcomes } of this.#rows(block)) {
      if (!outcomes.some(isDiscarded)) continue;
      const kept = JSON.stringify(outcomes.filter((outcome) => !isDiscarded(outcome)));
      this.#sql.exec("update outcomes set outcomes = ? where block = ? and report = ?", kept, block, report);
    }
    this.#sql.exec("delete from content_digests where block = ?", block);
  }

  spending(): Spending {
    const total: Spending = new Map();
    for (const row of this.#sql.exec<{ spending: string }>("select spending from reports")) {
      for (const [model, spend] of JSON.parse(row.spending) as [string, Spend][]) addSpend(total, model, spend);
    }
    return total;
  }

  /** Blocks get their content in order. */
  blocksWithContent(): number {
    return (
      this.#sql.exec<{ count: number | null }>("select max(block) + 1 as count from content_digests").one().count ?? 0
    );
  }

  contentDigests(block: number): string[] | undefined {
    const [row] = this.#sql
      .exec<{ digests: string }>("select digests from content_digests where block = ?", block)
      .toArray();
    return row && JSON.parse(row.digests);
  }

  setContentDigests(block: number, digests: string[]): void {
    this.#sql.exec("replace into content_digests values (?, ?)", block, JSON.stringify(digests));
  }

  #rows(block: number): { report: string; outcomes: Outcome[] }[] {
    return this.#sql
      .exec<{ report: string; outcomes: string }>("select report, outcomes from outcomes where block = ?", block)
      .toArray()
      .map(({ report, outcomes }) => ({ report, outcomes: JSON.parse(outcomes) }));
  }
}
