// Usage: compile-runtime.ts FOLDER. Compiles wrangler.toml into a configuration for workerd.
//
// It wires Miniflare's simulators to the Worker without the `Miniflare` class, which is made for development: it puts
// a proxy with keyless routes in front of the Worker, a second one behind its `fetch`, and opens three more ports.
import { globSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { Command } from "commander";
import { build } from "esbuild";
import { type Config, type Service, serializeConfig, type Worker_Binding } from "miniflare";
import { unstable_readConfig } from "wrangler";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { runProgram } from "../../src/cli/program.ts";
import {
  ASSETS_SERVICE,
  CONFIG_FILE,
  CONTROL_KEY,
  type Directory,
  MANIFEST_FILE,
  type Manifest,
  SOCKETS,
  WORKER_SERVICE,
} from "../../src/cli/server/layout.ts";
import { KEY_VARIABLES, REQUIRED_SECRETS } from "../../src/core/secrets.ts";
import { WRANGLER_TOML } from "../wrangler.ts";
import { bundleWorker } from "./bundle-worker.ts";
import { simulate, simulatorExtension } from "./simulators.ts";

const wrangler = unstable_readConfig({ config: WRANGLER_TOML });

/** Models may be anywhere, this machine and its network included. */
const INTERNET: Service = {
  name: "internet",
  network: { allow: ["public", "private"], tlsOptions: { trustBrowserCas: true } },
};

/** A plain folder answers all that the Worker asks of its assets, and can be rebuilt without compiling this again. */
const ASSETS: Service = { name: ASSETS_SERVICE, disk: {} };

const MIGRATION_FILES = globSync("migrations/*.sql", { cwd: PACKAGE_ROOT }).sort();

await runProgram(new Command().argument("<folder>").action(compileRuntime));

async function compileRuntime(folder: string): Promise<void> {
  mkdirSync(folder, { recursive: true });
  const state = join(folder, "state");
  const config = await serveConfig(state, folder);
  const { services, directories } = detachDirectories(config.services ?? [], state);
  const extensions = [await simulatorExtension(services)];
  writeFileSync(join(folder, CONFIG_FILE), serializeConfig({ ...config, services, extensions }));
  const migrations = MIGRATION_FILES.map((file) => {
    return { name: basename(file), sql: readFileSync(join(PACKAGE_ROOT, file), "utf8") };
  });
  writeFileSync(join(folder, MANIFEST_FILE), JSON.stringify({ directories, migrations } satisfies Manifest));
  rmSync(state, { recursive: true });
}

async function serveConfig(state: string, folder: string): Promise<Config> {
  const modules = await bundleWorker(folder);
  const { services, bindings, durableObjects } = await simulate(wrangler, state);
  const vars = Object.entries({ ...wrangler.vars, ASSAY_LOCAL: "true" });
  const worker = {
    modules,
    compatibilityDate: wrangler.compatibility_date,
    compatibilityFlags: wrangler.compatibility_flags,
    ...durableObjects,
    bindings: [
      ...bindings,
      { name: "ASSETS", service: { name: ASSETS_SERVICE } },
      ...vars.map(([name, value]) => ({ name, json: JSON.stringify(value) })),
      ...[...REQUIRED_SECRETS, ...Object.values(KEY_VARIABLES)].map(fromEnvironment),
    ],
  };
  return {
    services: [...services, { name: WORKER_SERVICE, worker }, await controlService(), ASSETS, INTERNET],
    sockets: [socket(SOCKETS.api, WORKER_SERVICE), socket(SOCKETS.control, SOCKETS.control)],
  };
}

async function controlService(): Promise<Service> {
  const entryPoints = [join(PACKAGE_ROOT, "src/cli/server/control-worker.ts")];
  const { outputFiles } = await build({ entryPoints, bundle: true, format: "esm", write: false });
  const worker = {
    modules: outputFiles.map(({ text }) => ({ name: "control.js", esModule: text })),
    compatibilityDate: wrangler.compatibility_date,
    compatibilityFlags: ["service_binding_extra_handlers"],
    bindings: [{ name: "WORKER", service: { name: WORKER_SERVICE } }, fromEnvironment(CONTROL_KEY)],
  };
  return { name: SOCKETS.control, worker };
}

function socket(name: string, service: string) {
  return { name, service: { name: service }, http: {} };
}

function fromEnvironment(name: string): Worker_Binding {
  return { name, fromEnvironment: name };
}

/** Takes this machine's paths out of the disk services, so that the result runs anywhere and on any data folder. */
function detachDirectories(attached: Service[], state: string) {
  const directories: Directory[] = [];
  const services = attached.map((service) => {
    if (!("disk" in service && service.disk?.path && service.name)) return service;
    const { path, ...disk } = service.disk;
    directories.push({ service: service.name, path: relative(state, path) });
    return { ...service, disk };
  });
  return { services, directories };
}
