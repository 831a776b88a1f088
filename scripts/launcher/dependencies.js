import { existsSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { install, USER_CACHE } from "./install.js";

/** @typedef {Record<string, { version?: string, optional?: boolean }>} Packages */

/** biome.json names it too. */
const BIOME_VERSION = "2.6.12";

/** @param {string} root */
export function installDependencies(root) {
  return install({
    what: "the dependencies",
    folder: join(root, "node_modules"),
    isDone: () => matchesLockFile(root),
    installer: () => npm(root, "ci", "--include=dev"),
  });
}

/**
 * Biome takes 85 MB and only contributors need it, so it is installed on first use, once for all checkouts.
 *
 * @param {string} root
 */
export async function installLinter(root) {
  const folder = join(USER_CACHE, `biome-${BIOME_VERSION}`);
  await install({
    what: "Biome",
    folder,
    isDone: () => existsSync(join(folder, "node_modules", ".package-lock.json")),
    installer: () => npm(folder, "install", `@biomejs/biome@${BIOME_VERSION}`),
  });
  const program = join("node_modules", ".bin", "biome");
  rmSync(join(root, program), { force: true });
  symlinkSync(join(folder, program), join(root, program));
}

/**
 * The npm that started us passes its settings down, such as --global, --prefix and --silent.
 *
 * @param {string} folder
 * @param {string[]} args
 */
function npm(folder, ...args) {
  return ["npm", ...args, "--global=false", `--prefix=${folder}`, "--no-audit", "--no-fund", "--loglevel=error"];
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
