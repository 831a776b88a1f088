import { type BuildOptions, build, type Metafile } from "esbuild";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { englishZod } from "./english-zod.ts";

/** Bundles the CLI into `assay.js` and a chunk for each command, for the package and for the tests. */
export async function bundleCli(outdir: string, options: BuildOptions): Promise<Metafile> {
  const { metafile } = await build({
    ...options,
    absWorkingDir: PACKAGE_ROOT,
    entryPoints: { assay: "scripts/launcher/installed.js" },
    outdir,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    // Bundled CommonJS libraries still require Node's own modules.
    banner: {
      js: 'import { createRequire as requireAt } from "node:module"; const require = requireAt(import.meta.url);',
    },
    plugins: [englishZod],
    metafile: true,
  });
  return metafile;
}
