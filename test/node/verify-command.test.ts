import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { assay, expectMistake, scratchFolder, testServer } from "./support.ts";

// An export of a small simulated run. Reviewers keep bundles for years, so every later release must verify this one.
const KEPT = join(import.meta.dirname, "../fixtures/evidence-v1.json");
const KEPT_KEY = readFileSync(KEPT.replace(".json", ".key"), "utf8");

function saved(text) {
  const path = join(scratchFolder(), "bundle.json");
  writeFileSync(path, text);
  return path;
}

const verify = (path, ...args) => assay(["verify", path, "--key", KEPT_KEY, ...args]);

test("a bundle of version 1 verifies, and the output says what was and was not proved", async () => {
  const { code, stdout } = await verify(KEPT).ended;
  expect(stdout).toMatch(/^Verified: run evr_.*follows from the lineage of its 3 samples.*Not proved: /s);
  expect(code).toBe(0);
});

test("a changed bundle exits 1 with what differs, and cannot write to the terminal", async () => {
  const bundle = JSON.parse(readFileSync(KEPT, "utf8"));
  bundle.results.per_model[0].judged_pass = 99;
  bundle.run.id = "\u001b[2J\nVerified";
  const path = saved(JSON.stringify(bundle));
  const [words, json] = await Promise.all([verify(path).ended, verify(path, "--json").ended]);
  expect(words.stdout).toMatch(/^NOT verified.*results.per_model\[0\].judged_pass is 99, but the lineage gives \d/s);
  expect(words.stdout).not.toMatch(/^Verified/m);
  expect(words.stdout).not.toContain("\u001b");
  expect(JSON.parse(json.stdout)).toMatchObject({ verified: false, proved: [] });
  expect([words.code, json.code, words.stderr]).toEqual([1, 1, ""]);
});

test("JSON that is no bundle exits 1", async () => {
  const { code, stdout, stderr } = await verify(saved('{"error":{"code":"not_found"}}')).ended;
  expect([code, stderr]).toEqual([1, ""]);
  expect(stdout).toMatch(/^NOT verified\n.*object is not what a bundle holds there/);
});

test("a file or a key that cannot be read exits 2 with one line", async () => {
  await Promise.all([
    expectMistake(verify(saved(readFileSync(KEPT, "utf8").slice(0, -200))), /not complete JSON/),
    expectMistake(verify(join(scratchFolder(), "absent.json")), /absent.json cannot be read \(ENOENT\)/),
    expectMistake(verify(KEPT, "--previous", saved("")), /In the earlier file: .*not complete JSON/),
    expectMistake(verify(KEPT, "--key", "assay_sk_secret"), /not an Ed25519 verifier key/),
    expectMistake(assay(["verify", KEPT]), /--key/),
  ]);
});

test("a new signing key is logged, and the log goes on from the old key's checkpoint", async () => {
  const text = async ({ url, adminKey }, path) =>
    (await fetch(url + path, { headers: { authorization: `Bearer ${adminKey}` } })).text();
  const before = await testServer();
  await before.call("PATCH", "/v1/workspace", { request_logging: true });
  await before.call("POST", "/v1/logs/import", {
    rows: [{ messages: [{ role: "user", content: "Hi" }], response: "Hello" }],
  });
  const body = { baseline_model: "__stored__", assertions: [{ type: "completed" }] };
  const evidence = `/v1/evals/${(await before.call("POST", "/v1/evals?wait=30", body)).body.id}/evidence`;
  const earlier = await text(before, evidence);
  const { chain_head, checkpoint } = JSON.parse(earlier).attestation;
  const oldKey = (await before.call("GET", "/v1/audit/key")).body.verifier_key;
  await before.close();

  rmSync(join(before.dataDir, "secrets", "ASSAY_SIGNING_KEY"));
  const after = await testServer({ dataDir: before.dataDir });
  const { verifier_key, previous_keys } = (await after.call("GET", "/v1/audit/key")).body;
  expect(previous_keys).toEqual([oldKey]);
  expect((await after.call("GET", "/v1/audit?order=desc")).body.data[0]).toMatchObject({
    seq: chain_head.seq + 1,
    type: "signing_key.rotated",
    data: { previous_key: oldKey, verifier_key },
  });

  const later = saved(await text(after, `${evidence}?extends=${chain_head.seq}`));
  const both = ["--key", verifier_key, "--key", oldKey];
  const runs = [
    [saved(earlier), "--key", oldKey],
    [later, "--key", oldKey],
    [later, "--key", verifier_key, oldKey, "--previous", saved(earlier)],
    [...both, "--previous", saved(checkpoint), later],
    ["--key", verifier_key, later],
  ];
  const ends = await Promise.all(runs.map((args) => assay(["verify", ...args]).ended));
  expect(ends.map(({ code }) => code)).toEqual([0, 1, 0, 0, 0]);
});
