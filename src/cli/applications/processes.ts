// The user's programs as child processes, and the arm that is a command.
import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { debuglog } from "node:util";
import type { StructuredOutput } from "../../client/index.ts";
import { isObject, OUTPUT_FIELDS, type Question, timedOut, toOutput } from "../../client/outputs.ts";
import { MAX_CASE_BYTES } from "../../core/limits.ts";
import { tether } from "../server/tether.js";
import { maskSecrets, type Surroundings, VARIABLE } from "./settings.ts";

/** One kind of application, ready to be asked. */
export interface Caller {
  ask(question: Question): Promise<StructuredOutput>;
  /** Throws what `ask` would for a mistake of the eval file, and calls nothing. */
  check?(question: Question): void;
}

const TAIL_LENGTH = 2000;
const LAST_WORDS_MS = 200;

const debug = debuglog("assay");
const running = new Set<Program>();
process.on("exit", stopPrograms);

export function stopPrograms(): void {
  for (const program of running) program.stop();
}

/** It has a process group of its own, so that Ctrl-C does not count as its failure, and stopping it stops its children. */
export class Program {
  readonly child: ChildProcess;
  /** Resolves once its output has been read. */
  readonly ended: Promise<{ isSuccess: boolean; description: string }>;
  #tail = "";

  constructor(command: string, args: string[], options: SpawnOptions) {
    const env = { ...process.env, ...options.env };
    this.child = spawn(command, args, { ...options, env, detached: true });
    running.add(this);
    this.child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      debug("%s", text.trimEnd());
      this.#tail = (this.#tail + text).slice(-TAIL_LENGTH);
    });
    this.ended = new Promise((resolve) => {
      const end = (code: number | null, signal: string | null) =>
        resolve({
          isSuccess: code === 0,
          description: `It ended with ${signal ?? `exit code ${code}`}.${this.#lastWords()}`,
        });
      this.child.on("error", ({ code }: NodeJS.ErrnoException) => {
        running.delete(this);
        resolve({ isSuccess: false, description: `${command} could not be started (${code}).` });
      });
      this.child.on("close", end).on("exit", (code, signal) => {
        this.stop();
        // A daemon that it started may hold the pipes open.
        setTimeout(() => setImmediate(end, code, signal), LAST_WORDS_MS).unref();
      });
    });
  }

  /** `-u` makes a variable that is not set an error that names it. */
  static shell(command: string, options: SpawnOptions): Program {
    return new Program("/bin/sh", ["-uc", command], options);
  }

  /** Stops it even if this process is killed outright. That takes a process more, so it is for those that last. */
  tether(): void {
    tether(this.child, "KILL", { wholeGroup: true });
  }

  stop(): void {
    if (!running.delete(this) || this.child.pid === undefined) return;
    try {
      process.kill(-this.child.pid, "SIGKILL");
    } catch {
      // The whole group has ended already.
    }
  }

  #lastWords(): string {
    const lines = maskSecrets(this.#tail)
      .split("\n")
      .filter((line) => line.trim() !== "");
    const line = lines.findLast((each) => /^\S*(error|exception)\b/i.test(each)) ?? lines.at(-1);
    return line ? ` ${line.trim()}` : "";
  }
}

/** The shell fills them in, so that a value is never read as part of the command. */
export function requireVariables(command: string, { variables }: Surroundings): void {
  for (const [, name] of command.matchAll(VARIABLE)) variables.get(name as string);
}

/** Runs the command once for each case. */
export function commandCaller(command: string, surroundings: Surroundings): Caller {
  const { cwd, timeoutSeconds, variables } = surroundings;
  requireVariables(command, surroundings);
  return {
    async ask(question) {
      const started = performance.now();
      const program = Program.shell(command, { cwd });
      let fault: Error | undefined;
      const stop = (error: Error) => {
        fault ??= error;
        program.stop();
      };
      const timer = setTimeout(() => stop(timedOut(timeoutSeconds)), timeoutSeconds * 1000);
      let printed = "";
      program.child.stdout?.setEncoding("utf8").on("data", (text: string) => {
        printed += text;
        if (printed.length > MAX_CASE_BYTES) stop(new Error("It printed over 1 MB."));
      });
      // A command need not read its case.
      program.child.stdin?.on("error", () => {}).end(`${JSON.stringify(question)}\n`);
      const { isSuccess, description } = await program.ended;
      clearTimeout(timer);
      if (fault || !isSuccess) throw fault ?? new Error(variables.mask(description));
      return toOutput(readPrinted(printed), performance.now() - started);
    },
  };
}

const FIELD = `"(${["role", ...OUTPUT_FIELDS.keys()].join("|")})"`;
const STARTS_AN_OUTPUT = new RegExp(String.raw`^\{\s*${FIELD}\s*:`, "m");

/** A JSON string or an output is decoded. Any other text, JSON included, is the answer itself. */
function readPrinted(printed: string): unknown {
  const text = printed.replace(/\r?\n$/, "");
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    // Taken for an answer, the context or an error in it could pass a check.
    if (STARTS_AN_OUTPUT.test(text)) throw new Error("It printed more than one JSON output. Print logs on stderr.");
    return text;
  }
  const isOutput = isObject(value) && ["answer", "error", "role"].some((name) => name in value);
  return isOutput || typeof value === "string" ? value : text;
}
