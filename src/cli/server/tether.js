import { spawn } from "node:child_process";

/**
 * Makes sure that `child` does not outlive this process, even after `kill -9`: a shell waits on a pipe that only this
 * process holds open. Windows needs none, since there Node's children die with it.
 *
 * @param {import("node:child_process").ChildProcess} child
 * @param {"KILL" | "TERM"} signal
 */
export function tether(child, signal, { wholeGroup = false } = {}) {
  if (process.platform === "win32" || child.pid === undefined) return;
  const watcher = spawn("/bin/sh", ["-c", `read _ || kill -s ${signal} -- ${wholeGroup ? -child.pid : child.pid}`], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  child.once("exit", () => watcher.kill("SIGKILL"));
}
