import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { startProvider } from "../../src/simulator/provider.ts";
import { scratchFolder, startProcess, testServer } from "./support.ts";

const readme = readFileSync(join(PACKAGE_ROOT, "examples/contract-summary/README.md"), "utf8");
const blocks = (language) =>
  Array.from(readme.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\`$`, "gms")), ([, text]) => text).join("");

/** In the README, … stands for an id, or for lines that are left out. */
const asPattern = (text) => new RegExp(`^${text.split("…").map(RegExp.escape).join(".+?")}$`, "s");

it("prints what the contract-summary walk-through says, when it is run as written", { timeout: 180_000 }, async () => {
  const [server, provider] = await Promise.all([testServer(), startProvider()]);
  onTestFinished(provider.close);
  const TMPDIR = scratchFolder();
  const env = { ASSAY_URL: server.url, ASSAY_ADMIN_KEY: server.adminKey, MODELS_URL: provider.url, TMPDIR };
  const shell = startProcess("bash", ["-euo", "pipefail", "-c", blocks("sh")], { cwd: PACKAGE_ROOT, env });
  const { code, stdout, stderr } = await shell.ended;
  expect(code, stdout + stderr).toBe(0);
  expect(stdout, stdout).toMatch(asPattern(blocks("text")));
  const documents = globSync(join(TMPDIR, "*/version-?.pdf")).map((path) => readFileSync(path, "latin1").slice(0, 5));
  expect(documents).toEqual(["%PDF-", "%PDF-"]);
});
