import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startServer } from "../../src/cli/server/start.ts";
import { Assay } from "../../src/client/index.ts";
import { startProvider } from "../../src/simulator/provider.ts";

/** A fresh server and a simulated model server, both on loopback. */
export async function startRig({ inspect = false } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "assay-bench-"));
  const provider = await startProvider();
  const server = await startServer({ port: 0, host: "127.0.0.1", dataDir: join(folder, "data"), env: {}, inspect });
  const api = new Assay({ url: server.url, apiKey: server.adminKey });
  return {
    folder,
    provider,
    server,
    api,
    /** Pins a simulated model under its own name. */
    async pin(name: string): Promise<string> {
      const body = { provider: "openai_compatible" as const, upstream_model: name, base_url: provider.url };
      await api.put("/v1/models/{name}", { params: { name }, body });
      return name;
    },
    async [Symbol.asyncDispose]() {
      await server.close();
      provider.close();
      rmSync(folder, { recursive: true });
    },
  };
}

export type Rig = Awaited<ReturnType<typeof startRig>>;
