import { join } from "node:path";
import { startVitest } from "vitest/node";

/** Runs a file of in-worker/ inside the Workers runtime. */
export async function runInWorker(file: string): Promise<void> {
  const folder = join(import.meta.dirname, "..", "in-worker");
  await startVitest("test", [join(folder, file)], { config: join(folder, "vitest.config.ts"), watch: false });
}
