import { defineConfig } from "vitest/config";
import { workerProject } from "../../vitest.config.ts";

// The tests' interceptors count operations and enforce Cloudflare's limits, and they need the tests' runtime.
export default defineConfig({
  ...workerProject,
  test: { ...workerProject.test, include: ["bench/in-worker/*.ts"], testTimeout: 1_200_000, reporters: "dot" },
});
