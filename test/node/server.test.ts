import { existsSync, globSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { describe, expect, test, vi } from "vitest";
import { caller, scratchFolder, testServer } from "./support.ts";

describe("the data folder", () => {
  test("keeps the state and the admin key across a restart", async () => {
    const first = await testServer();
    expect((await first.call("POST", "/v1/projects", { id: "prj_kept", name: "Kept" })).status).toBe(201);
    await first.close();

    const second = await testServer({ dataDir: first.dataDir });
    expect(second.adminKey).toBe(first.adminKey);
    expect((await second.call("GET", "/v1/projects/prj_kept")).body.name).toBe("Kept");
  });

  test("is private, and so is each generated secret", async () => {
    const { dataDir } = await testServer({ dataDir: join(scratchFolder(), "new") });
    const secrets = globSync(join(dataDir, "secrets", "*"));
    const mode = (path) => statSync(path).mode & 0o777;
    expect(mode(dataDir)).toBe(0o700);
    expect(secrets.map(mode)).toEqual([0o600, 0o600, 0o600, 0o600]);
    expect(new Set(secrets.map((file) => readFileSync(file, "utf8"))).size).toBe(4);
  });

  test("serves one server at a time", async () => {
    const { dataDir, call } = await testServer();
    await expect(testServer({ dataDir })).rejects.toThrow(/Another Assay server is using/);
    expect((await call("GET", "/v1/projects")).status).toBe(200);
  });

  test("gets a new admin key when that file is deleted, but is refused without all its secrets", async () => {
    const first = await testServer();
    await first.close();
    rmSync(first.adminKeyFile);
    const second = await testServer({ dataDir: first.dataDir });
    expect((await second.call("GET", "/v1/projects")).status).toBe(200);
    expect((await caller(second.url, first.adminKey)("GET", "/v1/projects")).status).toBe(401);
    await second.close();

    rmSync(join(first.dataDir, "secrets"), { recursive: true });
    await expect(testServer({ dataDir: first.dataDir })).rejects.toThrow(/secrets is missing.*Restore it/);
  });

  test("loses at the next start the files that a kill left unlisted, and no others", async () => {
    const first = await testServer();
    await first.call("PATCH", "/v1/workspace", { request_logging: true });
    const rows = [{ request_id: "kept", messages: [{ role: "user", content: "Hi" }], response: "Hello" }];
    await first.call("POST", "/v1/logs/import", { rows });
    await first.close();
    const unlisted = join(first.dataDir, "state/r2/CONTENT_GLOBAL/blobs/unlisted");
    writeFileSync(unlisted, "Erased text");

    const second = await testServer({ dataDir: first.dataDir });
    expect(existsSync(unlisted)).toBe(false);
    expect((await second.call("GET", "/v1/logs/kept")).body.response.content).toBe("Hello");
  });

  // Permissions do not bind root, but nobody can write a file where a folder lies.
  test("is refused if it cannot be written", async () => {
    const dataDir = scratchFolder();
    if (process.getuid?.() === 0) mkdirSync(join(dataDir, "url"));
    else mkdirSync(join(dataDir, "state"), { mode: 0o500 });
    await expect(testServer({ dataDir })).rejects.toThrow(/cannot be written \(E\w+\)\. Give this user write access/);
  });

  test("opens with the hidden files that macOS leaves in a copy", async () => {
    const { dataDir, close } = await testServer();
    await close();
    for (const folder of ["r2/miniflare-R2BucketObject", "d1/miniflare-D1DatabaseObject"]) {
      mkdirSync(join(dataDir, "state", folder), { recursive: true });
      writeFileSync(join(dataDir, "state", folder, "._metadata.sqlite"), "Mac OS X attributes, and no database");
    }
    expect((await (await testServer({ dataDir })).call("GET", "/v1/projects")).status).toBe(200);
  });

  test("is refused, by the file's name, if its database is damaged", async () => {
    const { dataDir, close } = await testServer();
    await close();
    for (const file of globSync(join(dataDir, "state/d1/*/*.sqlite*"))) writeFileSync(file, "damaged ".repeat(1000));
    await expect(testServer({ dataDir })).rejects.toThrow(/[0-9a-f]{64}\.sqlite cannot be .*restore it from a backup/);
  });

  test("is refused if a newer version has migrated it", async () => {
    const { dataDir, close } = await testServer();
    await close();
    const [file] = globSync(join(dataDir, "state/d1/*/*.sqlite")).filter((path) => /[0-9a-f]{64}/.test(path));
    const database = new DatabaseSync(file);
    database.exec("insert into d1_migrations (name) values ('9999_later.sql')");
    database.close();
    await expect(testServer({ dataDir })).rejects.toThrow(/newer Assay.*9999_later/);
  });
});

test("ASSAY_ADMIN_KEY replaces the generated key and is not stored", async () => {
  const { url, call, dataDir, adminKey } = await testServer({ env: { ASSAY_ADMIN_KEY: "assay_sk_chosen" } });
  const generated = readFileSync(join(dataDir, "secrets/ASSAY_ADMIN_KEY"), "utf8").trim();
  expect(adminKey).toBe("assay_sk_chosen");
  expect((await call("GET", "/v1/projects")).status).toBe(200);
  expect((await caller(url, generated)("GET", "/v1/projects")).status).toBe(401);
});

test("the development tools' routes do not exist: the Worker itself answers them", async () => {
  const { url, inspectorUrl } = await testServer();
  const paths = [
    "local/explorer/api/d1/database",
    "explorer",
    "local/scheduled",
    "handler/scheduled",
    "local/platform-proxy",
  ];
  for (const path of [...paths.map((path) => `/cdn-cgi/${path}`), "/__scheduled", "/scheduled"]) {
    const response = await fetch(url + path);
    expect([response.status, (await response.json()).error.code], path).toEqual([404, "not_found"]);
  }
  expect(inspectorUrl).toBeUndefined();
});

test("a benchmark can ask for an inspector", async () => {
  const { inspectorUrl } = await testServer({ inspect: true });
  const socket = new WebSocket(inspectorUrl);
  socket.onopen = () => socket.send(JSON.stringify({ id: 1, method: "Runtime.getHeapUsage" }));
  const messages = [];
  socket.onmessage = ({ data }) => messages.push(JSON.parse(data));
  const { result } = await vi.waitUntil(() => messages.find(({ id }) => id === 1), { timeout: 10_000 });
  socket.close();
  expect(result.usedSize).toBeGreaterThan(1e6);
});
