import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { PACKAGE_ROOT } from "../package.ts";
import { ASSETS_SERVICE, CONFIG_FILE, CONTROL_KEY, DASHBOARD_FOLDER, type Directory, SOCKETS } from "./layout.ts";
import { tether } from "./tether.js";

/** How long open requests may take to finish on a stop. Runs need no such grace: they resume at the next start. */
const DRAIN_MS = 2000;

const INSPECTOR = "inspector";

interface WorkerdOptions {
  folders: { runtime: string; data: string };
  directories: Directory[];
  variables: Record<string, string>;
  apiAddress: string;
  inspect?: boolean;
}

export interface Workerd {
  pid: number;
  apiPort: number;
  inspectorPort: number | undefined;
  /** Resolves to the exit code or the signal. */
  exited: Promise<number | string>;
  fireCron(): Promise<void>;
  stop(): Promise<void>;
}

/** Starts Cloudflare's runtime on a compiled configuration, and resolves once it listens. */
export async function startWorkerd(options: WorkerdOptions): Promise<Workerd> {
  const controlKey = randomUUID();
  const child = spawn(createRequire(import.meta.url)("workerd").default, commandLine(options), {
    env: { ...process.env, ...options.variables, [CONTROL_KEY]: controlKey, TZ: "UTC" },
    // The Worker's log goes to stderr, which leaves stdout to the command that embeds the server.
    stdio: ["ignore", 2, "pipe", "pipe"],
    // In a group of its own, Ctrl-C reaches it only through `stop`.
    detached: process.platform !== "win32",
  });
  tether(child, "KILL");
  await once(child, "spawn");
  // Node loads its fetch at the first use of this class, which takes time that is spent waiting anyway.
  new Headers();
  const exited = once(child, "exit").then(([code, signal]) => code ?? signal);
  const [, , stderr, announcements] = child.stdio as [null, null, Readable, Readable, undefined];

  const sockets = [SOCKETS.control, SOCKETS.api, options.inspect && INSPECTOR].filter(Boolean);
  const ports = await announcedPorts(announcements, sockets.length);
  if (!ports) throw new Error(`The Workers runtime did not start: ${(await text(stderr)) || (await exited)}`);
  stderr.pipe(process.stderr);

  return {
    pid: child.pid as number,
    apiPort: ports[SOCKETS.api] as number,
    inspectorPort: ports[INSPECTOR],
    exited,
    async fireCron() {
      const url = `http://127.0.0.1:${ports[SOCKETS.control]}/`;
      const response = await fetch(url, { method: "POST", headers: { authorization: controlKey } });
      const failure = await response.text();
      if (!response.ok) throw new Error(failure);
    },
    async stop() {
      child.kill("SIGTERM");
      const impatience = setTimeout(() => child.kill("SIGKILL"), DRAIN_MS);
      await exited;
      clearTimeout(impatience);
    },
  };
}

function commandLine({ folders, directories, apiAddress, inspect }: WorkerdOptions): string[] {
  return [
    "serve",
    "--binary",
    // Miniflare's simulators of D1, R2 and Queues use experimental APIs. The Worker's own flags enable none.
    "--experimental",
    "--control-fd=3",
    `--socket-addr=${SOCKETS.control}=127.0.0.1:0`,
    `--socket-addr=${SOCKETS.api}=${apiAddress}`,
    ...(inspect ? ["--inspector-addr=127.0.0.1:0"] : []),
    `--directory-path=${ASSETS_SERVICE}=${join(PACKAGE_ROOT, DASHBOARD_FOLDER)}`,
    ...directories.map(({ service, path }) => {
      const folder = join(folders.data, path);
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      return `--directory-path=${service}=${folder}`;
    }),
    join(folders.runtime, CONFIG_FILE),
  ];
}

/** The port of each socket, or undefined if workerd exits before `count` of them listen. */
async function announcedPorts(announcements: Readable, count: number): Promise<Record<string, number> | undefined> {
  const ports: Record<string, number> = {};
  for await (const line of createInterface(announcements)) {
    const { socket = INSPECTOR, port } = JSON.parse(line);
    ports[socket] = port;
    if (Object.keys(ports).length === count) return ports;
  }
  return undefined;
}
