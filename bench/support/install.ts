import { execFile } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

export function cachedModules(name: string, version: string): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "assay", `${name}-${version}`, "node_modules");
}

/** Installs a package outside the project, so that it is none of its dependencies. Gives its `node_modules`. */
export async function installInCache(name: string, npmName: string, version: string): Promise<string> {
  const modules = cachedModules(name, version);
  // npm writes this file last.
  if (existsSync(join(modules, ".package-lock.json"))) return modules;
  const home = join(modules, "..");
  console.error(`Installing ${npmName} ${version} in ${home}`);
  mkdirSync(home, { recursive: true });
  await promisify(execFile)("npm", ["install", "--prefix", home, "--ignore-scripts", `${npmName}@${version}`]);
  return modules;
}
