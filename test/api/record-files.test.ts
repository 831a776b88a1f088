import { env } from "cloudflare:workers";
import * as fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import { ContentStore } from "../../src/platform/content-store.ts";
import { newId } from "../../src/platform/ids.ts";
import {
  eraseRecords,
  readRecords,
  storeRecords,
  sweepPendingRecords,
  writeRecords,
} from "../../src/platform/record-files.ts";
import { tenantOf } from "../../src/platform/tenant.ts";
import { storedText } from "../support/storage.ts";

const newTenant = () => tenantOf(env, newId("ws"));

/** A store whose bucket's calls can be counted and made to fail. */
function watchedStore() {
  const methods = ["get", "put", "delete"].map((name) => [name, vi.fn((...args) => env.CONTENT_GLOBAL[name](...args))]);
  return new ContentStore(tenantOf({ ...env, CONTENT_GLOBAL: Object.fromEntries(methods) }, newId("ws")), "global");
}

describe("record files", () => {
  it("give back any records in any order, but for the erased ones", async () => {
    const records = fc.array(fc.record({ text: fc.string({ unit: "grapheme" }), erase: fc.boolean() }));
    const property = fc.asyncProperty(records, async (written) => {
      const store = new ContentStore(newTenant(), "global");
      const refs = await writeRecords(store, "p/", written);
      await Promise.all(refs.map((ref, index) => written[index].erase && eraseRecords(store, [ref])));
      const kept = written.map((record) => (record.erase ? null : record));
      expect(await readRecords(store, [...refs.toReversed(), ...refs])).toEqual([...kept.toReversed(), ...kept]);
    });
    await fc.assert(property, { seed: 1, numRuns: 15 });
  });

  it("take a write and a read for each megabyte, and skip what lies far between", async () => {
    const store = watchedStore();
    const records = Array.from({ length: 2500 }, (_, index) => `${index}`.padEnd(1000));
    const refs = await writeRecords(store, "p/", records);
    expect(await readRecords(store, refs)).toEqual(records);
    expect([store.bucket.put.mock.calls.length, store.bucket.get.mock.calls.length]).toEqual([3, 3]);
    store.bucket.get.mockClear();
    expect(await readRecords(store, [refs[900], refs[0]])).toEqual([records[900], records[0]]);
    expect(store.bucket.get.mock.calls.map(([, { range }]) => range.length)).toEqual([1002, 1002]);
  });

  it("carry out simultaneous erasures in one rewrite", async () => {
    const store = watchedStore();
    const refs = await writeRecords(store, "p/", [..."abcdefgh"]);
    store.bucket.put.mockClear();
    await Promise.all(refs.slice(1).map((ref) => eraseRecords(store, [ref])));
    expect([store.bucket.get.mock.calls.length, store.bucket.put.mock.calls.length]).toEqual([1, 1]);
    expect(await readRecords(store, refs)).toEqual(["a", ...Array(7).fill(null)]);
  });

  it("do not bring back a record that was erased elsewhere between the read and the write", async () => {
    const store = watchedStore();
    const refs = await writeRecords(store, "p/", ["a", "b", "c"]);
    store.bucket.put.mockImplementationOnce(async (key, ...rest) => {
      await env.CONTENT_GLOBAL.put(key, '"a"\n   \n"c"\n');
      return env.CONTENT_GLOBAL.put(key, ...rest);
    });
    await eraseRecords(store, [refs[0]]);
    expect(await readRecords(store, refs)).toEqual([null, null, "c"]);
  });

  it("retry an erasure that R2 refuses as too soon", async () => {
    const store = watchedStore();
    const refs = await writeRecords(store, "p/", ["a", "b"]);
    store.bucket.put.mockRejectedValueOnce(new Error("put: Reduce your concurrent request rate (10058)"));
    await eraseRecords(store, [refs[0]]);
    expect(await readRecords(store, refs)).toEqual([null, "b"]);
  });
});

describe("text whose rows are not saved", () => {
  const write = { region: "eu", folder: "logs", records: ["private"] };

  it.each([
    ["is deleted if the batch failed", false, ""],
    ["stays if the batch landed and only its reply was lost", true, '"private"\n'],
  ])("%s", async (_, lands, remains) => {
    const tenant = newTenant();
    const saving = storeRecords(tenant, write, async (_refs, adopt) => {
      if (lands) await tenant.db.batch([adopt]);
      throw new Error("Network connection lost");
    });
    await expect(saving).rejects.toThrow("connection lost");
    expect(await storedText(tenant.workspaceId)).toBe(remains);
  });

  it("is swept after a crash, but not while its request may be alive", async () => {
    const tenant = newTenant();
    await storeRecords(tenant, write, async () => {});
    await sweepPendingRecords(env);
    expect(await storedText(tenant.workspaceId)).toContain("private");
    const age = env.DB.prepare("update pending_packs set started_at = '2000-01-01' where workspace_id = ?");
    await age.bind(tenant.workspaceId).run();
    await sweepPendingRecords(env);
    expect(await storedText(tenant.workspaceId)).toBe("");
  });
});
