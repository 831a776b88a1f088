import { defineConfig } from "vitest/config";

// Apart from `npm test`, because it downloads a model and runs it for minutes.
export default defineConfig({
  test: {
    include: ["test/real/*.test.ts"],
    globalSetup: "./test/support/before-node-tests.ts",
    testTimeout: 3_600_000,
    fileParallelism: false,
  },
});
