import { mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fail } from "./fail.js";
import { run } from "./run.js";

/** Holds the tools that all of a user's checkouts share. */
export const USER_CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "assay");

/**
 * Runs an installer into `folder` unless its work is done, with all its output on stderr. Launchers take turns, since
 * `npm start` and `npm test` are often typed into two terminals at once.
 *
 * @param {{ what: string, folder: string, isDone: () => boolean, installer: () => string[] }} job
 */
export async function install({ what, folder, isDone, installer }) {
  if (isDone()) return;
  const lock = `${folder}.lock`;
  await acquire(lock);
  try {
    if (isDone()) return;
    const [command = "", ...args] = installer();
    console.error(`Installing ${what} in ${folder}`);
    rmSync(folder, { recursive: true, force: true });
    const code = await run(command, args, { stdio: ["ignore", 2, 2] });
    if (code !== 0) fail(`${what} could not be installed: ${command} exited with ${code}.`);
  } finally {
    rmSync(lock, { force: true });
  }
}

/**
 * The lock is a symbolic link to its holder's pid, which is made in one step and is void once the holder is gone.
 *
 * @param {string} lock
 */
async function acquire(lock) {
  for (;;) {
    try {
      mkdirSync(dirname(lock), { recursive: true });
      return symlinkSync(String(process.pid), lock);
    } catch (error) {
      if (codeOf(error) !== "EEXIST") fail(`${dirname(lock)} cannot be written (${codeOf(error)}).`);
    }
    try {
      const holder = Number(readlinkSync(lock));
      if (holder === process.pid) return;
      process.kill(holder, 0);
      await sleep(200);
    } catch (error) {
      if (codeOf(error) !== "ENOENT") rmSync(lock, { force: true });
    }
  }
}

/** @param {unknown} error */
function codeOf(error) {
  return /** @type {NodeJS.ErrnoException} */ (error).code;
}
