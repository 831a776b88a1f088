import { SingleBar } from "cli-progress";
import type { Assay, Run } from "../../client/index.ts";

const LOG_LINE_EVERY_MS = 15_000;

/** Waits for a run to end, with a progress bar. Without a terminal it prints a line now and then. */
export async function watchRun(client: Assay, id: string, title: string): Promise<Run> {
  const bar = new SingleBar({
    format: `${title.padEnd(11)} {bar} {percentage}%  {value}/{total} steps  {duration_formatted}`,
    barsize: 24,
    barCompleteChar: "█",
    barIncompleteChar: "░",
    linewrap: true,
    noTTYOutput: true,
    notTTYSchedule: LOG_LINE_EVERY_MS,
    // In a log there is nothing to clear, and this spares a blank line.
    clearOnComplete: !process.stderr.isTTY,
  });
  function onProgress({ status, progress: { done, total } }: Run): void {
    if (bar.isActive) bar.update(done);
    else if (status === "RUNNING") bar.start(total, done);
  }
  return client.evals.wait(id, { onProgress }).finally(() => bar.stop());
}
