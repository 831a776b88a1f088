import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { tether } from "../../src/cli/server/tether.js";
import { fail } from "./fail.js";

/** @type {NodeJS.Signals[]} */
const FORWARDED_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/**
 * Runs a program as if it were this process: it gets our signals, and if one ends it, the same one ends us.
 *
 * @param {string} command
 * @param {string[]} args
 * @param {import("node:child_process").SpawnOptions} options
 * @returns {Promise<number>} its exit code
 */
export async function run(command, args, options = {}) {
  const child = spawn(command, args, { stdio: "inherit", ...options });
  tether(child, "TERM");
  const forward = (/** @type {NodeJS.Signals} */ signal) => child.kill(signal);
  for (const signal of FORWARDED_SIGNALS) process.on(signal, forward);
  const [code, signal] = await once(child, "exit").catch((error) =>
    fail(`${command} could not be run (${error.code}).`),
  );
  for (const signal of FORWARDED_SIGNALS) process.off(signal, forward);
  if (signal) process.kill(process.pid, signal);
  return code ?? 128 + constants.signals[/** @type {NodeJS.Signals} */ (signal)];
}
