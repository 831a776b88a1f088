import { spawnSync } from "node:child_process";
import { stripVTControlCharacters } from "node:util";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { QUIET_WRANGLER } from "../wrangler.ts";

// npm puts the project's wrangler first on the PATH.
const OPTIONS = { cwd: PACKAGE_ROOT, env: { ...process.env, ...QUIET_WRANGLER }, encoding: "utf8" } as const;

/** Runs wrangler out of sight, and gives its stdout. If it fails, the error holds what it said. */
export function wrangler(args: string[], input = ""): string {
  const { status, stdout, stderr, error } = spawnSync("wrangler", args, { ...OPTIONS, input });
  if (status === 0) return stdout;
  throw new Error(`wrangler ${args.join(" ")} failed: ${error?.message ?? stripVTControlCharacters(stderr || stdout)}`);
}

export function wranglerSucceeds(args: string[]): boolean {
  return spawnSync("wrangler", args, OPTIONS).status === 0;
}

/** Runs wrangler on the user's terminal, where it can report and ask. */
export function wranglerInView(args: string[]): void {
  const { status } = spawnSync("wrangler", args, { ...OPTIONS, stdio: "inherit" });
  if (status !== 0) throw new Error(`wrangler ${args.join(" ")} failed. Mend the cause above, and deploy again.`);
}
