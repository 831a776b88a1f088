import { defineConfig } from "vitest/config";

// Apart from `npm test`, because it installs from the registry and takes minutes.
export default defineConfig({
  test: { include: ["test/package/*.test.ts"], testTimeout: 60_000, hookTimeout: 900_000 },
});
