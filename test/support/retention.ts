import { env } from "cloudflare:workers";
import { sweepErasedLogs } from "../../src/content/logs.ts";
import { DAY_MS } from "../../src/core/limits.ts";
import { recoverRuns } from "../../src/engine/recovery.ts";
import { sweepDeletedRuns } from "../../src/retention/deleted-runs.ts";
import { applyRetention } from "../../src/retention/expire.ts";
import { invoke, unobserved } from "./bindings.ts";

const query = (sql, ...params) =>
  unobserved(
    async () =>
      (
        await env.DB.prepare(sql)
          .bind(...params)
          .all()
      ).results,
  );

const TIMES = {
  runs: ["created_at", "finished_at", "sweep_at"],
  logs: ["created_at"],
  usage: ["at"],
  tries: ["finished_at"],
  unmet_subjects: ["changed_at"],
  idempotency_keys: ["expires_at"],
};

/** Moves a workspace's stored times into the past. The clock cannot move, because alarms go by it. */
export async function age({ id }, days) {
  const earlier = (column) =>
    `${column} = iif(${column} > '2000', strftime('%Y-%m-%dT%H:%M:%fZ', ${column}, '-${days} days'), ${column})`;
  for (const [table, columns] of Object.entries(TIMES))
    await query(`update ${table} set ${columns.map(earlier)} where workspace_id = ?`, id);
  // The ids of a day's usage hold its date.
  await query("update usage set id = id || ' ' where workspace_id = ? and eval_run_id = ''", id);
  // In two steps, since the time is part of the key.
  for (const time of [`${days * DAY_MS} - starts_at`, "-starts_at"])
    await query(`update usage_totals set starts_at = ${time} where workspace_id = ?`, id);
  await query(
    `update retention_progress set ${["production_usage_at", "eval_usage_at"].map(earlier)}
      where project_seq in (select seq from projects where workspace_id = ?)`,
    id,
  );
}

/** The cron's work on retention and erasure, for some minutes. */
export async function cron({ id }, minutes = 2) {
  for (let minute = 0; minute < minutes; minute++) {
    await invoke({ handler: "scheduled", input: { workspace_id: id } }, async () => {
      for (const chore of [recoverRuns, sweepErasedLogs, applyRetention, sweepDeletedRuns]) await chore(env);
    });
  }
}

/** Until the test ends, so that later tests need not wait for the project's turn. */
export async function retain({ onTestFinished }, api, retention_days) {
  await api.patch("/v1/projects/prj_default", { retention_days });
  onTestFinished(() => api.patch("/v1/projects/prj_default", { retention_days: null }));
}

/** The rows and bytes of every table, whatever tables there are. */
export async function tableSizes() {
  const tables = await query(
    "select name from sqlite_master where type = 'table' and name not glob '[_]*' and name not glob 'sqlite*'",
  );
  const sizes = {};
  for (const { name } of tables) {
    const columns = await query(`pragma table_info(${name})`);
    const bytes = columns.map((column) => `total(octet_length("${column.name}"))`).join(" + ");
    [sizes[name]] = await query(`select count(*) as rows, ${bytes} as bytes from ${name}`);
  }
  return sizes;
}

export const runRows = ({ id }) => query("select * from runs where workspace_id = ? order by seq", id);

export const daysAgo = (days) => new Date(Date.now() - days * DAY_MS).toISOString();
export const logRow = (word, days = 0) => ({
  request_id: word,
  created_at: daysAgo(days),
  messages: [{ role: "user", content: `About ${word}?` }],
  response: "Yes. [[say:pass]]",
});
