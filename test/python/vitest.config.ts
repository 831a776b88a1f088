import { defineConfig } from "vitest/config";

// Apart from `npm test`, because it needs Python and PyPI.
export default defineConfig({
  test: { include: ["test/python/*.test.ts"], globalSetup: "test/support/before-node-tests.ts", testTimeout: 180_000 },
});
