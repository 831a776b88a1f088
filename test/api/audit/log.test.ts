import { runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { afterEach, describe, expect, it, vi } from "vitest";
import { app } from "../../../src/api/app.ts";
import { drainAllOutboxes } from "../../../src/audit/audit-log.ts";
import { commit } from "../../../src/audit/commit.ts";
import { tenantOf } from "../../../src/platform/tenant.ts";
import { expectError, newWorkspace } from "../../support/api.ts";
import { addEvents, allRows, editLog, editLogBy, keptCheckpoints, logStub } from "../../support/audit.ts";
import { jcsDigest, MTH, noteLines, PROOF } from "../../support/rfc.ts";

afterEach(() => vi.restoreAllMocks());

const acting = (api) => ({ ...tenantOf(env, api.id), actor: "author" });
const waiting = (api) => env.DB.prepare("select count(*) n from outbox where workspace_id = ?").bind(api.id).first("n");
const subjects = async (api) => (await allRows(api)).slice(1).map(({ subject }) => subject);

function expectChain(rows) {
  rows.forEach(({ hash, ...row }, index) => {
    expect([row.seq, row.prev_hash, hash]).toEqual([
      index + 1,
      rows[index - 1]?.hash ?? "0".repeat(64),
      jcsDigest(row),
    ]);
  });
}

describe("the chain", () => {
  it("records each change in order, in its own workspace", async () => {
    const [api, other] = [await newWorkspace(), await newWorkspace()];
    const key = await api.create("/v1/keys", { actor: 'é "😀" ,"prev_hash":', scopes: ["approve"] });
    await api.delete(`/v1/keys/${key.id}`);
    const rows = await allRows(api);
    expect(rows.map(({ type }) => type)).toEqual(["workspace.created", "key.created", "key.revoked"]);
    expect(Object.keys(rows[1])).toEqual(["seq", "at", "actor", "type", "subject", "data", "prev_hash", "hash"]);
    expectChain(rows);
    expect(await allRows(other)).toHaveLength(1);
    expect((await api.get("/v1/audit/2")).body).toEqual(rows[1]);
    for (const seq of ["4", "0", "x"]) expectError(await api.get(`/v1/audit/${seq}`), 404, /no audit row/);
  });

  it("pages in both directions, and shortens a page of large rows", async () => {
    const api = await newWorkspace();
    await addEvents(api, 7, { ids: "x".repeat(400_000) });
    const rows = await allRows(api, "limit=2");
    expectChain(rows);
    expect(rows).toHaveLength(8);
    expect((await allRows(api, "order=desc")).map(({ seq }) => seq)).toEqual([8, 7, 6, 5, 4, 3, 2, 1]);
    expect((await api.get("/v1/audit")).body.next_cursor).toBe("3");
    for (const _ of ["row by row", "in one piece"]) {
      expect((await api.get("/v1/audit/verify")).body).toMatchObject({ ok: true, checked_rows: 8 });
    }
  });

  it("is not held up by text that has no canonical form, or that imitates a row", async () => {
    const api = await newWorkspace();
    const data = JSON.parse('{"a":1,"prev_hash":"0","seq":9,"__proto__":"kept","cut":"\\ud83d"}');
    await commit(acting(api), { event: { type: "test.event", subject: ',"prev_hash":"0","seq":7,', data } });
    expect(Object.values((await allRows(api))[1].data)).toEqual(["kept", 1, "\ufffd", "0", 9]);
    expect((await api.get("/v1/audit/verify")).body.ok).toBe(true);
  });

  it("stays gapless under 1,000 concurrent mutations", async () => {
    const api = await newWorkspace();
    const ids = Array.from({ length: 1000 }, (_, index) => `prj_${index}`);
    await Promise.all(ids.map((id) => api.create("/v1/projects", { id, name: id })));
    const rows = await allRows(api);
    expectChain(rows);
    const stored = await env.DB.prepare("select id from projects where workspace_id = ? order by seq")
      .bind(api.id)
      .raw();
    expect(rows.slice(1).map(({ subject }) => subject)).toEqual(stored.flat().slice(1));
    expect((await api.get("/v1/audit/verify")).body).toMatchObject({ ok: true, checked_rows: 1001 });
    expect(await waiting(api)).toBe(0);
  });
});

describe("a crash", () => {
  const REFUSE = "begin select raise(abort, 'simulated'); end";

  async function whileD1Refuses(api, operation, row, act) {
    vi.spyOn(console, "error").mockImplementation(() => {});
    await env.DB.exec(`create trigger crash before ${operation} when ${row}.workspace_id = '${api.id}' ${REFUSE}`);
    await act().finally(() => env.DB.exec("drop trigger crash"));
  }

  const restart = (api) => runInDurableObject(logStub(api), (_, state) => state.abort()).catch(() => {});

  it.each(["outbox", "projects"])("while writing to %s leaves neither the change nor a row", async (table) => {
    const api = await newWorkspace();
    await whileD1Refuses(api, `insert on ${table}`, "new", async () => {
      expect((await api.post("/v1/projects", { id: "prj_a", name: "A" })).status).toBe(500);
    });
    expect((await api.get("/v1/projects/prj_a")).status).toBe(404);
    expect(await subjects(api)).toEqual([]);
  });

  it("between the commit and the drain is made good by the cron", async () => {
    const api = await newWorkspace();
    await allRows(api);
    await addEvents(api, 2500);
    await drainAllOutboxes(env);
    expect(await waiting(api)).toBe(0);
    expect(await subjects(api)).toEqual(Array.from({ length: 2500 }, (_, index) => `subject_${index + 1}`));
  });

  it("in the middle of an append loses nothing", async () => {
    const api = await newWorkspace();
    vi.spyOn(console, "error").mockImplementation(() => {});
    await editLogBy(api, `create trigger crash before insert on rows when new.seq = 3 ${REFUSE}`);
    await addEvents(api, 3);
    expect((await api.get("/v1/audit")).status).toBe(500);
    await runInDurableObject(logStub(api), (_, { storage }) => void storage.sql.exec("drop trigger crash"));
    await restart(api);
    expect(await subjects(api)).toEqual(["subject_1", "subject_2", "subject_3"]);
  });

  it("between the append and the outbox's delete adds nothing twice", async () => {
    const api = await newWorkspace();
    await whileD1Refuses(api, "delete on outbox", "old", async () => {
      await api.create("/v1/projects", { id: "prj_a", name: "A" });
      expect((await api.get("/v1/audit")).status).toBe(500);
    });
    await restart(api);
    await api.create("/v1/projects", { id: "prj_b", name: "B" });
    expect(await subjects(api)).toEqual(["prj_a", "prj_b"]);
    expectChain(await allRows(api));
  });

  it.each([false, true])("while a checkpoint is stored (persisted: %s) is reported, then mended", async (persists) => {
    const api = await newWorkspace();
    vi.spyOn(console, "error").mockImplementation(() => {});
    const buckets = Object.getPrototypeOf(env.CONTENT_GLOBAL);
    const { put } = buckets;
    const failing = vi.spyOn(buckets, "put").mockImplementation(async function (key, ...rest) {
      if (!key.startsWith(api.id)) return put.call(this, key, ...rest);
      if (persists) await put.call(this, key, ...rest);
      throw new Error("simulated");
    });
    expect((await api.get("/v1/audit/verify")).body).toMatchObject({
      ok: false,
      checkpoint: null,
      problems: [{ seq: null, kind: "log_unavailable" }],
      reason: expect.stringMatching(/could not be read or stored/),
    });
    failing.mockRestore();
    expect((await api.get("/v1/audit/verify")).body.ok).toBe(true);
    expect(await keptCheckpoints(api)).toHaveLength(1);
  });
});

describe("checkpoints", () => {
  it("sign the RFC 9162 root of the rows, and prove each earlier size", async () => {
    const api = await newWorkspace();
    const { verifier_key, previous_keys } = (await api.get("/v1/audit/key")).body;
    expect(previous_keys).toEqual([]);
    let old_size = 1;
    for (const added of [1, 14, 1, 47, 5, 1200]) {
      await addEvents(api, added);
      const hashes = (await allRows(api)).map(({ hash }) => hash);
      const { text, headers } = await api.get("/v1/audit/checkpoint");
      expect(headers.get("content-type")).toMatch(/^text\/plain/);
      const root = Buffer.from(MTH(hashes), "hex").toString("base64");
      expect(await noteLines(text, verifier_key)).toEqual([`assay/${api.id}`, String(hashes.length), root]);

      const { signature, ...attestation } = (await api.get(`/v1/audit/verify?extends=${old_size}`)).body;
      expect(attestation).toMatchObject({
        ok: true,
        reason: null,
        checked_rows: hashes.length,
        checkpoint: text,
        chain_head: { seq: hashes.length, last_hash: hashes.at(-1) },
        consistency_proof: { old_size, old_root: MTH(hashes.slice(0, old_size)), hashes: PROOF(old_size, hashes) },
      });
      expect(await noteLines(signature, verifier_key)).toContain(`${jcsDigest(attestation)} attestation`);
      old_size = hashes.length;
    }
    expect(await keptCheckpoints(api)).toHaveLength(6);
    expectError(await api.get(`/v1/audit/verify?extends=${old_size + 1}`), 400, /has 1269 rows, so it cannot extend/);
  });

  it("follow new rows without being asked for", async () => {
    const api = await newWorkspace();
    await allRows(api);
    expect(await runDurableObjectAlarm(logStub(api))).toBe(true);
    await editLogBy(api, "delete from rows");
    expect((await api.get("/v1/audit/verify")).body.problems).toEqual([{ seq: 1, kind: "tail_cut" }]);
  });

  it("stay consistent when appends and verifications race", async () => {
    const api = await newWorkspace();
    const step = async (_, index) => {
      await api.create("/v1/projects", { name: `P${index}` });
      await api.get("/v1/audit/checkpoint");
      return (await api.get("/v1/audit/verify")).body;
    };
    const attestations = await Promise.all(Array.from({ length: 30 }, step));
    const hashes = (await allRows(api)).map(({ hash }) => hash);
    for (const { ok, chain_head, checkpoint } of attestations) {
      expect(ok).toBe(true);
      expect(checkpoint).toContain(Buffer.from(MTH(hashes.slice(0, chain_head.seq)), "hex").toString("base64"));
    }
  });
});

describe("keys", () => {
  it("does not publish one that was slipped into storage", async () => {
    const [api, other] = [await newWorkspace(), await newWorkspace()];
    const key = (await other.get("/v1/audit/key")).body.verifier_key;
    await editLog(api, (_, kv) => kv.put("keys", [...kv.get("keys"), { key, seal: "" }]));
    expect((await api.get("/v1/audit/key")).body.previous_keys).toEqual([]);
  });

  it("refuses to serve with a signing key of the wrong size", async () => {
    const response = await app.request("/health", {}, { ...env, ASSAY_SIGNING_KEY: "short" });
    expect([response.status, await response.text()]).toEqual([503, expect.stringContaining("must be 32 bytes")]);
  });
});
