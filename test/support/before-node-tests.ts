import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bundleCli } from "../../scripts/build/bundle-cli.ts";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { startServer } from "../../src/cli/server/start.ts";

/** Starts the server that tests share, which also compiles the runtime, and bundles the CLI, which then starts sooner. */
export default async function prepare({ provide }) {
  const dataDir = mkdtempSync(join(tmpdir(), "assay-test-"));
  const server = await startServer({ port: 0, host: "127.0.0.1", dataDir, env: {} });
  provide("server", { url: server.url, rootKey: server.adminKey });

  // The CLI finds the package from where its own files are.
  const bundle = mkdtempSync(join(PACKAGE_ROOT, "dist", "test-cli-"));
  await bundleCli(bundle, { external: ["esbuild"] });
  provide("cli", join(bundle, "assay.js"));

  return async () => {
    await server.close();
    for (const folder of [dataDir, bundle]) rmSync(folder, { recursive: true, force: true });
  };
}
