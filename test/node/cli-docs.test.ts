import { join } from "node:path";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { EvalFile } from "../../src/cli/eval/eval-file.ts";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { addSuite, project, sharedServer } from "./cli-support.ts";
import { blocks, expectSuccess, read, shell } from "./docs-support.ts";

test("the commands of first-eval.md work", () =>
  shell(blocks("first-eval.md", "sh").join("\n"), { cwd: project().cwd }));

test("the commands of cli.md work", async () => {
  const shared = await sharedServer();
  await addSuite(shared);
  const options = { cwd: project().cwd, env: shared.env };
  const suiteRun = await shared.client.evals.runs.create({ suite_id: "evs_contracts" });
  for (const block of blocks("cli.md", "sh")) {
    const runs = await Array.fromAsync(shared.client.evals.list());
    const runId = runs.find(({ suite }) => !suite)?.id;
    await shell(block.replace("SUITE_RUN_ID", suiteRun.id).replace("RUN_ID", runId), options);
  }
});

test.each(["first-eval.md", "cli.md"])("each piece of YAML in %s fits into the example", (page) => {
  const example = parse(read("examples/support-desk/eval.yaml"));
  for (const block of blocks(page, "yaml")) {
    expect(() => new EvalFile(page, stringify({ ...example, ...parse(block) }))).not.toThrow();
  }
});

test("the TypeScript of clients.md works", async () => {
  const shared = await sharedServer();
  await addSuite(shared);
  const client = JSON.stringify(join(PACKAGE_ROOT, "src/client/index.ts"));
  for (const block of blocks("clients.md", "ts")) {
    const args = ["--input-type=module-typescript", "--eval", block.replace('"assay-evals"', client)];
    await expectSuccess(process.execPath, args, { env: shared.env });
  }
});
