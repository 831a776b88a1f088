import { cloudflareTest, readD1Migrations } from "@cloudflare/vitest-plugin";
import { defineConfig } from "vitest/config";
import { buildDashboardIfStale } from "./scripts/build/dashboard.ts";

// wrangler.toml names its folder.
await buildDashboardIfStale();

const secret = (fill: string) => Buffer.alloc(32, fill).toString("base64url");

const BUNDLED = [
  "@anthropic-ai/sdk",
  "@google/genai/web",
  "drizzle-orm",
  "drizzle-orm/d1",
  "drizzle-orm/sqlite-core",
  "fast-check",
  "hono",
  "libphonenumber-js/min",
  "openai",
  "zod",
];

export const workerProject = {
  plugins: [
    cloudflareTest({
      wrangler: { configPath: "./wrangler.toml" },
      // Otherwise workerd prints an "uncaught exception" for every failed call, even one that is caught.
      verbose: false,
      miniflare: {
        bindings: {
          ASSAY_ADMIN_KEY: "assay_sk_root_key_for_tests_only",
          ASSAY_ENCRYPTION_KEY: secret("e"),
          ASSAY_SIGNING_KEY: secret("s"),
          ASSAY_SEAL_KEY: secret("m"),
          MIGRATIONS: await readD1Migrations("./migrations"),
        },
      },
    }),
  ],
  test: {
    name: "worker",
    experimental: { fsModuleCache: true },
    include: ["test/api/**/*.test.ts"],
    globalSetup: "./test/support/start-providers.ts",
    setupFiles: ["./test/support/migrate.ts", "./test/support/enforce-limits.ts"],
    testTimeout: 60_000,
    // The fault tests spend their time waiting.
    maxConcurrency: 20,
    // Each test makes its own workspace, so the files can share one runtime and load the Worker once.
    isolate: false,
    maxWorkers: 1,
    // workerd would otherwise ask Node for each of these libraries' thousand files, one at a time.
    deps: { optimizer: { ssr: { enabled: true, include: BUNDLED } } },
  },
};

export default defineConfig({
  test: {
    projects: [
      {
        test: { name: "core", include: ["test/core/**/*.test.ts"], testTimeout: 60_000, isolate: false, maxWorkers: 1 },
      },
      workerProject,
      {
        test: {
          name: "node",
          include: ["test/node/**/*.test.ts"],
          testTimeout: 60_000,
          isolate: false,
          maxWorkers: 1,
        },
      },
    ],
  },
});
