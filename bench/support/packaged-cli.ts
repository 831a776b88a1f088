import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { bundleCli } from "../../scripts/build/bundle-cli.ts";
import { runtimeFolder } from "../../scripts/build/cached-runtime.ts";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";

/** Builds the CLI as the package ships it, and gives its path. A checkout also strips types at each start. */
export async function packagedCli(folder: string): Promise<string> {
  const installed = join(folder, "package");
  cpSync(await runtimeFolder(), join(installed, "dist/runtime"), { recursive: true });
  await bundleCli(join(installed, "dist"), { conditions: ["assay-packaged"] });
  cpSync(join(PACKAGE_ROOT, "package.json"), join(installed, "package.json"));
  for (const path of ["node_modules", "dist/dashboard"]) symlinkSync(join(PACKAGE_ROOT, path), join(installed, path));
  return join(installed, "dist/assay.js");
}
