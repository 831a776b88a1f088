import { execFile } from "node:child_process";
import { existsSync, readdirSync, renameSync, rmSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { QUIET_WRANGLER } from "../wrangler.ts";
import { buildDashboardIfStale } from "./dashboard.ts";
import { digestOfFiles } from "./digest.ts";

const INPUTS = [
  "{wrangler.toml,package-lock.json,tsconfig*.json}",
  "migrations/*.sql",
  "scripts/build/*.ts",
  "src/{index.ts,cli/server/*}",
  "src/!(cli|client|simulator)/**/*.*",
];
const CACHE = join(PACKAGE_ROOT, "node_modules", ".cache", "assay");
const KEEP_UNUSED_MS = 3_600_000;

/** `#runtime` in a checkout: the compiled runtime's folder. It and the dashboard are each rebuilt when an input changes. */
export async function runtimeFolder(): Promise<string> {
  await buildDashboardIfStale();
  const folder = join(CACHE, digestOfFiles(INPUTS, ["src/dashboard/**"]));
  if (!existsSync(folder)) await compile(folder);
  utimesSync(folder, new Date(), new Date());
  return folder;
}

/** Compiles in a process of its own, which keeps wrangler and Miniflare out of the server's. */
async function compile(folder: string): Promise<void> {
  const draft = `${folder}-${crypto.randomUUID()}`;
  const options = { cwd: PACKAGE_ROOT, env: { ...process.env, ...QUIET_WRANGLER, NO_COLOR: "1" } };
  await promisify(execFile)(process.execPath, ["scripts/build/compile-runtime.ts", draft], options).catch(
    ({ stderr }) => {
      throw new Error(`The Worker did not build: ${stderr}`);
    },
  );
  try {
    renameSync(draft, folder);
  } catch (error) {
    const anotherProcessWon = existsSync(folder);
    if (!anotherProcessWon) throw error;
    rmSync(draft, { recursive: true });
  }
  evictUnused();
}

function evictUnused(): void {
  for (const folder of readdirSync(CACHE).map((name) => join(CACHE, name))) {
    const lastUsed = statSync(folder, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - lastUsed > KEEP_UNUSED_MS) rmSync(folder, { recursive: true, force: true });
  }
}
