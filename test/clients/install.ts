// The clients live in the user's cache, so that a clone's own install stays small.
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { USER_CACHE } from "../../scripts/launcher/install.js";

const NPM = [
  ...["openai@7.83.0", "@anthropic-ai/sdk@1.25.0", "@openai/agents@0.20.0", "zod@4.6.7"],
  ...["ai@7.1.21", "@ai-sdk/openai@4.0.145", "@ai-sdk/anthropic@4.0.129"],
  ...["langchain@1.6.7", "@langchain/core@1.5.1", "@langchain/openai@1.8.5", "@langchain/anthropic@1.6.6"],
];
const PYPI = [
  ...["openai==3.77.0", "anthropic==2.25.0", "openai-agents==0.30.0"],
  ...["langchain==1.7.1", "langchain-openai==1.8.11", "langchain-anthropic==1.9.3"],
];

const run = (command: string, ...args: string[]) => execFileSync(command, args, { stdio: ["ignore", 2, 2] });

/** The record is written last, so an install that was interrupted is made again. */
function installed(name: string, packages: string[], install: (folder: string) => void): string {
  const folder = join(USER_CACHE, "clients", name);
  const record = join(folder, "installed");
  if (existsSync(record) && readFileSync(record, "utf8") === packages.join(" ")) return folder;
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  install(folder);
  writeFileSync(record, packages.join(" "));
  return folder;
}

/** For each language, installs its clients and gives the command that runs their loops. */
export const LOOPS = {
  JavaScript(): string[] {
    const folder = installed("npm", NPM, (prefix) =>
      run("npm", "install", `--prefix=${prefix}`, "--ignore-scripts", "--no-audit", "--no-fund", ...NPM),
    );
    // Node looks for packages beside the file that imports them.
    copyFileSync(join(import.meta.dirname, "loops.mjs"), join(folder, "loops.mjs"));
    return [process.execPath, join(folder, "loops.mjs")];
  },
  Python(): string[] {
    const folder = installed("pypi", PYPI, (venv) => {
      run("python3", "-m", "venv", venv);
      run(join(venv, "bin/pip"), "install", "--quiet", "--no-compile", "--disable-pip-version-check", ...PYPI);
    });
    return [join(folder, "bin/python"), join(import.meta.dirname, "loops.py")];
  },
};
