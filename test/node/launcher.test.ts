import { cpSync, mkdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { expectMistake, scratchFolder, startProcess } from "./support.ts";

const PASS_FOR_NODE_20 = `--import=data:text/javascript,Object.defineProperty(process.versions,"node",{value:"20.20.2"})`;

/** A checkout with only the launcher, whose PATH has nothing but the stand-in installers that a test adds. */
function checkout() {
  const root = realpathSync(scratchFolder());
  const write = (path, text) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text, { mode: 0o755 });
  };
  const standIn = (name, script) =>
    write(`path/${name}`, `#!/bin/sh\nPATH=/usr/bin:/bin; cd '${root}'; echo ${name} | tee -a installs\n${script}\n`);
  const lock = (version) => write("package-lock.json", JSON.stringify({ packages: { "": {}, a: { version } } }));

  for (const path of ["scripts/launcher", "src/cli/server/tether.js", "package.json"]) {
    cpSync(join(PACKAGE_ROOT, path), join(root, path), { recursive: true });
  }
  // The launcher puts its Node's folder first on the PATH. That of the tests' Node holds the real npm.
  write("as-if-elsewhere.mjs", `process.execPath = ${JSON.stringify(join(root, "path/node"))};`);
  standIn("npm", "sleep 0.3; mkdir node_modules; cp package-lock.json node_modules/.package-lock.json");
  symlinkSync(process.execPath, join(root, "path/node"));
  lock("1");
  write("installs", "");
  write("program.ts", "console.log(JSON.stringify([process.cwd(), ...process.argv.slice(2)])); process.exitCode = 3;");

  const launch = (args, nodeFlags = []) => {
    const flags = ["--import=./as-if-elsewhere.mjs", ...nodeFlags];
    const env = { PATH: join(root, "path"), XDG_CACHE_HOME: join(root, "cache"), INIT_CWD: join(root, "path") };
    const options = { cwd: root, env: { ...env, MAMBA_EXE: "", CONDA_EXE: "" } };
    return startProcess(process.execPath, [...flags, "scripts/launcher/launch.js", ...args], options);
  };
  const installs = () => readFileSync(join(root, "installs"), "utf8").split("\n").filter(Boolean);
  return { root, write, standIn, lock, launch, installs };
}

test("a program gets the user's folder and arguments, and keeps stdout and the exit code to itself", async () => {
  const { root, launch } = checkout();
  const { code, stdout } = await launch(["program.ts", "two words", "--flag"]).ended;
  expect(JSON.parse(stdout)).toEqual([join(root, "path"), "two words", "--flag"]);
  expect(code).toBe(3);
});

test("dependencies are installed once, by one of two launchers, and again when the lock file changes", async () => {
  const { launch, lock, installs } = checkout();
  await Promise.all([launch(["program.ts"]).ended, launch(["program.ts"]).ended]);
  expect(installs()).toEqual(["npm"]);
  lock("2");
  await launch(["program.ts"]).ended;
  expect(installs()).toEqual(["npm", "npm"]);
});

test("a failed install says so, and the next launch tries again", async () => {
  const { launch, standIn, installs } = checkout();
  standIn("npm", "exit 1");
  for (const _ of [1, 2]) {
    const { code, stderr } = await launch(["program.ts"]).ended;
    expect(stderr).toMatch(/error: the dependencies could not be installed: npm exited with 1/);
    expect(code).toBe(2);
  }
  expect(installs()).toHaveLength(2);
});

test("under an old Node it says what to install, or fetches one with conda, once", async () => {
  const { launch, standIn, installs } = checkout();
  await expectMistake(launch(["program.ts"], [PASS_FOR_NODE_20]), /Node 20.20.2 is too old.*Install Node 24/);

  const create = `mkdir -p "$5/bin" "$5/conda-meta"; ln -s '${process.execPath}' "$5/bin"; touch "$5/conda-meta/nodejs-24.json"`;
  standIn("mamba", create);
  for (const _ of [1, 2]) expect((await launch(["program.ts"], [PASS_FOR_NODE_20]).ended).code).toBe(3);
  expect(installs()).toEqual(["mamba", "npm"]);
});

test.each([
  ["SIGINT", { code: 7, stdout: "ready\nSIGINT\n" }],
  ["SIGHUP", { signal: "SIGHUP", stdout: "ready\n" }],
  ["SIGKILL", { signal: "SIGKILL", stdout: "ready\nSIGTERM\n" }],
])("%s to the launcher reaches the program", async (signal, outcome) => {
  const { launch, write } = checkout();
  write(
    "waits.ts",
    `for (const name of ["SIGINT", "SIGTERM"]) process.on(name, () => (console.log(name), process.exit(7)));
     console.log("ready");
     setTimeout(() => {}, 60_000);`,
  );
  const running = launch(["waits.ts"]);
  await running.printed(/ready/);
  running.child.kill(signal);
  expect(await running.ended).toMatchObject(outcome);
});
