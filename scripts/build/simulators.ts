import { readFileSync } from "node:fs";
import { build } from "esbuild";
import {
  convertV4MiniflareOptions,
  DURABLE_OBJECTS_STORAGE_SERVICE_NAME,
  type Extension,
  getDurableObjectUniqueKey,
  getEnvBindingsOfType,
  getExportsOfType,
  getTriggersOfType,
  MiniflareOptionsSchema,
  NoOpLog,
  PLUGINS,
  type PluginServicesOptions,
  SERVICE_LOOPBACK,
  type Service,
  type Worker_Binding,
} from "miniflare";
import { type Unstable_Config, unstable_getMiniflareWorkerOptions } from "wrangler";
import { PACKAGE_ROOT } from "../../src/cli/package.ts";
import { WORKER_NAME } from "../../src/cli/server/layout.ts";

/** The modules that the simulators among `services` import. */
export async function simulatorExtension(services: Service[]): Promise<Extension> {
  const shared = readFileSync(new URL("workers/shared/index.worker.js", import.meta.resolve("miniflare")), "utf8");
  const sources = services
    .flatMap((service) => ("worker" in service && service.worker && "modules" in service.worker ? service.worker : []))
    .flatMap(({ modules = [] }) => modules.flatMap((module) => ("esModule" in module && module.esModule) || []))
    .filter((source) => source.includes('from "miniflare:zod"'));
  return {
    modules: [
      { name: "miniflare:shared", esModule: shared },
      { name: "miniflare:zod", esModule: await zodFor(sources) },
    ],
  };
}

/** Miniflare's own module holds all of zod, which four isolates would each compile at every start. This has what they use. */
async function zodFor(sources: string[]): Promise<string> {
  const used = new Set(sources.flatMap((source) => source.match(/(?<=\bz\d*\.)\w+/g) ?? []));
  const contents = `
    import { Buffer } from "node-internal:internal_buffer";
    import * as zod from "zod";
    export const z = { ${[...used].map((name) => `${name}: zod.${name}`)} };
    const bytes = (pattern, encoding) => zod.string().regex(pattern).transform((text) => Buffer.from(text, encoding));
    export const HEX_REGEXP = /^[\\da-f]*$/i;
    export const HexDataSchema = bytes(HEX_REGEXP, "hex");
    export const Base64DataSchema = bytes(/^[\\da-z+/=]*$/i, "base64");`;
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: PACKAGE_ROOT },
    bundle: true,
    minify: true,
    format: "esm",
    external: ["node-internal:*"],
    write: false,
    logOverride: { "import-is-undefined": "error" },
  });
  return outputFiles.map(({ text }) => text).join("");
}

/** Miniflare's simulators for the bindings of wrangler.toml, storing under `stateFolder`. */
export async function simulate(wrangler: Unstable_Config, stateFolder: string) {
  const context = pluginContext(wrangler, stateFolder);
  const services: Service[] = [];
  const bindings: Worker_Binding[] = [];
  for (const plugin of [PLUGINS.d1, PLUGINS.r2, PLUGINS.queues, PLUGINS.do]) {
    bindings.push(...((await plugin.getBindings(context.options, context.sharedOptions, 0)) ?? []));
    services.push(...(((await plugin.getServices(context)) ?? []) as Service[]));
  }
  const durableObjects = {
    durableObjectStorage: { localDisk: DURABLE_OBJECTS_STORAGE_SERVICE_NAME },
    durableObjectNamespaces: getExportsOfType(context.options.config, "durable-object").map(
      ([className, { storage }]) => ({
        className,
        enableSql: storage === "sqlite",
        uniqueKey: getDurableObjectUniqueKey(className, WORKER_NAME, undefined),
      }),
    ),
  };
  return { services: services.map(withoutLoopback), bindings, durableObjects };
}

/** What the `Miniflare` class would hand to these plugins. */
function pluginContext(wrangler: Unstable_Config, stateFolder: string): PluginServicesOptions {
  const workerName = WORKER_NAME;
  const {
    modulesRules: _rules,
    assets: _assets,
    ...worker
  } = unstable_getMiniflareWorkerOptions(wrangler).workerOptions;
  const { workers, ...sharedOptions } = MiniflareOptionsSchema.parse(
    convertV4MiniflareOptions({
      ...worker,
      name: workerName,
      script: "",
      resourcePersistencePath: stateFolder,
      // Filed by binding, so that naming the resources of a deployment never hides local data.
      d1Databases: wrangler.d1_databases.map(({ binding }) => binding),
      r2Buckets: wrangler.r2_buckets.map(({ binding }) => binding),
    }),
  );
  const options = workers[0] as (typeof workers)[number];
  const producers = getEnvBindingsOfType(options.config, "queue");
  const consumers = getTriggersOfType(options.config, "queue");
  const classNames = getExportsOfType(options.config, "durable-object").map(([name]) => [name, {}] as const);
  const context: Partial<PluginServicesOptions> = {
    options,
    sharedOptions,
    log: new NoOpLog(),
    tmpPath: stateFolder,
    workerNames: [workerName],
    durableObjectClassNames: new Map([[workerName, new Map(classNames)]]),
    queueProducers: new Map(
      producers.map(([binding, queue]) => [binding, { ...queue, queueName: queue.name, workerName }]),
    ),
    queueConsumers: new Map(consumers.map((consumer) => [consumer.name, { ...consumer, workerName }])),
  };
  return context as PluginServicesOptions;
}

/** The simulators log through Node, and the queue waits for that after every batch. Unbound, they skip it. */
function withoutLoopback(service: Service): Service {
  if (!("worker" in service && service.worker)) return service;
  const isLoopback = (binding: Worker_Binding) => "service" in binding && binding.service?.name === SERVICE_LOOPBACK;
  const bindings = service.worker.bindings?.filter((binding) => !isLoopback(binding));
  return { ...service, worker: { ...service.worker, bindings } };
}
