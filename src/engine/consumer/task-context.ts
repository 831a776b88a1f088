import { LRUCache } from "lru-cache";
import type { Sample } from "../../core/run/sample.ts";
import { loadCredentials } from "../../gateway/pins.ts";
import { retryStorage } from "../../platform/retry.ts";
import type { RunRow } from "../../platform/schema/runs.ts";
import type { Tenant } from "../../platform/tenant.ts";
import type { Transcript } from "../protocol.ts";
import type { Reused } from "../reuse/calls.ts";
import { RunFiles } from "../run-files.ts";
import { itemAt, type Stage, TaskGrid } from "../task-grid.ts";
import type { InvocationBudget } from "./invocation-budget.ts";
import { ModelCaller } from "./model-caller.ts";

const CLEAN_PROMPT_CHARS = 100_000;

/** What a consumer needs at hand to do one stage of one run. */
export interface TaskContext {
  grid: TaskGrid;
  files: RunFiles;
  models: ModelCaller;
  piiTerms: string[];
  systems: (string | null)[];
  sample(index: number): Promise<Sample>;
  answer(report: string, task: number): Promise<string>;
  /** Set if the run has copied from others. */
  reused?: (<Result extends Reused>(task: number) => Promise<Result | undefined>) | undefined;
}

export async function openTaskContext(
  tenant: Tenant,
  row: RunRow,
  stage: Stage,
  budget: InvocationBudget,
): Promise<TaskContext> {
  const grid = new TaskGrid(row);
  const { run } = grid;
  const files = new RunFiles(tenant, run);
  const names = grid.lanes.flatMap((lane) => (lane.stage === stage ? lane.route : []));
  const pins = run.model_pins.filter(({ name }) => names.includes(name));
  const [credentials, piiTerms, systems] = await retryStorage(() =>
    Promise.all([loadCredentials(tenant, pins), files.store.json<string[]>(files.piiTerms), grid.systems(files)]),
  );
  const read = <T>(path: string) => budget.objects.read<T>(files.store, path);
  const clean = new LRUCache<string, true>({
    maxSize: CLEAN_PROMPT_CHARS,
    sizeCalculation: (_, text) => text.length + 50,
  });
  const redaction = run.redact_pii ? { terms: piiTerms, clean } : null;
  const reused = async <Result>(task: number) =>
    (await read<Record<number, Result>>(files.reused(stage, grid.blockOf(grid.index(task)))))[task];
  return {
    grid,
    files,
    piiTerms,
    models: new ModelCaller({
      pins,
      credentials,
      redaction,
      concurrency: run.concurrency,
      send: budget.connections.send,
    }),
    systems,
    reused: run.reused_runs?.length ? reused : undefined,
    async sample(index) {
      const block = grid.blockOf(index);
      return itemAt(await read<Sample[]>(files.samples(block)), index - itemAt(grid.blocks, block).first);
    },
    async answer(report, task) {
      const text = (await read<Record<number, Transcript>>(files.transcripts(report)))[task]?.text;
      if (typeof text !== "string") throw new Error("A recorded answer is missing from its report.");
      return text;
    },
  };
}
