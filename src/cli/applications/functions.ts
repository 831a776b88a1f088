// A Python or JavaScript function, loaded once in a process of its own by a script in hosts/. They exchange lines of JSON
// on descriptor 3, so nothing that the function prints can disturb them:
//
//   {call, input?}                 asks. Without an input, it only asks whether the process is responsive.
//   {ready: call}                  says that the call has begun, and that the process can take another.
//   {call, output?, ms?, error?}   answers. Call 0 is the loading, and says `threaded` if every call begins at
//                                  once. Such calls get no `ready`, which would halve their speed.
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import pLimit from "p-limit";
import { ApplicationDown, timedOut, toOutput } from "../../client/outputs.ts";
import { InputError } from "../../core/input.ts";
import { PACKAGE_ROOT } from "../package.ts";
import { note } from "../terminal.ts";
import { type Caller, Program } from "./processes.ts";
import { maskSecrets, type Surroundings } from "./settings.ts";

const HOSTS = join(PACKAGE_ROOT, "src/cli/applications/hosts");
const MIN_LOAD_SECONDS = 120;
/** A process that is silent for this long after a call's timeout is blocked. */
const PING_MS = 2000;

interface Reply {
  output?: unknown;
  ms?: number;
  error?: string;
  threaded?: boolean;
  /** Set if the process ended with several calls in it, so that the error may be another's fault. They all share it. */
  suspects?: { left: number; isExplained: boolean };
}

/** One life of the process. */
class Host {
  hasEnded = false;
  readonly #program: Program;
  readonly #channel: Duplex;
  readonly #awaitingReply = new Map<number, (reply: Reply) => void>();
  readonly #awaitingReady = new Map<number, () => void>();
  readonly #replies = new Set<Promise<Reply>>();
  #calls = 0;
  #isThreaded = false;

  constructor(command: string, args: string[], cwd: string) {
    this.#program = new Program(command, args, { cwd, stdio: ["ignore", "ignore", "pipe", "pipe"] });
    this.#program.tether();
    this.#channel = this.#program.child.stdio[3] as Duplex;
    // A broken channel shows as the end of the process.
    const lines = createInterface(this.#channel.on("error", () => {})).on("error", () => {});
    lines.on("line", (line) => this.#receive(line));
    this.#program.ended.then(({ description }) => this.#end(description));
  }

  async loaded(seconds: number): Promise<Reply> {
    const reply = await this.#reply(0, seconds, () => this.#end(`It took over ${seconds} seconds.`));
    this.#isThreaded = reply.threaded === true;
    return reply;
  }

  call(input: unknown, seconds: number): { ready?: Promise<void>; reply: Promise<Reply> } {
    const call = ++this.#calls;
    const reply = this.#reply(call, seconds, async () => {
      const error = timedOut(seconds).message;
      const ping = this.#send({ call: ++this.#calls })?.then(() => true);
      // The reply may still come during the ping, but it is too late.
      const settle = this.#awaitingReply.get(call);
      this.#awaitingReply.set(call, (late) => settle?.(late.suspects ? late : { error }));
      if (await Promise.race([ping, delay(PING_MS, false, { ref: false })])) settle?.({ error });
      else this.#end(error);
    });
    return { ready: this.#send({ call, input }), reply };
  }

  idle(): Promise<unknown> {
    return Promise.all(this.#replies);
  }

  #reply(call: number, seconds: number, onTimeout: () => void): Promise<Reply> {
    const timer = setTimeout(onTimeout, seconds * 1000);
    const reply = new Promise<Reply>((resolve) =>
      this.#awaitingReply.set(call, (value) => {
        clearTimeout(timer);
        this.#awaitingReply.delete(call);
        this.#replies.delete(reply);
        resolve(value);
      }),
    );
    this.#replies.add(reply);
    return reply;
  }

  #send(request: { call: number; input?: unknown }): Promise<void> | undefined {
    // The calls of one turn of the event loop go in one write.
    this.#channel.cork();
    setImmediate(() => this.#channel.uncork());
    this.#channel.write(`${JSON.stringify(request)}\n`);
    if (this.#isThreaded && "input" in request) return undefined;
    return new Promise((resolve) => this.#awaitingReady.set(request.call, resolve));
  }

  #receive(line: string): void {
    try {
      const { call, ready, ...reply } = JSON.parse(line);
      this.#awaitingReply.get(call)?.(reply);
      this.#awaitingReady.get(ready)?.();
      this.#awaitingReady.delete(ready);
    } catch {
      // A crash can cut the last line short.
    }
  }

  #end(error: string): void {
    this.hasEnded = true;
    this.#program.stop();
    const left = this.#awaitingReply.size;
    const suspects = left > 1 ? { left, isExplained: false } : undefined;
    for (const settle of this.#awaitingReply.values()) settle({ error, suspects });
    for (const resolve of this.#awaitingReady.values()) resolve();
  }
}

/** `name` is like `app.py:answer`. */
export async function functionCaller(
  language: "python" | "js",
  name: string,
  surroundings: Surroundings,
): Promise<Caller> {
  const { cwd, concurrency, timeoutSeconds, variables } = surroundings;
  const colon = name.lastIndexOf(":");
  const [command, script] =
    language === "js" ? [process.execPath, "host.mjs"] : [process.env.ASSAY_PYTHON || "python3", "host.py"];
  const args = [join(HOSTS, script), variables.fill(name.slice(0, colon)), name.slice(colon + 1), String(concurrency)];

  async function load(Fault: new (message: string) => Error): Promise<Host> {
    const host = new Host(command, args, cwd);
    const { error } = await host.loaded(Math.max(timeoutSeconds, MIN_LOAD_SECONDS));
    if (error !== undefined) throw new Fault(`${name} could not be loaded. ${maskSecrets(error)}`);
    return host;
  }
  let host = await load(InputError);

  // A call is sent when the last has begun, so that no call's time runs out while it waits behind a busy one.
  const inTurn = pLimit(1);
  async function call(input: unknown, isAlone: boolean): Promise<Reply> {
    const { reply } = await inTurn(async () => {
      if (isAlone) await host.idle();
      if (host.hasEnded) host = await load(ApplicationDown);
      const sent = host.call(input, timeoutSeconds);
      await (isAlone ? sent.reply : sent.ready);
      return sent;
    });
    return reply;
  }

  let hasWarned = false;
  async function callAgain(input: unknown, error: string, suspects: NonNullable<Reply["suspects"]>): Promise<Reply> {
    if (!hasWarned) note(`warning: ${name} stopped, so the cases in it are asked again, one by one. ${error}`);
    hasWarned = true;
    const reply = await call(input, true);
    suspects.isExplained ||= reply.error !== undefined;
    // A second chance must not hide from the gate that the application crashes.
    if (--suspects.left > 0 || suspects.isExplained) return reply;
    return { error: `The process stopped with this case and others in it, and none stopped it alone. ${error}` };
  }

  return {
    async ask({ input }) {
      const first = await call(input, false);
      const reply = first.suspects ? await callAgain(input, first.error ?? "", first.suspects) : first;
      if (reply.error !== undefined) throw new Error(variables.mask(reply.error));
      return toOutput(reply.output, reply.ms);
    },
  };
}
