import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { install } from "./install.js";

/** @typedef {Record<string, { version?: string, optional?: boolean }>} Packages */

/** @param {string} root */
export function installDependencies(root) {
  return install({
    what: "the dependencies",
    folder: join(root, "node_modules"),
    isDone: () => matchesLockFile(root),
    // The npm that started us passes its settings down, such as --global, --prefix and --silent.
    installer: () => [
      "npm",
      "ci",
      "--global=false",
      `--prefix=${root}`,
      "--include=dev",
      "--no-audit",
      "--no-fund",
      "--loglevel=error",
    ],
  });
}

/**
 * Compares with npm's own record of node_modules, so that a manual `npm install` counts too.
 *
 * @param {string} root
 */
function matchesLockFile(root) {
  const record = join(root, "node_modules", ".package-lock.json");
  if (!existsSync(record)) return false;
  const installed = packagesIn(record);
  return Object.entries(packagesIn(join(root, "package-lock.json"))).every(
    ([path, { version, optional }]) =>
      path === "" || (installed[path] ? installed[path].version === version : optional),
  );
}

/**
 * @param {string} lockFile
 * @returns {Packages}
 */
function packagesIn(lockFile) {
  return JSON.parse(readFileSync(lockFile, "utf8")).packages;
}
