import type { ScriptEngine } from "../core/scorers/kind.ts";

let sandbox: ScriptEngine | undefined;

/** Loads QuickJS on first use. A Worker cannot compile WebAssembly from bytes, so that is a module of its own. */
export const runScript: ScriptEngine = async (source, given) => {
  if (!sandbox) {
    const [{ createSandbox }, wasm] = await Promise.all([
      import("../core/assertions/sandbox.ts"),
      import("quickjs-wasi/quickjs.wasm"),
    ]);
    sandbox ??= createSandbox(wasm.default);
  }
  return sandbox(source, given);
};
