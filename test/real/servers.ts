// A real model behind servers that we did not write: SmolLM2 in llama.cpp and in Ollama. The first start installs them.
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
const OLLAMA = join(CACHE, "ollama");
const WEIGHTS = join(CACHE, `${basename(MODEL)}.gguf`);

const run = (command: string, ...args: string[]) => execFileSync(command, args, { stdio: ["ignore", 2, 2] });

/** Each step leaves its mark last, so one that was interrupted is made again. */
function installPackages(prefix: string, packages: string[]): void {
  const record = join(prefix, "installed");
  if (existsSync(record) && readFileSync(record, "utf8") === packages.join(" ")) return;
  rmSync(prefix, { recursive: true, force: true });
  const options = ["--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
  run(process.env.MAMBA_EXE || "micromamba", "create", ...options, ...packages);
  writeFileSync(record, packages.join(" "));
}

function install(): void {
  installPackages(PROGRAMS, PACKAGES);
  if (existsSync(WEIGHTS)) return;
  run(join(PROGRAMS, "bin/python"), join(import.meta.dirname, "to_gguf.py"), MODEL, `${WEIGHTS}.new`);
  renameSync(`${WEIGHTS}.new`, WEIGHTS);
}

async function freePort(): Promise<number> {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return port;
}

/** Resolves once `readyPath` answers. `pin` is the model as an eval file or `PUT /v1/models/{name}` takes it. */
async function serve(program: string, args: string[], port: number, readyPath: string, env = process.env) {
  const child = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"], env });
  tether(child, "TERM");
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text) => (log += text));
  const exited = once(child, "close");

  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(url + readyPath).catch(() => undefined))?.ok) {
    if (await Promise.race([exited, sleep(100)])) throw new Error(`${basename(program)} did not start:\n${log}`);
  }
  return {
    url,
    pid: child.pid,
    pin: { provider: "openai_compatible", base_url: `${url}/v1`, upstream_model: basename(MODEL) },
    log: () => log,
    async stop(signal: NodeJS.Signals): Promise<void> {
      child.kill(signal);
      await exited;
    },
  };
}

/** Starts llama-server on loopback, with its defaults but for `args`. It also reads variables such as LLAMA_ARG_THREADS. */
export async function startLlamaServer(args: string[] = []) {
  install();
  const port = await freePort();
  const all = ["--model", WEIGHTS, "--host", "127.0.0.1", "--port", String(port), ...args];
  const { stop, ...server } = await serve(join(PROGRAMS, "bin/llama-server"), all, port, "/health");
  return { ...server, close: () => stop("SIGKILL") };
}

/** Starts Ollama on loopback, with the same model, one slot and a context of `contextLength` tokens. */
export async function startOllama(contextLength: number) {
  install();
  installPackages(OLLAMA, ["ollama=0.24.0=cpu*"]);
  const port = await freePort();
  const env = {
    ...process.env,
    // Ollama keeps its key and its models under HOME.
    ...{ HOME: OLLAMA, OLLAMA_HOST: `127.0.0.1:${port}`, OLLAMA_NO_CLOUD: "1" },
    ...{ OLLAMA_NUM_PARALLEL: "1", OLLAMA_CONTEXT_LENGTH: String(contextLength) },
  };
  const program = join(OLLAMA, "bin/ollama");
  const { stop, ...server } = await serve(program, ["serve"], port, "/api/version", env);
  const modelfile = join(OLLAMA, "Modelfile");
  writeFileSync(modelfile, `FROM ${WEIGHTS}\nPARAMETER num_thread ${process.env.LLAMA_ARG_THREADS ?? 0}\n`);
  execFileSync(program, ["create", server.pin.upstream_model, "--file", modelfile], { env, stdio: "pipe" });
  // Only a stop that it can catch also ends the process that holds the model.
  return { ...server, close: () => stop("SIGTERM") };
}
