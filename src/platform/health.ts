import { HEALTH_CACHE_MS } from "../core/limits.ts";
import type { Env } from "./env.ts";
import { faultCount, logFault } from "./errors.ts";
import { tryWriting } from "./record-files.ts";

let last = { canWrite: true, expires: 0, faults: 0 };

/** Whether a trial write succeeded lately. It is made again as soon as this isolate has logged a fault. */
export async function canWrite(env: Env): Promise<boolean> {
  if (Date.now() < last.expires && last.faults === faultCount()) return last.canWrite;
  // Requests that come during the trial get the last answer, so that they cannot multiply the writes.
  last = { ...last, expires: Date.now() + HEALTH_CACHE_MS, faults: faultCount() };
  const hasWritten = await tryWriting(env).then(
    () => true,
    (error: unknown) => {
      logFault("health_check_failed", error);
      return false;
    },
  );
  last = { canWrite: hasWritten, expires: Date.now() + HEALTH_CACHE_MS, faults: faultCount() };
  return hasWritten;
}
