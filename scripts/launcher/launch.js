// Usage: launch.js PROGRAM [ARGS]. What package.json's scripts go through, so that they work in a fresh clone: it finds
// a current Node and installs the dependencies. This folder is plain JavaScript because it must run on Node 20.
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { useCurrentNode } from "./current-node.js";
import { installDependencies, installLinter } from "./dependencies.js";
import { run } from "./run.js";

const root = resolve(fileURLToPath(import.meta.url), "../../..");
const [program = "", ...args] = process.argv.slice(2);

const node = await useCurrentNode();
await installDependencies(root);
if (program === "biome") await installLinter(root);

// npm runs scripts in the package's folder. Paths given to Assay's own programs mean where the user typed them.
process.exitCode = program.endsWith(".ts")
  ? await run(node, [join(root, program), ...args], { cwd: process.env.INIT_CWD })
  : await run(join(root, "node_modules", ".bin", program), args);
