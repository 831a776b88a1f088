#!/usr/bin/env node
// The installed package's `assay`. Under an old Node it starts itself again under a current one.
import module from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { useCurrentNode } from "./current-node.js";
import { USER_CACHE } from "./install.js";
import { run } from "./run.js";

const node = await useCurrentNode();
if (node === process.execPath) {
  module.enableCompileCache(join(USER_CACHE, "compiled"));
  await import("../../src/cli/main.ts");
} else process.exitCode = await run(node, [fileURLToPath(import.meta.url), ...process.argv.slice(2)]);
