// Builds dist/, which is all that the package ships. Node strips no types under node_modules, so the CLI is bundled.
// The Worker and its simulators are shipped compiled, which leaves workerd as the only dependency.
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { bundleCli } from "./bundle-cli.ts";
import { WORKER_METAFILE } from "./bundle-worker.ts";
import { runtimeFolder } from "./cached-runtime.ts";
import { buildDashboard } from "./dashboard.ts";
import { licensesOf } from "./licenses.ts";

const dist = join(PACKAGE_ROOT, "dist");
rmSync(dist, { recursive: true, force: true });

const dashboardInputs = await buildDashboard();
const runtime = await runtimeFolder();
cpSync(runtime, join(dist, "runtime"), { recursive: true, filter: (path) => basename(path) !== WORKER_METAFILE });

const metafile = await bundleCli(dist, { conditions: ["assay-packaged"] });

// The client has no dependencies, so it is compiled file by file, with its types.
const options = { cwd: PACKAGE_ROOT, stdio: "inherit" } as const;
execFileSync(process.execPath, ["scripts/build/generate-client.ts"], options);
execFileSync(join(PACKAGE_ROOT, "node_modules", ".bin", "tsc"), ["-p", "tsconfig.client.json"], options);

const workerInputs = JSON.parse(readFileSync(join(runtime, WORKER_METAFILE), "utf8")).inputs;
const bundled = [...Object.keys({ ...metafile.inputs, ...workerInputs }), ...dashboardInputs, "node_modules/miniflare"];
writeFileSync(join(dist, "THIRD-PARTY-LICENSES.txt"), licensesOf(bundled));
