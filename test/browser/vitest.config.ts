import { defineConfig } from "vitest/config";

// Apart from `npm test`, because it needs Chromium.
export default defineConfig({
  test: {
    include: ["test/browser/*.test.ts"],
    globalSetup: "test/browser/start-servers.ts",
    testTimeout: 240_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000 } },
    isolate: false,
    maxWorkers: 1,
  },
});
