import { and, desc, eq, getTableColumns, lt, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn, SQLiteTable } from "drizzle-orm/sqlite-core";
import { MAX_LIST_PAGE_BYTES } from "../core/limits.ts";
import { invalid, notFound } from "./errors.ts";
import type { Tenant } from "./tenant.ts";

export type OwnedTable = SQLiteTable & { seq: SQLiteColumn; workspace_id: SQLiteColumn; id: SQLiteColumn };
type Row<T extends OwnedTable> = T["$inferSelect"];

export function byId(tenant: Tenant, table: OwnedTable, id: string): SQL {
  return sql`${eq(table.workspace_id, tenant.workspaceId)} and ${eq(table.id, id)}`;
}

/** For guards: whether some row of the table meets the conditions. */
export function rowExists(table: SQLiteTable, ...conditions: (SQL | undefined)[]): SQL {
  return sql`exists (select 1 from ${table} where ${and(...conditions)})`;
}

/** Membership in a list of any length, bound as one parameter because D1 allows only 100. */
export function inList(column: SQLiteColumn, values: readonly (string | number)[]): SQL {
  return sql`${column} in (select value from json_each(${JSON.stringify(values)}))`;
}

/** Inserts rows bound as one JSON array, for the same reason. The `where` lets SQLite parse a conflict clause after it. */
export function insertRows<T extends SQLiteTable>(
  { db }: Pick<Tenant, "db">,
  table: T,
  rows: Record<string, unknown>[],
) {
  const columns = Object.keys(getTableColumns(table));
  const eachColumn = sql.raw(columns.map((_, index) => `value ->> ${index}`).join(", "));
  const tuples = rows.map((row) => columns.map((column) => row[column]));
  return db.insert(table).select(sql`select ${eachColumn} from json_each(${JSON.stringify(tuples)}) where true`);
}

/** The rows that were read ahead and match. Undefined if there are none, and the database must be asked. */
export function knownRows<T extends SQLiteTable>(
  { known }: Tenant,
  table: T,
  matches: (row: T["$inferSelect"]) => boolean = () => true,
): T["$inferSelect"][] | undefined {
  const rows = (known?.get(table) as T["$inferSelect"][] | undefined)?.filter(matches);
  return rows?.length ? rows : undefined;
}

export async function findRow<T extends OwnedTable>(tenant: Tenant, table: T, id: string): Promise<Row<T> | undefined> {
  const [row] =
    knownRows(tenant, table, (row) => row.id === id) ??
    (await tenant.db
      .select()
      .from(table as SQLiteTable)
      .where(byId(tenant, table, id)));
  return row as Row<T> | undefined;
}

/** A loader that answers 404 for a missing row. Its `param` names the body field that held the id. */
export function loader<T extends OwnedTable>(table: T, noun: string) {
  return async (tenant: Tenant, id: string, param: string | null = null): Promise<Row<T>> => {
    const row = await findRow(tenant, table, id);
    if (!row) throw notFound(noun, id, param);
    return row;
  };
}

export function requireSameProject(row: { id: string; project_id: string }, projectId: string, param: string): void {
  if (row.project_id === projectId) return;
  throw invalid(
    `${row.id} belongs to project ${row.project_id}, not ${projectId}. Objects used together must share a project: check project_id.`,
    param,
  );
}

export interface PageQuery {
  limit: number;
  cursor?: number | undefined;
}

export interface Page<T> {
  object: "list";
  data: T[];
  next_cursor: string | null;
}

export function page<T>(data: T[], nextCursor: number | null = null): Page<T> {
  return { object: "list", data, next_cursor: nextCursor === null ? null : String(nextCursor) };
}

export interface Sized {
  seq: number;
  bytes: number;
}

/** The leading rows that fit in one page. Rows vary in size, so a count alone would not bound the memory. */
export function firstPage(rows: Sized[], maxBytes: number): Sized[] {
  let bytes = 0;
  const overflow = rows.findIndex((row, position) => {
    bytes += row.bytes;
    return position > 0 && bytes > maxBytes;
  });
  return overflow < 0 ? rows : rows.slice(0, overflow);
}

/** One page of a workspace's rows, newest first. `present` turns them into the API's objects. */
export async function listRows<T extends OwnedTable, Item>(
  tenant: Tenant,
  table: T,
  { limit, cursor }: PageQuery,
  present: (rows: Row<T>[]) => Item[] | Promise<Item[]>,
  ...conditions: (SQL | undefined)[]
): Promise<Page<Item>> {
  const afterCursor = cursor === undefined ? undefined : lt(table.seq, cursor);
  const lengths = Object.values(getTableColumns(table)).map((column) => sql`ifnull(octet_length(${column}), 0)`);
  const found = await tenant.db
    .select({ seq: sql<number>`${table.seq}`, bytes: sql<number>`${sql.join(lengths, sql` + `)}` })
    .from(table as SQLiteTable)
    .where(and(eq(table.workspace_id, tenant.workspaceId), afterCursor, ...conditions))
    .orderBy(desc(table.seq))
    .limit(limit + 1);
  const seqs = firstPage(found.slice(0, limit), MAX_LIST_PAGE_BYTES).map(({ seq }) => seq);
  const rows = await tenant.db
    .select()
    .from(table as SQLiteTable)
    .where(inList(table.seq, seqs))
    .orderBy(desc(table.seq));
  return page(await present(rows as Row<T>[]), found.length > seqs.length ? seqs.at(-1) : null);
}

/** A list's optional filter. */
export function matching(column: SQLiteColumn, value: string | undefined): SQL | undefined {
  return value === undefined ? undefined : eq(column, value);
}

/** A row without its storage columns. */
export function publicFields<R extends { seq: number; workspace_id: string }>({ seq, workspace_id, ...fields }: R) {
  return fields;
}
