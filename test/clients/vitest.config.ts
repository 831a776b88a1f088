import { defineConfig } from "vitest/config";

// Apart from `npm test`, because it installs 400 MB of other makers' clients and needs Python.
export default defineConfig({
  test: { include: ["test/clients/*.test.ts"], testTimeout: 600_000, hookTimeout: 600_000 },
});
