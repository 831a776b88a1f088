// The commands and programs of the reference pages, run against a real server.
import { join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { answer } from "../../src/simulator/marks.ts";
import { evalProject, numbered, project, sharedServer } from "./cli-support.ts";
import { blocks, expectSuccess, follow, shell } from "./docs-support.ts";

test.each(["cli", "datasets", "privacy"])("the commands of %s.md work", async (name) => {
  const { env } = await sharedServer();
  const { cwd } = project({ "cases.csv": "document,focus\nA lease,termination\n" });
  expect(await shell(blocks(`reference/${name}.md`, "sh").join("\n"), { cwd, env })).not.toContain('"error"');
});

test("the commands of judges.md give a trusted judge", async () => {
  const { client, env, pin } = await sharedServer();
  await pin("judge", "judge-tpr100-tnr100");
  const rows = numbered(40, (n) => ({
    request_id: `req_${n}`,
    messages: [{ role: "user", content: `Question ${n}` }],
    response: answer(n % 2 === 0, `${n}`),
  }));
  await client.post("/v1/logs/import", { body: { tag: "support", rows } });
  const labels = rows.map(({ request_id }, n) => ({ request_id, verdict: n % 2 ? "fail" : "pass" }));
  const filled = { '[{"request_id": "req_1", "verdict": "pass"}]': JSON.stringify(labels) };
  expect(await follow("reference/judges.md", { env, filled })).toContain('"trust":"trusted"');
});

test("the commands of gate.md and evidence.md work on a finished run", async () => {
  const { env, run } = await evalProject();
  const filled = { RUN_ID: JSON.parse((await run("run", "--json")).stdout).run.id };
  expect(await follow("reference/gate.md", { env, filled })).toContain('"decision":"pass"');
  expect(await follow("reference/evidence.md", { env, filled })).toMatch(/verified/i);
});

test.each(["api", "gateway"])("the TypeScript of %s.md works", async (name) => {
  const { env, pin } = await sharedServer();
  await pin("gpt", "echo");
  const client = JSON.stringify(join(PACKAGE_ROOT, "src/client/index.ts"));
  for (const block of blocks(`reference/${name}.md`, "ts")) {
    const args = ["--input-type=module-typescript", "--eval", block.replace('"assay-evals"', client)];
    await expectSuccess(process.execPath, args, { cwd: PACKAGE_ROOT, env });
  }
});
