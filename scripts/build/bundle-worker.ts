// Bundles the Worker, for `wrangler deploy` and for the local runtime. wrangler's own bundler makes one module, all of
// which is parsed at each cold start. Here what the Worker loads with `import()` is a module of its own.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { builtinModules } from "node:module";
import { basename, extname, join } from "node:path";
import { build, type OutputFile } from "esbuild";
import type { Worker_Module } from "miniflare";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { englishZod } from "./english-zod.ts";

/** esbuild's list of what went into the Worker, which `bundleWorker` leaves in its folder. */
export const WORKER_METAFILE = "worker-inputs.json";

/** The folder and the file of wrangler.toml's `main`. */
const UPLOAD_FOLDER = join(PACKAGE_ROOT, ".wrangler", "worker");
const ENTRY = "index.js";

/** A Worker's modules have no URL, but `createRequire` needs one, and pdfkit names its colour profile after it. */
const MODULE_URL = JSON.stringify(`file:///${ENTRY}`);

function buildWorker() {
  return build({
    absWorkingDir: PACKAGE_ROOT,
    entryPoints: ["src/index.ts"],
    outdir: UPLOAD_FOLDER,
    bundle: true,
    splitting: true,
    format: "esm",
    target: "es2024",
    conditions: ["workerd", "worker", "browser"],
    external: ["cloudflare:*", "node:*", ...builtinModules],
    loader: { ".wasm": "copy", ".ttf": "copy" },
    define: { "import.meta.url": MODULE_URL, "process.env.NODE_ENV": '"production"' },
    // Bundled CommonJS libraries still require Node's own modules.
    banner: {
      js: `import { createRequire as requireAt } from "node:module"; const require = requireAt(${MODULE_URL});`,
    },
    // Less to parse at a cold start. Names stay, for the stack traces in the log.
    minifyWhitespace: true,
    minifySyntax: true,
    plugins: [englishZod],
    metafile: true,
    write: false,
  });
}

/** The Worker's modules, entry point first. */
export async function bundleWorker(folder: string): Promise<Worker_Module[]> {
  const { outputFiles, metafile } = await buildWorker();
  writeFileSync(join(folder, WORKER_METAFILE), JSON.stringify(metafile));
  return outputFiles.map(toModule).sort((a, b) => Number(b.name === ENTRY) - Number(a.name === ENTRY));
}

function toModule(file: OutputFile): Worker_Module {
  const name = basename(file.path);
  switch (extname(name)) {
    case ".js":
      return { name, esModule: file.text };
    case ".ttf":
      return { name, data: file.contents };
    case ".wasm":
      return { name, wasm: file.contents };
    default:
      throw new Error(`The local runtime cannot load ${name}.`);
  }
}

if (import.meta.main) {
  const { outputFiles } = await buildWorker();
  // wrangler uploads all that the folder holds.
  rmSync(UPLOAD_FOLDER, { recursive: true, force: true });
  mkdirSync(UPLOAD_FOLDER, { recursive: true });
  for (const { path, contents } of outputFiles) writeFileSync(path, contents);
}
