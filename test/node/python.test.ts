import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { PACKAGE_ROOT, VERSION } from "../../src/cli/package.ts";
import { addSuite, labels, project, sharedServer } from "./cli-support.ts";
import { blocks, expectSuccess, read, shell } from "./docs-support.ts";

const CLIENT = join(PACKAGE_ROOT, "clients/python");
const hasPython = spawnSync("python3", ["-c", "import sys; sys.exit(sys.version_info < (3, 10))"]).status === 0;

beforeEach(({ skip }) => {
  if (hasPython || process.env.CI) return;
  process.stderr.write("Skipped a test of the Python client: there is no python3 of version 3.10 or later.\n");
  skip();
});

/** A server with the models and the suite that the tests and the docs name. Gives the environment for it. */
async function pythonServer() {
  const shared = await sharedServer();
  const { client, pin } = shared;
  await addSuite(shared);
  await Promise.all([pin("judge", "judge-tpr100-tnr100"), pin("slow", "echo-ms20000"), pin("broke", "echo-broke")]);
  const policy = await client.post("/v1/routing_policies", { body: { models: ["gpt", "gemini"] } });
  await client.patch("/v1/projects/{id}", { params: { id: "prj_default" }, body: { routing_policy_id: policy.id } });
  return { ...shared.env, PYTHONPATH: CLIENT };
}

test("the Python client passes its tests", { timeout: 180_000 }, async () => {
  const options = { cwd: CLIENT, env: await pythonServer() };
  await expectSuccess("python3", ["-W", "error", "-m", "unittest"], options);
  expect(read("clients/python/pyproject.toml")).toContain(`\nversion = "${VERSION}"\n`);
});

test("the code of python.md works, and its evidence verifies", async () => {
  const { cwd } = project({ "cases.csv": "input\nName a prime number.\n", "labels.jsonl": labels() });
  const options = { cwd, env: await pythonServer() };
  for (const block of blocks("python.md", "python")) await expectSuccess("python3", ["-c", block], options);
  await shell(
    blocks("python.md", "sh").find((block) => block.includes("assay verify")),
    options,
  );
});
