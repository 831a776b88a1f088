// What `wrangler d1 migrations apply` does in a deployment. It writes the simulated database's file before the runtime
// starts, so nothing is ever served from a database that is half migrated.
import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import type { Migration } from "./layout.ts";

/** Miniflare names the file after the binding, `DB`. */
const DATABASE_FILE =
  "d1/miniflare-D1DatabaseObject/e7352547963de7050bd7d94658afc4fe78b61811b7815da12d90be8e863abf4d.sqlite";

/** Applies all that the database has not had, or none of them. Call this only while the runtime is stopped. */
export function migrate(statePath: string, migrations: Migration[]): void {
  const file = join(statePath, DATABASE_FILE);
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  let database: DatabaseSync | undefined;
  try {
    database = new DatabaseSync(file);
    database.exec(`begin; create table if not exists d1_migrations (
      id integer primary key autoincrement, name text unique, applied_at timestamp not null default current_timestamp)`);
    const rows = database.prepare("select name from d1_migrations").all();
    const applied = new Set(rows.map(({ name }) => name));
    const [unknown] = applied.difference(new Set(migrations.map(({ name }) => name)));
    if (unknown)
      throw new Error(`A newer Assay wrote this data (migration ${unknown}). Upgrade, or use another folder.`);

    for (const { name, sql } of migrations.filter(({ name }) => !applied.has(name))) {
      database.exec(sql);
      database.prepare("insert into d1_migrations (name) values (?)").run(name);
    }
    database.exec("commit");
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code !== "ERR_SQLITE_ERROR") throw error;
    throw new Error(
      `${file} cannot be brought up to date (${message}). Free some disk space, or restore it from a backup.`,
    );
  } finally {
    database?.close();
  }
}
