import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { PACKAGE_ROOT, VERSION } from "../../src/cli/package.ts";
import { caller, expectMistake, startProcess } from "../node/support.ts";

const scratch = mkdtempSync(join(tmpdir(), "assay-package-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

// As in a user's shell: the Node that ran npm, be it an old one, and none of what npm and the launcher have added.
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_(?!config_(registry|cache))|INIT_CWD|NODE_ENV)/.test(name)),
  ),
  PATH: [join(process.env.npm_node_execpath ?? process.execPath, ".."), ...process.env.PATH.split(":")]
    .filter((folder) => !folder.includes("node_modules"))
    .join(":"),
};
const shell = async (cwd, command, ...args) => (await promisify(execFile)(command, args, { cwd, env })).stdout;

const SOURCES = {
  async "npm pack"() {
    const [{ filename }] = JSON.parse(
      await shell(PACKAGE_ROOT, "npm", "pack", "--json", "--pack-destination", scratch),
    );
    return join(scratch, filename);
  },
  /** A repository of the working tree, so that what is not yet committed is checked too. */
  async "a git URL"() {
    const repository = join(scratch, "repository");
    const files = await shell(PACKAGE_ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
    for (const file of files.split("\0").filter((file) => file && existsSync(join(PACKAGE_ROOT, file)))) {
      cpSync(join(PACKAGE_ROOT, file), join(repository, file));
    }
    await shell(repository, "git", "init", "--quiet");
    await shell(repository, "git", "add", ".");
    await shell(
      repository,
      "git",
      "-c",
      "user.name=test",
      "-c",
      "user.email=test@example.com",
      "commit",
      "-qm",
      "Test",
    );
    return `git+file://${repository}`;
  },
};

describe.each(Object.keys(SOURCES))("installed from %s", (source) => {
  const project = join(scratch, `project of ${source}`);
  const assay = (...args) =>
    startProcess(join(project, "node_modules/.bin/assay"), args, { cwd: project, env: { PATH: env.PATH } });

  beforeAll(async () => {
    mkdirSync(project);
    writeFileSync(join(project, "package.json"), "{}");
    await shell(project, "npm", "install", "--prefer-offline", await SOURCES[source]());
  });

  test("it brings nothing but the runtime", () => {
    const installed = readdirSync(join(project, "node_modules")).filter((name) => !name.startsWith("."));
    expect(installed).toEqual(["@cloudflare", "assay-evals", "workerd"]);
  });

  test("it knows its version, and reports a mistake in one line", async () => {
    expect(await assay("--version").ended).toMatchObject({ code: 0, stdout: `${VERSION}\n` });
    await expectMistake(assay("serve", "--port", "x"), /--port/);
  });

  test("it serves the API, the dashboard and the reference", async () => {
    const server = assay("serve", "--port", "0", "--no-demo");
    const url = await server.printed(/http:\S+(?=\n)/);
    const call = caller(url, readFileSync(join(project, ".assay/secrets/ASSAY_ADMIN_KEY"), "utf8").trim());
    expect((await call("POST", "/v1/projects", { name: "Packaged", region: "eu" })).status).toBe(201);
    expect((await call("GET", "/openapi.json")).body.paths).toHaveProperty(["/v1/projects"]);
    for (const page of ["/", "/docs"]) {
      const assets = (await (await fetch(url + page)).text()).match(/\/assets\/[^"]+/g);
      for (const asset of assets) expect((await fetch(url + asset, { method: "HEAD" })).status, asset).toBe(200);
    }
    server.child.kill("SIGTERM");
    expect((await server.ended).code).toBe(0);
  });

  test("it runs an eval", async () => {
    expect((await assay("init", "example").ended).code).toBe(0);
    const { code, stdout, stderr } = await assay("run", "example/eval.yaml", "--evidence", "evidence.json").ended;
    expect([code, stdout], stderr).toEqual([0, expect.stringContaining("Gate: PASS")]);
  });

  test("it converts a promptfoo config, and runs a script", async () => {
    const config = { prompts: ["{{ q | upper }}"], providers: ["openai:gpt-4o"], tests: [{ vars: { q: "a" } }] };
    writeFileSync(join(project, "promptfooconfig.json"), JSON.stringify(config));
    expect(await assay("init", "scripted", "--from", "promptfooconfig.json").ended).toMatchObject({ code: 0 });

    const assertions = [{ type: "javascript", value: "output === vars.input" }];
    const spec = { dataset: "cases.jsonl", baseline_model: { stored: "old" }, assertions };
    writeFileSync(
      join(project, "scripted/eval.yaml"),
      JSON.stringify({ ...spec, gate: { min_assertion_pass_rate: 1 } }),
    );
    writeFileSync(join(project, "scripted/cases.jsonl"), JSON.stringify({ input: "a", outputs: { old: "a" } }));
    const { code, stdout, stderr } = await assay("run", "scripted/eval.yaml").ended;
    expect([code, stdout], stderr).toEqual([0, expect.stringContaining("Gate: PASS")]);
  });

  test("it runs the demo, whose runs its client reads with types", async () => {
    const program = `
      import { Assay } from "assay-evals";
      const client = new Assay();
      // @ts-expect-error: a field that the API lacks
      () => client.evals.create({ baseline_model: "gpt", asertions: [] });
      for await (const run of client.evals.list()) console.log(run.certified);`;
    for (const name of ["use.mts", "use.mjs"]) writeFileSync(join(project, name), program);
    const tsc = join(PACKAGE_ROOT, "node_modules/typescript/bin/tsc");
    await shell(project, process.execPath, tsc, "--strict", "--noEmit", "--module", "nodenext", "use.mts");

    const server = assay("serve", "--port", "0");
    const [url, key] = (await server.printed(/http:\S+#key=\S+(?=\n)/)).split("/#key=");
    const options = { cwd: project, env: { PATH: env.PATH, ASSAY_URL: url, ASSAY_API_KEY: key } };
    expect((await startProcess("node", ["use.mjs"], options).ended).stdout).toContain("true");
  });
});

test("the package runs the workerd that its simulators were made for", () => {
  const manifest = (folder) => JSON.parse(readFileSync(join(PACKAGE_ROOT, folder, "package.json"), "utf8"));
  expect(manifest(".").dependencies).toEqual({ workerd: manifest("node_modules/miniflare").dependencies.workerd });
});
