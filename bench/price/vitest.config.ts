import { defineConfig } from "vitest/config";
import { workerProject } from "../../vitest.config.ts";

// Operations are counted by the tests' interceptors, which need the tests' runtime.
export default defineConfig({
  ...workerProject,
  test: { ...workerProject.test, include: ["bench/price/count.ts"], testTimeout: 1_200_000, reporters: "dot" },
});
