import { join } from "node:path";
import { cloudflareTest, readD1Migrations } from "@cloudflare/vitest-plugin";
import { defineConfig } from "vitest/config";

// The tests start the CLI some hundreds of times, and Node would compile it afresh for each.
process.env.NODE_COMPILE_CACHE ??= join(import.meta.dirname, "node_modules", ".cache", "node");

const secret = (fill: string) => Buffer.alloc(32, fill).toString("base64url");

/** workerd would otherwise ask Node for each of these libraries' many files, one at a time. */
const BUNDLED = [
  "@anthropic-ai/sdk",
  "@bufbuild/protobuf/wire",
  "@google/genai/web",
  "drizzle-orm",
  "drizzle-orm/d1",
  "drizzle-orm/sqlite-core",
  "fast-check",
  "hono",
  "libphonenumber-js/min",
  "openai",
  "standardwebhooks",
  "zod",
];

const SHARED = {
  testTimeout: 60_000,
  // Each test makes its own workspace or server, so files can share a process and load the code once.
  isolate: false,
  experimental: { fsModuleCache: true },
};

export const workerProject = {
  plugins: [
    cloudflareTest({
      main: "./src/index.ts",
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
    ...SHARED,
    name: "api",
    globalSetup: "./test/support/before-api-tests.ts",
    setupFiles: ["./test/support/migrate.ts", "./test/support/enforce-limits.ts"],
    // The fault tests spend their time waiting.
    maxConcurrency: 20,
    deps: { optimizer: { ssr: { enabled: true, include: BUNDLED } } },
  },
};

/** `npm run test:slow` has the tests that wait out faults, and those that start many processes. */
const SLOW = {
  api: ["test/api/faults/*.test.ts", "test/api/suites/{promotion-approvals,random-changes}.test.ts"],
  node: [
    "test/node/{action,contract-example,crash,demo,deploy,guides,launcher,publish-guide,monitor-restart,reference,restore}.test.ts",
    "test/node/{*-command,*-commands,run-application}.test.ts",
  ],
};

export default defineConfig(({ mode }) => {
  const files = (folder: keyof typeof SLOW) =>
    mode === "slow" ? { include: SLOW[folder] } : { include: [`test/${folder}/**/*.test.ts`], exclude: SLOW[folder] };
  return {
    test: {
      // One more than two cores, since much of the time is spent waiting.
      maxWorkers: 3,
      projects: [
        { ...workerProject, test: { ...workerProject.test, ...files("api") } },
        { test: { ...SHARED, name: "core", include: mode === "slow" ? [] : ["test/core/**/*.test.ts"] } },
        { test: { ...SHARED, name: "node", ...files("node"), globalSetup: "./test/support/before-node-tests.ts" } },
      ],
    },
  };
});
