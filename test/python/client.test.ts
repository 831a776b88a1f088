import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { clientPython } from "../../scripts/python.ts";
import { PACKAGE_ROOT, VERSION } from "../../src/cli/package.ts";
import { ask } from "../node/application-support.ts";
import { addSuite, numbered, project, sharedServer } from "../node/cli-support.ts";
import { blocks, expectSuccess, read } from "../node/docs-support.ts";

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

test("the manual's Python works, and its evidence verifies", async () => {
  const { cwd, run } = project({ "cases.csv": "input\nName a prime number.\n" });
  const [code] = blocks("reference/api.md", "python");
  const key = await expectSuccess(python, ["-c", code], { cwd, env: await pythonServer() });
  expect(await run("verify", "evidence.json", "--key", key.trim())).toMatchObject({ code: 0 });
});

test("the agent example passes from pytest with no server, and a change of policy fails with its cases", async () => {
  const { cwd, run, read, write } = project();
  cpSync(join(PACKAGE_ROOT, "examples/refund-agent"), cwd, { recursive: true });
  const pytest = () => run("exec", python, "-B", "-m", "pytest");
  expect(await pytest()).toMatchObject({ code: 0, stdout: expect.stringContaining("1 passed") });
  write("agent.py", read("agent.py").replace("REFUND_DAYS = 30", "REFUND_DAYS = 40"));
  const { code, stdout } = await pytest();
  expect([code, stdout]).toEqual([1, expect.stringMatching(/Sample order-111\n.*\n.*fails assertion 2.*refunded 31/)]);
});

const APP = `
import asyncio, os, sqlite3, time
from helper import same
open("loads", "a").write("x")
database = sqlite3.connect(":memory:")

def answer(text):
    print('{"call": 1}')
    if text == "throw": raise KeyError("topic")
    if text == "hang": time.sleep(600)
    if text == "exit": os._exit(3)
    time.sleep(0.02)
    return {"nan": {"answer": "a", "cost_usd": float("nan")}, "object": object()}.get(text, same(text))

async def later(text):
    await asyncio.sleep(0.01)
    return answer(text)

def query(text):
    return database.execute("select ?", [text]).fetchone()[0]
`;

test.each([
  ["app.py:answer", ["throw", "hang", "nan", "object"], 16, true],
  ["app.py:answer", ["exit"], 16, false],
  ["app:later", ["throw", "hang", "exit"], 16, false],
  ["app.py:query", [], 1, true],
])("the arm %s loses only the cases %j", async (python, faulty, concurrency, isLoadedOnce) => {
  const sound = numbered(30, (n) => `süß ${n}`);
  const files = { "app.py": APP, "helper.py": "def same(text): return text" };
  const { outputs, read } = await ask({ python }, [...sound, ...faulty], { files, concurrency, timeout_seconds: 2 });
  const causes = { throw: /KeyError/, hang: /within 2/, exit: /exit code 3/, nan: /float/, object: /wrong shape/ };
  for (const id of faulty) expect(outputs[id].error).toMatch(causes[id]);
  expect(sound.map((id) => outputs[id].answer)).toEqual(sound);
  expect(read("loads") === "x").toBe(isLoadedOnce);
});
