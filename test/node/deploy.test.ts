import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { REQUIRED_SECRETS } from "../../src/core/secrets.ts";
import { scratchFolder, startProcess } from "./support.ts";

const RESOURCES = [
  "d1 assay",
  "r2 bucket assay-global",
  "r2 bucket assay-eu --jurisdiction eu",
  "r2 bucket assay-us --jurisdiction us",
  "queues assay-generate",
  "queues assay-judge",
  "queues assay-dead-letter",
];

/** Deploys to a stand-in's account. The PATH holds nothing else, so the real wrangler cannot be reached. */
async function deploy(before = {}, folder = scratchFolder()) {
  const accountFile = join(folder, "account.json");
  writeFileSync(accountFile, JSON.stringify({ resources: [], ...before, calls: [] }));
  const standIn = `#!/bin/sh\nexec '${process.execPath}' '${import.meta.dirname}/wrangler-stand-in.mjs' "$@"\n`;
  writeFileSync(join(folder, "wrangler"), standIn, { mode: 0o755 });
  const args = [join(PACKAGE_ROOT, "scripts/deploy/main.ts"), "--secrets", "secrets"];
  const env = { PATH: folder, STAND_IN_ACCOUNT: accountFile };
  const outcome = await startProcess(process.execPath, args, { cwd: folder, env }).ended;
  return { ...outcome, folder, account: JSON.parse(readFileSync(accountFile, "utf8")) };
}

test("a first deployment creates everything, and a second changes none of it", async () => {
  const { code, stdout, stderr, account, folder } = await deploy();
  expect(code, stderr).toBe(0);
  expect(account.resources).toEqual(RESOURCES);
  expect(account.calls.slice(-4, -2)).toEqual(["d1 migrations apply DB --remote --force", "deploy"]);
  for (const name of REQUIRED_SECRETS) {
    const file = join(folder, "secrets", name);
    expect(readFileSync(file, "utf8").trim()).toBe(account.secrets[name]);
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(stdout + stderr + account.calls).not.toContain(account.secrets[name]);
  }

  const again = await deploy(account);
  expect(again.code, again.stderr).toBe(0);
  expect(again.account.calls.filter((call) => /create|bulk/.test(call))).toEqual([]);
  expect(again.account.calls).toContain("deploy");
});

test("only absent secrets are set, and resources that a token cannot look up are not a failure", async () => {
  const { code, account } = await deploy({
    resources: RESOURCES,
    secrets: { ASSAY_SEAL_KEY: "old" },
    failing: " info ",
  });
  expect(code).toBe(0);
  expect(account.resources).toEqual(RESOURCES);
  expect(Object.keys(account.secrets).sort()).toEqual(REQUIRED_SECRETS.toSorted());
  expect(account.secrets.ASSAY_SEAL_KEY).toBe("old");
});

test.each([
  ["^whoami", /cannot sign in.*login/],
  ["^r2 bucket create assay-eu", /create assay-eu --jurisdiction eu failed: .*told to fail/],
  ["^d1 migrations", /migrations apply.*failed/],
  ["^secret list", /secret list.*failed/],
])("when %s fails, nothing follows it", async (failing, message) => {
  const { code, stderr, account } = await deploy({ failing });
  expect(code).toBe(2);
  expect(stderr.trimEnd().split("\n").at(-1)).toMatch(message);
  expect(account.calls.at(-1)).toMatch(new RegExp(failing));
});
