import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { startServer } from "../../src/cli/server/start.ts";
import { startProvider } from "../../src/simulator/provider.ts";
import { installedChromium } from "./chromium.ts";

/** One browser, one real server and the simulated models, for all the tests. Each test has a workspace of its own. */
export default async function startServers({ provide }) {
  const browser = await chromium.launchServer({ ...installedChromium(), host: "127.0.0.1" });
  const dataDir = mkdtempSync(join(tmpdir(), "assay-browser-"));
  const server = await startServer({ port: 0, host: "127.0.0.1", dataDir, env: {} });
  const provider = await startProvider();
  provide("servers", {
    url: server.url,
    adminKey: server.adminKey,
    providerUrl: provider.url,
    browserUrl: browser.wsEndpoint(),
  });
  return async () => {
    await Promise.all([browser.close(), server.close(), provider.close()]);
    rmSync(dataDir, { recursive: true, force: true });
  };
}
