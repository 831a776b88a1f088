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
// OpenTelemetry's own instrumentation does not patch version 7 of OpenAI's client.
const TRACED_NPM = [
  ...["openai@6.49.0", "@opentelemetry/api@1.10.0", "@opentelemetry/sdk-node@0.303.0"],
  ...["@opentelemetry/instrumentation-openai@0.22.0", "@arizeai/openinference-instrumentation-openai@4.4.6"],
];
const SELF_TRACED_NPM = [
  ...["@opentelemetry/sdk-node@0.303.0", "@anthropic-ai/sdk@1.25.0", "zod@4.7.2"],
  ...["ai@7.1.24", "@ai-sdk/anthropic@4.0.129", "@ai-sdk/otel@1.0.185"],
];
const TRACED_PYPI = [
  ...["openai==3.77.0", "opentelemetry-sdk==1.46.2", "opentelemetry-exporter-otlp-proto-http==1.46.2"],
  ...["opentelemetry-instrumentation-genai-openai==1.3b0", "openinference-instrumentation-openai==0.1.81"],
  "opentelemetry-instrumentation-openai==0.62.4",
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

/** Gives the copy of `script` that is beside the packages, where Node looks for them. */
function withNpm(name: string, packages: string[], script: string): string {
  const folder = installed(name, packages, (prefix) =>
    run("npm", "install", `--prefix=${prefix}`, "--ignore-scripts", "--no-audit", "--no-fund", ...packages),
  );
  copyFileSync(join(import.meta.dirname, script), join(folder, script));
  return join(folder, script);
}

/** Gives the command that runs `script`. */
function withPypi(name: string, packages: string[], script: string): string[] {
  const folder = installed(name, packages, (venv) => {
    run("python3", "-m", "venv", venv);
    run(join(venv, "bin/pip"), "install", "--quiet", "--no-compile", "--disable-pip-version-check", ...packages);
  });
  return [join(folder, "bin/python"), join(import.meta.dirname, script)];
}

/** For each language, installs its clients and gives the command that runs their loops. */
export const LOOPS = {
  JavaScript: () => [process.execPath, withNpm("npm", NPM, "loops.mjs")],
  Python: () => withPypi("pypi", PYPI, "loops.py"),
};

/** The same for its instrumentations, and the application that they trace. */
export const TRACED = {
  JavaScript: () => [process.execPath, withNpm("npm-traced", TRACED_NPM, "traced.cjs")],
  Python: () => withPypi("pypi-traced", TRACED_PYPI, "traced.py"),
  selfTraced: () => [process.execPath, withNpm("npm-self-traced", SELF_TRACED_NPM, "self-traced.mjs")],
};
