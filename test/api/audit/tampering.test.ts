import { env } from "cloudflare:workers";
import { expect, it } from "vitest";
import { expectError, newWorkspace } from "../../support/api.ts";
import { addEvents, editLogBy, keptCheckpoints, rewriteLog } from "../../support/audit.ts";

async function signedLog(rows) {
  const api = await newWorkspace();
  await api.get("/v1/audit/checkpoint");
  await addEvents(api, rows - 1);
  const { ok, checkpoint } = (await api.get("/v1/audit/verify")).body;
  expect(ok).toBe(true);
  return { api, checkpoint };
}

const verify = async (api) => (await api.get("/v1/audit/verify")).body;
const by = (statements) => (api) => editLogBy(api, statements);
const swap = (a, b) => `update rows set seq = -1 where seq = ${a}; update rows set seq = ${a} where seq = ${b};
  update rows set seq = ${b} where seq = -1`;
const impostorAt = (seq) => (api) => rewriteLog(api, (row) => (row.seq === seq ? { ...row, actor: "reviewer" } : row));

it.each([
  ["an edited row", by("update rows set body = replace(body, 'author', 'reviewer') where seq = 5"), 5, "row_edited"],
  ["an edited hash", by("update rows set hash = lower(hex(randomblob(32))) where seq = 32"), 32, "row_edited"],
  ["a row that is no longer JSON", by("update rows set body = '{' where seq = 5"), 5, "row_edited"],
  ["a deleted row", by("delete from rows where seq = 5"), 5, "row_missing"],
  ["a deleted first row", by("delete from rows where seq = 1"), 1, "row_missing"],
  ["reordered rows", by(swap(5, 6)), 5, "row_moved"],
  ["a cut tail", by("delete from rows where seq > 30"), 32, "tail_cut"],
  ["an emptied log", by("delete from rows"), 32, "tail_cut"],
  ["a log rewritten with fresh hashes", impostorAt(5), 32, "log_rewritten"],
  ["a rewritten last row", impostorAt(32), 32, "log_rewritten"],
])("names %s, and signs nothing over it", async (_, tamper, seq, kind) => {
  const { api, checkpoint } = await signedLog(32);
  const kept = await keptCheckpoints(api);
  await tamper(api);
  const attestation = await verify(api);
  expect(attestation).toMatchObject({ ok: false, checkpoint, reason: expect.stringContaining(` ${seq}`) });
  expect(attestation.problems[0]).toEqual({ seq, kind });

  await addEvents(api, 40);
  expectError(await api.get("/v1/audit/checkpoint"), 500, /integrity_error: The log cannot be signed/);
  expect(await verify(api)).toMatchObject({ ok: false, checkpoint });
  expect(await keptCheckpoints(api)).toEqual(kept);
});

it("names a row that was given a fresh hash of its own", async () => {
  const { api } = await signedLog(8);
  await editLogBy(api, "create table before as select * from rows where seq > 5");
  await impostorAt(5)(api);
  await editLogBy(api, "replace into rows select * from before");
  expect((await verify(api)).problems).toEqual([{ seq: 6, kind: "link_broken" }]);
});

it("finds every kind of change inside a page that was sealed, and recovers when it is undone", async () => {
  const { api } = await signedLog(2100);
  await editLogBy(api, "create table backup as select * from rows");
  const merge = `update rows set body = body || char(10) || (select body from rows where seq = 1501),
    hash = hash || char(10) || (select hash from rows where seq = 1501) where seq = 1500; delete from rows where seq = 1501`;
  for (const [tamper, problem] of [
    [by("update rows set body = body || ' ' where seq = 1500"), { seq: 1500, kind: "row_edited" }],
    [by("update rows set hash = upper(hash) where seq = 2000"), { seq: 2000, kind: "row_edited" }],
    [by("delete from rows where seq = 1000"), { seq: 1000, kind: "row_missing" }],
    [by(swap(700, 701)), { seq: 700, kind: "row_moved" }],
    [by(merge), { seq: 1500, kind: "row_edited" }],
    [impostorAt(3), { seq: 2100, kind: "log_rewritten" }],
  ]) {
    await tamper(api);
    expect((await verify(api)).problems[0]).toEqual(problem);
    await editLogBy(api, "replace into rows select * from backup");
    expect(await verify(api)).toMatchObject({ ok: true, checked_rows: 2100 });
  }
});

it("stops at 100 faulty rows", async () => {
  const { api } = await signedLog(1500);
  await editLogBy(api, "update rows set body = body || ' '");
  expect((await verify(api)).problems).toHaveLength(100);
});

it("gives no proof from a damaged tree", async () => {
  const { api } = await signedLog(100);
  await editLogBy(api, "delete from nodes where width = 16 and start = 16");
  expect((await api.get("/v1/audit/verify?extends=5")).body).toMatchObject({
    ok: false,
    consistency_proof: null,
    problems: [{ seq: 5, kind: "tree_damaged" }],
  });
});

it("names a checkpoint that was deleted or edited, and shows the one to put back", async () => {
  const { api, checkpoint } = await signedLog(8);
  const [key] = await keptCheckpoints(api);
  await env.CONTENT_GLOBAL.delete(key);
  expect(await verify(api)).toMatchObject({ checkpoint, problems: [{ seq: 8, kind: "checkpoint_missing" }] });
  await env.CONTENT_GLOBAL.put(key, checkpoint.replace("\n8\n", "\n7\n"));
  expect(await verify(api)).toMatchObject({ checkpoint, problems: [{ seq: null, kind: "checkpoint_invalid" }] });
  await env.CONTENT_GLOBAL.put(key, checkpoint);
  expect((await verify(api)).ok).toBe(true);
});
