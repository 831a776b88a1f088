import { defineConfig } from "vitest/config";

// Apart from `npm test`, because it installs promptfoo.
export default defineConfig({
  test: {
    include: ["test/promptfoo/*.test.ts"],
    globalSetup: "test/support/before-node-tests.ts",
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
