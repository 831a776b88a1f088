import { join } from "node:path";
import { expect, test } from "vitest";
import { clientPython } from "../../scripts/python.ts";
import { PACKAGE_ROOT, VERSION } from "../../src/cli/package.ts";
import { addSuite, labels, project, sharedServer } from "../node/cli-support.ts";
import { blocks, expectSuccess, read, shell } from "../node/docs-support.ts";

const CLIENT = join(PACKAGE_ROOT, "clients/python");
const python = clientPython();

/** A server with the models and the suite that the tests and the docs name. Gives the environment for it. */
async function pythonServer() {
  const shared = await sharedServer();
  const { client, pin } = shared;
  await addSuite(shared);
  await Promise.all([pin("judge", "judge-tpr100-tnr100"), pin("slow", "echo-ms20000"), pin("broke", "echo-broke")]);
  const policy = await client.post("/v1/routing_policies", { body: { models: ["gpt", "gemini"] } });
  await client.patch("/v1/projects/{id}", { params: { id: "prj_default" }, body: { routing_policy_id: policy.id } });
  return shared.env;
}

test("the Python client passes its tests", async () => {
  const options = { cwd: CLIENT, env: await pythonServer() };
  await expectSuccess(python, ["-W", "error", "-m", "unittest"], options);
  expect(read("clients/python/pyproject.toml")).toContain(`\nversion = "${VERSION}"\n`);
});

test("the code of python.md works, and its evidence verifies", async () => {
  const { cwd } = project({ "cases.csv": "input\nName a prime number.\n", "labels.jsonl": labels() });
  const options = { cwd, env: await pythonServer() };
  for (const block of blocks("python.md", "python")) await expectSuccess(python, ["-c", block], options);
  await shell(
    blocks("python.md", "sh").find((block) => block.includes("assay verify")),
    options,
  );
});
