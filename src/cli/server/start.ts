import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { runtimeFolder } from "#runtime";
import { InputError } from "../../core/input.ts";
import { KEY_VARIABLES } from "../../core/secrets.ts";
import { DataFolder, secretFile } from "./data-folder.ts";
import { MANIFEST_FILE, type Manifest, WORKER_SERVICE } from "./layout.ts";
import { migrate } from "./migrate.ts";
import { startWorkerd, type Workerd } from "./workerd.ts";

const SCHEDULE_MS = 60_000;
/** How long a start waits for the erasures that a crash cut short. Any that take longer go on while it serves. */
const FIRST_SWEEP_MS = 5000;

export interface ServerOptions {
  /** 0 takes a free one. */
  port: number;
  host: string;
  dataDir: string;
  /** Where ASSAY_ADMIN_KEY and the makers' keys are read from. Default: this process's environment. */
  env?: NodeJS.ProcessEnv;
  /** Opens a debugger on loopback, for benchmarks. It has no key and can read everything. */
  inspect?: boolean;
  /** Called once the runtime is starting, so that the caller's own work shares that wait. It is not awaited. */
  meanwhile?: (() => void) | undefined;
}

export interface Server {
  url: string;
  adminKey: string;
  /** Undefined if the key came from the environment. */
  adminKeyFile: string | undefined;
  /** The runtime's process, whose CPU time and memory are the server's. */
  pid: number;
  /** With `inspect`, the Worker's WebSocket for the Chrome DevTools Protocol. */
  inspectorUrl: string | undefined;
  /** Resolves after `close`, and rejects if the runtime dies. */
  stopped: Promise<void>;
  close(): Promise<void>;
}

/** Runs the Worker of wrangler.toml on this machine, and resolves once its database is migrated and it serves. */
export async function startServer(options: ServerOptions): Promise<Server> {
  const data = new DataFolder(options.dataDir);
  try {
    return await serveFrom(data, options);
  } catch (error) {
    data.release();
    throw error;
  }
}

async function serveFrom(data: DataFolder, options: ServerOptions): Promise<Server> {
  const { host, port, env = process.env, inspect, meanwhile } = options;
  const ip = await resolveFreeAddress(host, port);
  const secrets = data.secrets();
  const adminKey = env.ASSAY_ADMIN_KEY || secrets.ASSAY_ADMIN_KEY;
  if (!/^[!-~]+$/.test(adminKey)) {
    throw new InputError("ASSAY_ADMIN_KEY must be printable ASCII without spaces, so that it fits in a header.");
  }
  const folders = { runtime: await runtimeFolder(), data: data.statePath };

  data.deleteUnlistedBlobs();
  const { directories, migrations }: Manifest = JSON.parse(readFileSync(join(folders.runtime, MANIFEST_FILE), "utf8"));
  migrate(data.statePath, migrations);

  const makerKeys = Object.fromEntries(Object.values(KEY_VARIABLES).map((name) => [name, env[name] ?? ""]));
  const variables = { ...secrets, ...makerKeys, ASSAY_ADMIN_KEY: adminKey };
  const starting = startWorkerd({ folders, directories, variables, apiAddress: hostAndPort(ip, port), inspect });
  meanwhile?.();
  const workerd = await starting;

  return {
    url: localUrl(ip, workerd.apiPort),
    adminKey,
    adminKeyFile: env.ASSAY_ADMIN_KEY ? undefined : secretFile(data.path, "ASSAY_ADMIN_KEY"),
    pid: workerd.pid,
    inspectorUrl: inspect ? `ws://127.0.0.1:${workerd.inspectorPort}/${WORKER_SERVICE}` : undefined,
    ...(await supervise(workerd, data)),
  };
}

/** Stands in for the cron trigger, which is how runs resume after a crash, until the runtime ends. */
async function supervise(workerd: Workerd, data: DataFolder): Promise<Pick<Server, "stopped" | "close">> {
  let isClosing = false;
  const fireScheduled = () =>
    workerd.fireCron().catch((error: Error) => {
      if (!isClosing) console.error(JSON.stringify({ event: "scheduled_failed", error: error.message }));
    });
  const schedule = setInterval(fireScheduled, SCHEDULE_MS);
  await Promise.race([fireScheduled(), sleep(FIRST_SWEEP_MS, undefined, { ref: false })]);

  const stopped = workerd.exited.then((status) => {
    clearInterval(schedule);
    data.release();
    if (!isClosing) throw new Error(`The Workers runtime died (${status}). Start it again, and its runs will resume.`);
  });
  return {
    stopped,
    async close() {
      isClosing = true;
      await workerd.stop();
    },
  };
}

/** Binds the address for a moment, to learn why it cannot be used, or else the IP address that `host` stands for. */
async function resolveFreeAddress(host: string, port: number): Promise<string> {
  const probe = createServer((socket) => socket.destroy()).listen(port, host);
  await once(probe, "listening").catch(({ code }: NodeJS.ErrnoException) => {
    if (code === "EADDRINUSE") throw new InputError(`Port ${port} of ${host} is in use. Choose another with --port.`);
    if (code === "EACCES")
      throw new InputError(`This user may not listen on port ${port}. Choose another with --port.`);
    throw new InputError(`"${host}" is not an address of this machine (${code}). Choose another with --host.`);
  });
  const { address } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return address;
}

function hostAndPort(ip: string, port: number): string {
  return `${ip.includes(":") ? `[${ip}]` : ip}:${port}`;
}

/** The URL at which a client on this machine reaches a listener, which may be bound to every interface. */
function localUrl(ip: string, port: number): string {
  const reachable = { "0.0.0.0": "127.0.0.1", "::": "::1" }[ip] ?? ip;
  return `http://${hostAndPort(reachable, port)}`;
}
