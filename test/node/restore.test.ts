// What docs/guides/deploy.md says of backups and of rotating secrets.
import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder, testServer } from "./support.ts";

const verifyLog = async ({ call }) => (await call("GET", "/v1/audit/verify")).body;

/** A stopped server's folder, and a backup of it from before its last change. */
async function backedUp() {
  const backup = scratchFolder();
  const first = await testServer();
  await first.call("POST", "/v1/projects", { id: "prj_early", name: "Early" });
  const { chain_head } = await verifyLog(first);
  await first.close();
  cpSync(first.dataDir, backup, { recursive: true });

  const second = await testServer({ dataDir: first.dataDir });
  await second.call("POST", "/v1/projects", { id: "prj_late", name: "Late" });
  await verifyLog(second);
  await second.close();
  return { dataDir: first.dataDir, backup, backedUpHead: chain_head };
}

test("a whole backup serves from anywhere with the log as it was, but one of the log alone shows as cut", async () => {
  const { dataDir, backup, backedUpHead } = await backedUp();
  rmSync(join(dataDir, "state/do"), { recursive: true });
  cpSync(join(backup, "state/do"), join(dataDir, "state/do"), { recursive: true });
  expect(await verifyLog(await testServer({ dataDir }))).toMatchObject({ ok: false, problems: [{ kind: "tail_cut" }] });

  const restored = await testServer({ dataDir: backup });
  expect(await verifyLog(restored)).toMatchObject({ ok: true, chain_head: backedUpHead });
  expect((await restored.call("GET", "/v1/projects/prj_early")).status).toBe(200);
  expect((await restored.call("GET", "/v1/projects/prj_late")).status).toBe(404);
});

test("the log outlives a new signing key, and lists the old one until the seal key changes too", async () => {
  let server = await testServer();
  const oldKey = (await server.call("GET", "/v1/audit/key")).body.verifier_key;
  for (const [secret, previous_keys] of [
    ["ASSAY_SIGNING_KEY", [oldKey]],
    ["ASSAY_SEAL_KEY", []],
  ]) {
    await verifyLog(server);
    await server.close();
    rmSync(join(server.dataDir, "secrets", secret));
    server = await testServer({ dataDir: server.dataDir });
    expect((await server.call("GET", "/v1/audit/key")).body.previous_keys).toEqual(previous_keys);
    expect((await verifyLog(server)).ok).toBe(true);
  }
});
