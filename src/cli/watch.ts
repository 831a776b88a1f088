// Following a run from the terminal: its progress, and Ctrl-C.
import { setTimeout as delay } from "node:timers/promises";
import { SingleBar } from "cli-progress";
import type { Assay, Run } from "../client/index.ts";
import { STOP_SIGNALS } from "./program.ts";
import { note } from "./terminal.ts";

const LOG_LINE_EVERY_MS = 15_000;
const PATIENCE_MS = 5000;

/** Without a terminal it prints a line now and then. */
export function progressBar(title: string, unit: string): SingleBar {
  return new SingleBar({
    format: `${title.padEnd(11)} {bar} {percentage}%  {value}/{total} ${unit}  {duration_formatted}`,
    barsize: 24,
    barCompleteChar: "█",
    barIncompleteChar: "░",
    linewrap: true,
    noTTYOutput: true,
    notTTYSchedule: LOG_LINE_EVERY_MS,
    // In a log there is nothing to clear, and this spares a blank line.
    clearOnComplete: !process.stderr.isTTY,
  });
}

/** Waits for a run to end, with a progress bar. */
export async function watchRun(client: Assay, id: string, title: string): Promise<Run> {
  const bar = progressBar(title, "steps");
  function onProgress(run: Run): void {
    const { done, total } = workOf(run);
    if (bar.isActive) bar.update(done);
    else if (run.status === "RUNNING") bar.start(total, done);
  }
  return client.evals.wait(id, { onProgress }).finally(() => bar.stop());
}

/** A run's steps without its stored answers, which are done at once unless they wait for a look of `stop_early`. */
export function workOf({ progress, arms, sample_count, stop_early }: Run): Run["progress"] {
  const stored = sample_count * arms.filter(({ source }) => source.kind === "stored").length;
  if (stop_early || stored >= progress.total) return progress;
  return { done: Math.max(progress.done - stored, 0), total: progress.total - stored };
}

/**
 * Starts a run and follows it. Ctrl-C, or a CI job's end, cancels the run and then ends this process by the same signal.
 * A run that is still being created is waited for, or it would go on spending unseen.
 */
export async function cancelledOnSignal<T>(
  client: Assay,
  start: () => Promise<string>,
  follow: (id: string) => Promise<T>,
  onCancel?: () => void,
): Promise<T> {
  let ending: Promise<never> | undefined;
  // A terminal and npm each pass the same Ctrl-C on, so a second signal is no sign of impatience.
  const onSignal = (signal: NodeJS.Signals) => {
    ending ??= cancel().then(() => {
      onCancel?.();
      stopListening();
      process.kill(process.pid, signal);
      return new Promise(() => {});
    });
  };
  const stopListening = () => {
    for (const signal of STOP_SIGNALS) process.off(signal, onSignal);
  };
  for (const signal of STOP_SIGNALS) process.on(signal, onSignal);
  const started = start();

  async function cancel(): Promise<void> {
    const id = await started.catch(() => undefined);
    if (id === undefined) return;
    const outcome = client.evals.cancel(id).then(
      () => `Cancelled run ${id}.`,
      ({ message }: Error) => `Run ${id} was not cancelled. ${message}`,
    );
    note(await Promise.race([outcome, delay(PATIENCE_MS, `Run ${id} may still be running: the server is silent.`)]));
  }

  try {
    return await follow(await started);
  } finally {
    await ending;
    stopListening();
  }
}
