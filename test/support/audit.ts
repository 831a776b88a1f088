import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { onTestFinished } from "vitest";
import { drainOutbox } from "../../src/audit/audit-log.ts";
import { tenantOf } from "../../src/platform/tenant.ts";
import { jcs, sha256 } from "./rfc.ts";

export const logStub = (api) => env.AUDIT_LOG.getByName(api.id);

/** Runs `edit` on the storage of the workspace's log, as someone with access to it could. */
export async function editLog(api, edit) {
  // The alarm would find the damage, and log it in the middle of some later test.
  onTestFinished(() => runInDurableObject(logStub(api), (_, { storage }) => storage.deleteAlarm()));
  await drainOutbox(tenantOf(env, api.id));
  return runInDurableObject(logStub(api), (_, { storage }) => edit(storage.sql, storage.kv));
}

export async function editLogBy(api, statements) {
  await editLog(api, (sql) => void sql.exec(statements));
}

/** Passes each row through `change`, and gives the whole chain fresh hashes. */
export function rewriteLog(api, change) {
  return editLog(api, (sql) => {
    let prev_hash = "0".repeat(64);
    for (const { seq, body } of sql.exec("select seq, body from rows order by seq").toArray()) {
      const fresh = jcs({ ...change(JSON.parse(body)), prev_hash });
      prev_hash = sha256(fresh).toString("hex");
      sql.exec("update rows set body = ?, hash = ? where seq = ?", fresh, prev_hash, seq);
    }
  });
}

/** Puts `count` events in the outbox at once, without the mutations that would have made them. */
export async function addEvents(api, count, data = {}) {
  await env.DB.prepare(
    `with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < ?)
     insert into outbox (workspace_id, event_id, at, actor, type, subject, data, guard_held)
     select ?, hex(randomblob(12)), '2026-01-01T00:00:00.000Z', 'author', 'test.event', 'subject_' || n, ?, 1 from numbers`,
  )
    .bind(count, api.id, JSON.stringify(data))
    .run();
}

export async function allRows(api, query = "limit=1000") {
  const rows = [];
  for (let cursor = ""; cursor !== null; ) {
    const { body } = await api.get(`/v1/audit?${query}${cursor && `&cursor=${cursor}`}`);
    rows.push(...body.data);
    cursor = body.next_cursor;
  }
  return rows;
}

/** The keys of the checkpoints in the bucket, the newest first. */
export async function keptCheckpoints(api) {
  const { objects } = await env.CONTENT_GLOBAL.list({ prefix: `${api.id}/audit/checkpoints/` });
  return objects.map(({ key }) => key);
}

/** Leaves no trace that the log was ever signed, as an operator with every access could. */
export async function forgetCheckpoints(api) {
  await env.CONTENT_GLOBAL.delete(await keptCheckpoints(api));
  await editLog(api, (_, kv) => kv.delete("checkpoint"));
}
