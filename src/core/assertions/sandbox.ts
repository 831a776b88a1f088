// Runs a `javascript` assertion in QuickJS, which is compiled to WebAssembly and is given no way to reach its host.
import { JSException, type JSValueHandle, QuickJS } from "quickjs-wasi";
import { MB } from "../limits.ts";
import type { Finding, ScriptEngine } from "../scorers/kind.ts";

const MAX_STEPS = 10_000_000;
/** QuickJS asks whether to go on after this many calls, jumps or steps of a pattern. */
const STEPS_PER_POLL = 10_000;
const MAX_MEMORY = 16 * MB;
/** A built-in is one step however long it takes. Cloudflare's clock stands still, but there CPU time is limited. */
const MAX_SECONDS = 10;
const MAX_CAUSE_LENGTH = 500;

/** Runs once, inside the sandbox. Its value takes a script and the JSON of its arguments, or only compiles it. */
const PRELUDE = `{
  const missing = (what) => () => { throw new Error("An assertion has no " + what + "."); };
  Math.random = missing("randomness");
  Date.now = missing("clock");
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: Date.now,
    construct: (date, given, target) => (given.length > 0 ? Reflect.construct(date, given, target) : date.now()),
  });
  delete globalThis.performance;
  globalThis.console = Object.fromEntries(["log", "info", "warn", "error", "debug"].map((name) => [name, () => {}]));

  // These visit every hole of a sparse array without counting a step.
  for (const name of "concat copyWithin fill flat join reverse shift slice sort splice unshift".split(" ")) {
    const method = Array.prototype[name];
    Array.prototype[name] = function (...given) {
      if (this.length > ${MAX_MEMORY / 8}) throw new RangeError("The array is too long.");
      return method.apply(this, given);
    };
  }

  // Leaves the heap with room for an ordinary answer.
  new ArrayBuffer(${MB / 2});

  (source, json) => {
    const compile = (body) => new Function("output", "vars", "expected", body);
    let script;
    try {
      script = compile("return (" + source.trim().replace(/;$/, "") + "\\n)");
    } catch {
      script = compile(source);
    }
    if (!json) return true;
    const { output, vars, expected } = JSON.parse(json);
    const result = script(output, vars, expected);
    if (typeof result === "boolean") return result;
    const kind = result == null ? result : result instanceof Promise ? "a promise" : "a value of type " + typeof result;
    return "It gave " + kind + ", not true or false.";
  }
}`;

/**
 * One QuickJS. After each script its memory is put back as it was, byte for byte, so no script sees another's traces.
 * That takes a tenth as long as starting a new one, and leaves nothing for the garbage collector.
 */
class Machine {
  /** Its memory grew, or it stopped halfway, so it cannot be put back. */
  isSpent = false;
  readonly #vm: QuickJS;
  readonly #memory: WebAssembly.Memory;
  readonly #budget: Budget;
  readonly #entry: JSValueHandle;
  readonly #nothing: JSValueHandle;
  readonly #clean: Uint8Array;

  static async start(wasm: WebAssembly.Module): Promise<Machine> {
    const budget = new Budget();
    let memory!: WebAssembly.Memory;
    const vm = await QuickJS.create({
      wasm,
      memoryLimit: MAX_MEMORY,
      timezoneOffset: 0,
      interruptHandler: () => budget.spend(),
      wasi(given) {
        memory = given;
        // The defaults would tell the time, and write to the server's log.
        const notSupported = () => 52;
        return { fd_write: notSupported, clock_time_get: () => 0, random_get: () => 0 };
      },
    });
    return new Machine(vm, memory, budget);
  }

  private constructor(vm: QuickJS, memory: WebAssembly.Memory, budget: Budget) {
    this.#vm = vm;
    this.#memory = memory;
    this.#budget = budget;
    this.#entry = vm.evalCode(PRELUDE);
    this.#nothing = vm.undefined;
    this.#clean = new Uint8Array(memory.buffer).slice();
  }

  run(source: string, json: string): Finding {
    const vm = this.#vm;
    this.#budget.reset();
    try {
      return vm.withScope(() => this.#call(source, json));
    } catch {
      this.isSpent = true;
      return { cause: this.#budget.passed ?? "It ran out of memory or stack." };
    } finally {
      this.isSpent ||= this.#memory.buffer.byteLength > this.#clean.length;
      if (this.isSpent) vm.dispose();
      else new Uint8Array(this.#memory.buffer).set(this.#clean);
    }
  }

  #call(source: string, json: string): Finding {
    const vm = this.#vm;
    try {
      const result = vm.callFunction(this.#entry, this.#nothing, vm.newString(source), vm.newString(json));
      if (this.#budget.passed) return { cause: this.#budget.passed };
      return result.isBool ? result.toBoolean() : { cause: result.toString() };
    } catch (error) {
      if (!(error instanceof JSException)) throw error;
      const thrown = `${error.name}: ${error.message}`.slice(0, MAX_CAUSE_LENGTH).toWellFormed();
      error.dispose();
      return { cause: this.#budget.passed ?? thrown };
    }
  }
}

class Budget {
  /** The limit that the script has passed, if any. */
  passed: string | undefined;
  #steps = 0;
  #started = Date.now();

  reset(): void {
    this.passed = undefined;
    this.#steps = 0;
    this.#started = Date.now();
  }

  /** Whether the script must stop. */
  spend(): boolean {
    this.#steps += STEPS_PER_POLL;
    if (this.#steps > MAX_STEPS) this.passed ??= `It took over ${MAX_STEPS / 1e6} million steps.`;
    if (Date.now() - this.#started > MAX_SECONDS * 1000) this.passed ??= `It took over ${MAX_SECONDS} seconds.`;
    return this.passed !== undefined;
  }
}

/** Scripts take turns on one machine, so their memory does not add up. */
export function createSandbox(wasm: WebAssembly.Module): ScriptEngine {
  let current: Promise<Machine> | undefined;
  return async (source, given) => {
    for (;;) {
      current ??= Machine.start(wasm).catch((error) => {
        current = undefined;
        throw error;
      });
      const machine = await current;
      if (machine.isSpent) continue;
      const finding = machine.run(source, given ? JSON.stringify(given) : "");
      if (machine.isSpent) current = undefined;
      return finding;
    }
  };
}
