// A real model behind a server that we did not write: SmolLM2 in llama.cpp. The first start installs both.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { tether } from "../../src/cli/server/tether.js";

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const PACKAGES = ["llama.cpp=9222=cpu*", "gguf=0.17", "huggingface_hub", "ml_dtypes", "safetensors"];

const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "assay", "real");
const PROGRAMS = join(CACHE, "llama.cpp");
const WEIGHTS = join(CACHE, `${basename(MODEL)}.gguf`);

const run = (command: string, ...args: string[]) => execFileSync(command, args, { stdio: ["ignore", 2, 2] });

/** Each step leaves its mark last, so one that was interrupted is made again. */
function install(): void {
  const record = join(PROGRAMS, "installed");
  if (!existsSync(record) || readFileSync(record, "utf8") !== PACKAGES.join(" ")) {
    rmSync(PROGRAMS, { recursive: true, force: true });
    const options = ["--yes", "--quiet", "--prefix", PROGRAMS, "--override-channels", "--channel", "conda-forge"];
    run(process.env.MAMBA_EXE || "micromamba", "create", ...options, ...PACKAGES);
    writeFileSync(record, PACKAGES.join(" "));
  }
  if (!existsSync(WEIGHTS)) {
    run(join(PROGRAMS, "bin/python"), join(import.meta.dirname, "to_gguf.py"), MODEL, `${WEIGHTS}.new`);
    renameSync(`${WEIGHTS}.new`, WEIGHTS);
  }
}

async function freePort(): Promise<number> {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return port;
}

/**
 * Starts llama-server on loopback, with its defaults but for `args`. It also reads variables such as
 * LLAMA_ARG_THREADS. `pin` is the model as an eval file or `PUT /v1/models/{name}` takes it.
 */
export async function startLlamaServer(args: string[] = []) {
  install();
  const port = await freePort();
  const address = ["--host", "127.0.0.1", "--port", String(port)];
  const child = spawn(join(PROGRAMS, "bin/llama-server"), ["--model", WEIGHTS, ...address, ...args], {
    stdio: ["ignore", "ignore", "pipe"],
  });
  tether(child, "KILL");
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text) => (log += text));
  const exited = once(child, "close");

  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(`${url}/health`).catch(() => undefined))?.ok) {
    if (await Promise.race([exited, sleep(100)])) throw new Error(`llama-server did not start:\n${log}`);
  }
  return {
    url,
    pid: child.pid,
    pin: { provider: "openai_compatible", base_url: `${url}/v1`, upstream_model: basename(MODEL) },
    log: () => log,
    async close(): Promise<void> {
      child.kill("SIGKILL");
      await exited;
    },
  };
}
