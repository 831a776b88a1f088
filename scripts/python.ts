import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../src/cli/package.ts";

const CLIENT = join(PACKAGE_ROOT, "clients", "python");
const ENVIRONMENT = join(PACKAGE_ROOT, "node_modules", ".cache", "python");
/** Written last, so an install that was cut short is made again. */
const STAMP = join(ENVIRONMENT, "installed");

/** A Python in which this checkout's client, its dependencies and pytest are installed, for the tests and the benchmark. */
export function clientPython(): string {
  const python = join(ENVIRONMENT, "bin", "python");
  const wanted = `${CLIENT} pytest\n${readFileSync(join(CLIENT, "pyproject.toml"), "utf8")}`;
  if (existsSync(STAMP) && readFileSync(STAMP, "utf8") === wanted) return python;
  try {
    execFileSync("python3", ["-m", "venv", "--clear", ENVIRONMENT]);
    execFileSync(python, [
      "-m",
      "pip",
      "install",
      "--quiet",
      "--disable-pip-version-check",
      "pytest",
      "--editable",
      CLIENT,
    ]);
  } catch (cause) {
    throw new Error("The Python client was not installed. It needs python3 3.10 or later, with venv, and PyPI.", {
      cause,
    });
  }
  writeFileSync(STAMP, wanted);
  return python;
}
