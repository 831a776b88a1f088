// Builds the dashboard and the API reference into the folder that wrangler.toml serves as static assets.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { BuildOptions, Metafile } from "esbuild";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { DASHBOARD_FOLDER } from "../../src/cli/server/layout.ts";
import { digestOfFiles } from "./digest.ts";

const INPUTS = ["package-lock.json", "scripts/build/dashboard.ts", "src/{dashboard,client,core}/**/*.*"];
const FOLDER = join(PACKAGE_ROOT, DASHBOARD_FOLDER);
const ASSETS = join(FOLDER, "assets");
/** Written last, so a build that was cut short is made again. */
const STAMP = join(FOLDER, "sources.sha256");

const PAGES = { "index.html": "src/dashboard/index.html", "docs.html": "src/dashboard/reference/index.html" };
const BUNDLED = {
  dashboard: "src/dashboard/main.tsx",
  styles: "src/dashboard/styles/index.css",
  reference: "src/dashboard/reference/main.ts",
  swagger: "node_modules/swagger-ui-dist/swagger-ui.css",
};
/** Swagger UI comes built. */
const COPIED = {
  swagger: "node_modules/swagger-ui-dist/swagger-ui-bundle.js",
  icon: "src/dashboard/icon.svg",
};

export async function buildDashboardIfStale(): Promise<void> {
  if (!existsSync(STAMP) || readFileSync(STAMP, "utf8") !== digestOfFiles(INPUTS)) await buildDashboard();
}

/** Builds in place, because a running server holds the folder open. Gives the files that went into it. */
export async function buildDashboard(): Promise<string[]> {
  const digest = digestOfFiles(INPUTS);
  const builds = await Promise.all([
    emit({
      entryPoints: BUNDLED,
      bundle: true,
      splitting: true,
      minify: true,
      format: "esm",
      loader: { ".woff2": "file" },
    }),
    emit({ entryPoints: COPIED, loader: { ".js": "copy", ".svg": "copy" } }),
  ]);
  const assets = builds.flatMap(({ outputs }) => Object.keys(outputs).map((path) => basename(path)));
  for (const [name, source] of Object.entries(PAGES)) {
    writeFileSync(join(FOLDER, name), withHashedNames(readFileSync(join(PACKAGE_ROOT, source), "utf8"), assets));
  }
  for (const name of readdirSync(ASSETS)) if (!assets.includes(name)) rmSync(join(ASSETS, name), { force: true });
  writeFileSync(STAMP, digest);
  return builds.flatMap(({ inputs }) => Object.keys(inputs));
}

async function emit(options: BuildOptions): Promise<Metafile> {
  const { build } = await import("esbuild");
  const shared = {
    absWorkingDir: PACKAGE_ROOT,
    outdir: ASSETS,
    entryNames: "[name]-[hash]",
    jsx: "automatic",
  } as const;
  return (await build({ ...options, ...shared, metafile: true })).metafile;
}

/** Turns `/assets/icon.svg` into `/assets/icon-HASH.svg`, which a browser may keep for good. */
function withHashedNames(html: string, assets: string[]): string {
  return html.replace(/(?<="\/assets\/)(\w+)(\.\w+)/g, (plain, name: string, extension: string) => {
    const hashed = assets.find((asset) => asset.startsWith(`${name}-`) && asset.endsWith(extension));
    if (!hashed) throw new Error(`A page links to /assets/${plain}, which the build did not make.`);
    return hashed;
  });
}

if (import.meta.main) await buildDashboardIfStale();
